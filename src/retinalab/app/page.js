// Numbers each drop and each press of a button, and shows only the answer that bears the latest number.
// The last eye's diagnosis thus goes at once, even if the upload fails or the server has stopped.
(() => {
  const style = document.head.appendChild(document.createElement("style"));
  const attemptByBox = {};
  let attempt = 0;

  function next() {
    const current = `.answer[data-attempt="${++attempt}"]`;
    style.textContent = `#result .answer:not(${current}) { display: none; }
      #result:not(:has(${current})) .unanswered { display: block; }`;
    return attempt;
  }

  function noteFiles({ target }) {
    next();
    // A box that is still uploading has no input and ignores the drop, so its upload keeps the older number.
    const box = target.closest?.(".upload-box");
    if (box?.querySelector("input[type=file]")) attemptByBox[box.id] = attempt;
  }

  document.addEventListener("drop", noteFiles, true);
  document.addEventListener("change", (event) => event.target.files && noteFiles(event), true);
  window.attempts = { next, of: (box) => attemptByBox[box] ?? 0 };
})();
