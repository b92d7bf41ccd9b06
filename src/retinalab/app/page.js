// Numbers each drop and each press of a button, and shows only the answer that bears the latest number.
// The last eye's diagnosis thus goes at once, even if the upload fails or the server has stopped.
(() => {
  const style = document.head.appendChild(document.createElement("style"));
  const attemptBySize = new Map();
  let attempt = 0;

  function next() {
    const current = `.answer[data-attempt="${++attempt}"]`;
    style.textContent = `#result .answer:not(${current}) { display: none; }
      #result:not(:has(${current})) .unanswered { display: block; }`;
    return attempt;
  }

  function noteFiles(files) {
    next();
    for (const file of files) attemptBySize.set(file.size, attempt);
  }

  document.addEventListener("drop", (event) => noteFiles(event.dataTransfer.files), true);
  document.addEventListener("change", (event) => event.target.files && noteFiles(event.target.files), true);
  window.attempts = { next, of: (files) => attemptBySize.get([files].flat()[0]?.size) ?? 0 };
})();
