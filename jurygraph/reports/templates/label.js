const [place, progress, status, save, warning, list, note, previous, next] =
  "place progress status save warning cases note previous next".split(" ").map(id => document.getElementById(id));
const articles = [...list.children], choices = [...document.querySelectorAll("[data-label]")];
// Each case's id, trial and hash.
const keys = JSON.parse(list.dataset.keys);

// Each case has an entry of its own, so two tabs don't undo each other, and a larger sample
// starts with what is done. Another output of the same case has another hash.
const entry = at => `jurygraph ${JSON.stringify([list.dataset.storage, ...keys[at]])}`;
const unkept = new Map();

function workOn(at) {
  try {
    return unkept.get(at) ?? JSON.parse(localStorage.getItem(entry(at))) ?? {};
  } catch {
    warning.hidden = false;
    return {};
  }
}

function keep(change) {
  const work = { ...workOn(current), ...change };
  try {
    localStorage.setItem(entry(current), JSON.stringify(work));
    unkept.delete(current);
  } catch {
    unkept.set(current, work);
    warning.hidden = false;
  }
}

const isOpen = at => !workOn(at).label;
const places = articles.map((_, at) => at);
let current = places.find(isOpen) ?? 0;

function show(at) {
  articles[current].hidden = true;
  if (at !== current) scrollTo(0, 0);
  current = at;
  articles[at].hidden = false;
  const work = workOn(at), done = places.length - places.filter(isOpen).length;
  place.textContent = `Case ${at + 1} of ${places.length}`;
  progress.value = done;
  status.textContent = done < places.length ? `${done} labelled` : `All ${done} labelled. Save the CSV.`;
  for (const choice of choices) choice.ariaPressed = choice.dataset.label === work.label;
  note.value = work.note ?? "";
  previous.disabled = at === 0;
  next.disabled = at === places.length - 1;
}

function choose(label) {
  keep({ label });
  show(places.slice(current).find(isOpen) ?? places.find(isOpen) ?? current);
  place.focus({ preventScroll: true });  // or the space bar would press the button again
}

// A spreadsheet would run a note that starts like a formula. The ids came with that apostrophe.
const inert = text => /^[\t\r]|^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]/.test(text) ? `'${text}` : text;
const quoted = cell => `"${String(cell).replaceAll('"', '""')}"`;

function download() {
  const rows = keys.map(([id, trial, hash], at) => {
    const { label = "", note = "" } = workOn(at);
    return [id, trial, label, inert(note), hash];
  });
  const lines = [["id", "trial", "label", "note", "hash"], ...rows].map(row => row.map(quoted).join(","));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
  link.download = `${list.dataset.name}.csv`;
  link.click();
}

const actions = {
  p: () => choose("pass"),
  f: () => choose("fail"),
  u: () => choose("unsure"),
  n: () => note.focus(),
  s: download,
  arrowleft: () => previous.click(),
  arrowright: () => next.click(),
};

addEventListener("keydown", event => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === note) {
    if (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey)) {
      event.preventDefault();
      place.focus({ preventScroll: true });
    }
  } else if (Object.hasOwn(actions, event.key.toLowerCase())) {
    event.preventDefault();
    // A key that is held down would label cases that nobody has read.
    if (!event.repeat || event.key.startsWith("Arrow")) actions[event.key.toLowerCase()]();
  }
});
addEventListener("beforeunload", event => { if (unkept.size) event.preventDefault(); });
note.addEventListener("input", () => keep({ note: note.value }));
for (const choice of choices) choice.addEventListener("click", () => choose(choice.dataset.label));
previous.addEventListener("click", () => show(current - 1));
next.addEventListener("click", () => show(current + 1));
save.addEventListener("click", download);
show(current);
