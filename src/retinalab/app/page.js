// The browser holds the files, and the server answers each request alone. A result is an element that owns the form
// it was made from, so it cannot be shown for another eye, and clearing the page aborts all that is still on its way.
// Gradio runs this once, with `props` and `trigger` of the results' component, and calls `window.page`; see page.py.
const { launch, megabytes, roles, titles, hasCovariates, takesPatient, asksSide, waitsForPredict } = props.settings;
const $ = (selector) => document.querySelector(selector);
const all = (selector, within) => [...within.querySelectorAll(selector)];

let eyes = []; // those that wait for Predict, each as {files: {role: File}, side}
let shown = []; // the results, each as {element, body, names, values, isAnswered}
let wanted = { methods: [...props.settings.methods], label: "" };
let resultRequests = new AbortController();
let mapRequests = new AbortController();

const make = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });
const problem = (text) => Object.assign(make("p", "notice problem", text), { role: "alert" });
const say = (message) => $("#messages").append(message);
const namesOf = (sample) => sample.flatMap((eye) => Object.values(eye.files).map((file) => file.name)).join(", ");
const whyTooLarge = (file) => file.size > megabytes * 2 ** 20 && `${file.name} is larger than ${megabytes} MB.`;

// Taking files in

function clearResults() {
  resultRequests.abort();
  mapRequests.abort();
  resultRequests = new AbortController();
  if (shown.length) want(wanted.methods, "");
  shown = [];
  $("#result").replaceChildren();
  $("#messages").replaceChildren();
  $("#enlarged").close();
}

function clearForm() {
  eyes = [];
  listStaged();
  trigger("clear");
}

function forget() {
  clearResults();
  clearForm();
}

function receive(role, files) {
  const unanswered = shown.filter((each) => !each.isAnswered).map((each) => each.names);
  clearResults();
  if (unanswered.length) say(make("p", "notice", `This drop replaced ${unanswered.join(", ")}, before any result.`));
  const apart = files.map((file) => ({ files: { [role]: file }, side: "" }));
  if (takesPatient && !asksSide) {
    eyes.push(...apart.filter((eye) => accepts(eye.files[role])));
  } else if (waitsForPredict && files.length === 1) {
    if (eyes.at(-1)?.files[role]) clearForm(); // it may be the next patient's
    if (!eyes.length) eyes.push({ files: {}, side: "" });
    if (accepts(files[0])) eyes.at(-1).files[role] = files[0];
  } else if (takesPatient || hasCovariates) {
    clearForm();
    say(problem(`This box takes one file at a time, not ${files.length}. For many, use retinalab predict.`));
  } else {
    clearForm();
    show(apart.map((eye) => [eye]), []);
  }
  listStaged();
}

function accepts(file) {
  if (whyTooLarge(file)) say(problem(whyTooLarge(file)));
  return !whyTooLarge(file);
}

function listStaged() {
  const lines = eyes.map((eye) => namesOf([eye]) + (eye.side && `, ${eye.side} eye`)).filter(Boolean);
  $("#staged")?.replaceChildren(...lines.map((line) => make("li", "", line)));
}

function closeEye(side) {
  if (!namesOf(eyes.slice(-1))) return;
  eyes.at(-1).side = side;
  eyes.push({ files: {}, side: "" });
  listStaged();
}

function predict(side, ...values) {
  closeEye(side);
  const sample = eyes.filter((eye) => namesOf([eye]));
  const isEmpty = roles.length ? !sample.length : !values.some(Boolean);
  const hasNewValues = values.some((value, place) => value && value !== shown[0]?.values[place]);
  if (isEmpty && shown.length && !hasNewValues) return; // pressed again, as in a double click
  clearResults();
  if (isEmpty) return say(problem(roles.length ? "Drop in an image first." : "Fill in a value first."));
  show([sample], values);
  clearForm();
}

// Asking the server

function formOf(sample, values) {
  const body = new FormData();
  values.forEach((value, place) => body.set(`covariate.${place}`, value ?? ""));
  sample.forEach(({ files, side }, place) => {
    for (const [role, file] of Object.entries(files)) body.set(`${place}.${role}`, file);
    body.set(`${place}.side`, side);
  });
  return body;
}

