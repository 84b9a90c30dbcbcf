const [form, shown, list, pages, number, previous, next, heading] =
  "filters shown list pages number previous next cases".split(" ").map(id => document.getElementById(id));
const size = Number(list.dataset.page);
const figure = value => value.toLocaleString("en");
const fold = text => text.normalize("NFC").toLowerCase();

const packs = [...list.querySelectorAll("script")].map(element => {
  const pack = { element };
  pack.cases = element.dataset.tags.split(",").map((tags, place) => ({ pack, place, tags: ` ${tags} ` }));
  return pack;
});
const cases = packs.flatMap(pack => pack.cases);
const has = (item, tag) => !tag || item.tags.includes(` ${tag} `);

// Gives [text to search, markup] for each case in the pack.
function unpack(pack) {
  const letters = atob(pack.element.textContent), bytes = new Uint8Array(letters.length);
  for (let at = 0; at < letters.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

async function readTexts() {
  for (const pack of packs) {
    (await unpack(pack)).forEach(([text], place) => { pack.cases[place].text = fold(text); });
    await new Promise(resume => {  // lets the page answer keys; a timer would be throttled
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => { port1.close(); resume(); };
      port2.postMessage(null);
    });
  }
}

let reading, latest = 0, current = 1;

async function show(wanted) {
  const turn = ++latest;
  const { tag, seat, words } = form.elements;
  const terms = [...fold(words.value).matchAll(/"([^"]+)"|[^\s"]+/g)].map(hit => hit[1] ?? hit[0]);
  list.ariaBusy = "true";
  if (terms.length) {
    if (!reading) shown.textContent = "Searching…";
    await (reading ??= readTexts());
    if (turn !== latest) return;
  }
  const found = cases.filter(item => has(item, seat.value) && terms.every(term => item.text.includes(term)));
  for (const radio of tag) {
    radio.nextElementSibling.textContent = figure(found.filter(item => has(item, radio.value)).length);
  }
  const matches = found.filter(item => has(item, tag.value));
  const last = Math.max(1, Math.ceil(matches.length / size));
  const page = Math.min(Math.max(1, Math.trunc(wanted) || 1), last), start = (page - 1) * size;
  const rows = [];
  let open, contents;
  for (const { pack, place } of matches.slice(start, start + size)) {
    if (pack !== open) [open, contents] = [pack, await unpack(pack)];
    rows.push(contents[place][1]);
  }
  if (turn !== latest) return;

  list.innerHTML = rows.join("");  // escaped when it was written
  list.ariaBusy = "false";
  const total = `${figure(matches.length)} ${matches.length === 1 ? "case" : "cases"}`;
  shown.textContent = !rows.length ? "No case matches."
    : last === 1 ? total : `${figure(start + 1)} to ${figure(start + rows.length)} of ${total}`;
  pages.hidden = last === 1;
  number.value = current = page;
  number.max = last;
  number.nextElementSibling.textContent = `of ${figure(last)}`;
  previous.disabled = page === 1;
  next.disabled = page === last;
}

async function turnTo(page) {
  await show(page);
  heading.focus({ preventScroll: true });
  heading.scrollIntoView();
}

for (const radio of form.querySelectorAll("[type=radio]")) {
  if (!cases.some(item => has(item, radio.value)) && radio.value) radio.parentElement.hidden = true;
}
form.addEventListener("input", () => show(1));
form.addEventListener("submit", event => event.preventDefault());
previous.addEventListener("click", () => turnTo(current - 1));
next.addEventListener("click", () => turnTo(current + 1));
number.addEventListener("change", () => turnTo(number.valueAsNumber));
form.hidden = !cases.length;
if (cases.length) show(1);
else shown.textContent = "No cases.";