async function ask(address, body, signal) {
  for (const file of [...body.values()].filter((value) => value instanceof File)) {
    if (whyTooLarge(file)) throw new Error(whyTooLarge(file));
    await file.arrayBuffer().catch(() => {
      throw new Error(`${file.name} is a folder, or a file that can no longer be read. Drop in the images.`);
    });
  }
  const response = await fetch(address, { method: "POST", headers: { "X-Launch": launch }, body, signal }).catch(() => {
    throw new Error("The server does not answer. Start retinalab serve again, and reload this page.");
  });
  if (!response.ok) throw new Error("The server failed. The terminal that runs retinalab serve may say why.");
  return response.text();
}

// Fills `place` with the server's answer, or with the reason why there is none.
async function fill(place, address, body, signal) {
  try {
    place.innerHTML = await ask(address, body, signal);
  } catch (error) {
    if (signal.aborted) return;
    place.replaceChildren(problem(error.message));
  }
  place.classList.remove("pending");
}

async function show(samples, values) {
  const { signal } = resultRequests;
  shown = samples.map((sample) => {
    const [names, body] = [namesOf(sample), formOf(sample, values)];
    return { element: make("article", "pending", `Predicting ${names}…`), body, names, values };
  });
  $("#result").replaceChildren(...shown.map((each) => each.element));
  for (const each of shown) {
    await fill(each.element, "result", each.body, signal);
    if (signal.aborted) return;
    each.isAnswered = true;
    if (each === shown[0]) each.element.firstElementChild.scrollIntoView({ block: "nearest" });
  }
  drawMaps();
}

// Brings every result's maps in line with those that are wanted. Those that are drawn already stay.
async function drawMaps() {
  mapRequests.abort();
  const { signal } = (mapRequests = new AbortController());
  if (!shown.every((each) => each.isAnswered)) return; // predictions come first, and show() then calls this
  const slots = shown.flatMap(({ element, body }) => all(".maps", element).flatMap(layOut).map((slot) => [slot, body]));
  for (const [slot, body] of slots) {
    if (slot.matches(".pending") && !signal.aborted) await fill(slot, slot.dataset.address, body, signal);
  }
}

// Gives one image's row a slot for each map that is wanted, and returns them.
function layOut(row) {
  const slots = wanted.methods.map((method) => {
    const address = `map?${new URLSearchParams({ method, label: wanted.label, which: row.dataset.which })}`;
    const present = [...row.children].find((slot) => slot.dataset.address === address);
    if (present) return present;
    const slot = make("div", "map pending", `${titles[method]} is being computed…`);
    Object.assign(slot.dataset, { address, method });
    slot.append(make("button", "cancel", "Cancel"));
    return slot;
  });
  row.replaceChildren(...slots);
  return slots;
}

// Changes the maps that are wanted, and has Gradio's controls follow.
function want(methods, label) {
  wanted = { methods, label };
  trigger("select");
}

function chooseMaps(methods, label) {
  wanted = { methods: [...methods], label };
  drawMaps();
}

// Events

document.addEventListener("click", ({ target }) => {
  if (target.closest("#enlarged")) $("#enlarged").close();
  if (target.closest(".enlarge")) {
    const parts = all("img, figcaption", target.closest("figure"));
    $("#enlarged figure").replaceChildren(...parts.map((part) => part.cloneNode(true)));
    $("#enlarged").showModal();
  }
  if (target.matches(".cancel")) {
    want(wanted.methods.filter((method) => method !== target.closest(".map").dataset.method), wanted.label);
    drawMaps();
  }
});
document.addEventListener("close", () => $("#enlarged").open || $("#enlarged figure").replaceChildren(), true);
document.addEventListener("change", ({ target }) => {
  if (!target.files?.length) return;
  receive(target.closest(".upload-box").id, [...target.files]);
  target.value = ""; // so that the same file can be chosen again
});
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault(); // or the browser would leave the page to show the file
  const role = roles.length === 1 ? roles[0] : event.target.closest?.(".upload-box")?.id;
  if (role && event.dataTransfer.files.length) return receive(role, [...event.dataTransfer.files]);
  clearResults();
  say(problem(roles.length ? "Drop image files on their box." : "This model takes no image."));
});
window.addEventListener("pagehide", forget); // or the Back button would bring the last patient back
window.page = { predict, closeEye, forget, chooseMaps, wanted: () => wanted };
