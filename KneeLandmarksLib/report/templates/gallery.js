// Only one page of cards is in the document, so twenty thousand knees open as fast as twenty.
// A printout lists at most this many rows beside the page's cards.
const MOST_PRINTED = 1000;
const gallery = { shown: [], first: 0, options: {} };
const pageSize = () => Number(byId("page-size").value);

// As `category_key` has it: `2.0` is `2`, but site `1.10` is not `1.1`.
const category = (text) => text.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ")
  .replace(/^([+-]?\d+)[.,]0{1,2}$/, "$1").replace(/^([+-]?\d+),(\d+)$/, "$1.$2");

// The words of a search. `site=3` is a whole cell of one column, and quotes keep spaces: `"St Mary"`.
function searchTerms(text) {
  const known = new Set(["subject", "side", ...columns.map(({ name }) => name.toLowerCase())]);
  const words = (text.toLowerCase().match(/(?:[^\s"]+|"[^"]*"?)+/g) ?? []).map((word) => word.replaceAll('"', ""));
  return withWholeCells(words).map((plain) => {
    const [, name, value] = plain.match(/^([^=:]+)[=:](.*)$/) ?? [];
    if (!known.has(name)) return (_, cellText) => cellText.toLowerCase().includes(plain);
    const equals = (cellText) => category(cellText) === category(value);
    return (cellName, cellText) => cellName.toLowerCase() === name && equals(cellText);
  });
}

// Words that together name a cell, as in `visit=24 months`, are one term even without quotes.
function withWholeCells(words) {
  const isCell = (text) => {
    const [, name, value] = text.match(/^([^=:]+)[=:](.*)$/) ?? [];
    const texts = name === "subject" ? rows.map((row) => row.subject ?? "") : columns.find((column) => column.name.toLowerCase() === name)?.texts;
    return texts?.some((each) => category(each) === category(value));
  };
  if (!words.length) return [];
  let length = words.length;
  while (length > 1 && !isCell(words.slice(0, length).join(" "))) length -= 1;
  return [words.slice(0, length).join(" "), ...withWholeCells(words.slice(length))];
}

// Keeps the rows whose value of the chosen measure lies between the two numbers, which count as inside.
function rangeFilter() {
  const index = measures.findIndex(({ name }) => name === byId("where")?.value);
  if (byId("range")) byId("range").hidden = index < 0;
  if (index < 0) return () => true;
  const [least, most] = ["least", "most"].map((id) => byId(id).valueAsNumber);
  return ({ values }) => values[index].length > 0 && !(values[index][0] < least || values[index][0] > most);
}

function searchFilter(term) {
  // Each column's texts are tried once, and not once for each row.
  const hits = columns.map(({ name, texts }) => texts.map((text) => term(name, text)));
  return (row) => ["image", "subject", "side", "comment"].some((name) => term(name, row[name] ?? ""))
    || hits.some((column, index) => column[row.cells[index]]);
}

const isUsable = (row, finding) => statesOf(row)[finding] === "ok" && !row.unused?.[finding];

function showFilter(show, searching) {
  const [kind, code] = show.split(":");
  return {
    // A search among all knees also finds the image that gave none.
    found: (row) => searching || isFound(row),
    usable: (row) => row.usable,
    partly: (row) => row.usable || Object.keys(statesOf(row)).some((finding) => isUsable(row, finding)),
    ok: (row) => (code ? isUsable(row, code) : row.state === "ok"),
    dropped: (row) => statesOf(row)[code] && !isUsable(row, code) && !row.doubted?.[code],
    unusable: (row) => isFound(row) && !row.usable,
    unused: (row) => row.unused?.landmarks,
    reason: (row) => row.reasons?.includes(code),
    finding: (row) => row.doubted?.[code],
    rejection: (row) => row.state === "rejected" && (row.rejection ?? "") === code,
    pair: (row) => (code ? Object.values(row.pair?.doubted ?? {}).flat().includes(code) : row.pair?.status === "review"),
  }[kind] ?? ((row) => row.state === kind);
}

// Rows without a value in the very unit that was asked for come last, in either direction.
function sorted(list, sort, preferred, reverse) {
  const valued = preferred < 0 ? list : list.filter((row) => row.values[preferred].length);
  if (preferred >= 0) valued.sort((a, b) => a.values[preferred][0] - b.values[preferred][0]);
  if (sort === "image") valued.sort((a, b) => names.compare(a.image, b.image));
  if (reverse) valued.reverse();
  return preferred < 0 ? valued : valued.concat(list.filter((row) => !row.values[preferred].length));
}

function update() {
  const terms = searchTerms(byId("find").value);
  const filters = [showFilter(byId("show").value, terms.length > 0), rangeFilter(), ...terms.map(searchFilter)];
  const preferred = measures.findIndex(({ name }) => name === byId("sort").value);
  gallery.shown = sorted(rows.filter((row) => filters.every((wanted) => wanted(row))), byId("sort").value, preferred, byId("reverse").checked);
  gallery.options = { preferred, sought: (name, text) => terms.some((term) => term(name, text)) };
  const without = preferred < 0 ? 0 : gallery.shown.filter((row) => !row.values[preferred].length).length;
  byId("unsorted").textContent = without ? `Last, and not sorted: ${count(without)} with no value of ${measures[preferred].title}.` : "";
  turnTo(0);
}

function turnTo(first) {
  const { shown, options } = gallery;
  const page = shown.slice(first, first + pageSize());
  gallery.first = first;
  remember();
  byId("cards").replaceChildren(...page.map((row, index) =>
    card(row, { ...options, enlarge: () => enlarge(shown, first + index, options, returnTo) })));
  const position = page.length ? `${count(first + 1)}–${count(first + page.length)} of ${count(shown.length)}` : "nothing to show";
  showPosition(byId("gallery"), position, first > 0, first + page.length < shown.length);
}

// The controls and the page outlive a reload in the browser's history, which needs no server and leaves nothing behind.
const controls = [...byId("controls").elements].filter(({ id }) => id);
const setting = (control) => (control.type === "checkbox" ? "checked" : "value");

function remember() {
  history.replaceState({ first: gallery.first, values: Object.fromEntries(controls.map((control) => [control.id, control[setting(control)]])) }, "");
}

function restore() {
  const { first = 0, values = {} } = history.state ?? {};
  for (const control of controls.filter(({ id }) => id in values)) {
    control[setting(control)] = values[control.id];
    // A new report may no longer offer the choice.
    if (control.selectedIndex < 0) control.selectedIndex = 0;
  }
  update();
  if (first && first < gallery.shown.length) turnTo(first);
}

function returnTo(index) {
  const first = index - (index % pageSize());
  if (first !== gallery.first) turnTo(first);
  focusCard(byId("cards").children[index - first]);
}

// On paper there are no controls, so say what was chosen, and list the rows of the other pages.
function listForPrint() {
  const { shown, first, options } = gallery;
  const chosen = (id) => byId(id).selectedOptions[0].text;
  const others = [...shown.slice(0, first), ...shown.slice(first + pageSize())];
  const listed = others.slice(0, MOST_PRINTED);
  const search = byId("find").value.trim();
  const range = byId("where")?.value ? ` with ${chosen("where")} from ${byId("least").value || "any"} to ${byId("most").value || "any"}` : "";
  const line = (row) => element("tr", "", ...[
    [shortName(row)], [row.subject], [visitOf(row)], [row.side], [inWords(row.state)],
    separated(shownMeasures(row.values, options.preferred).map((index) =>
      element("span", "fact", `${measures[index].short}: `, ...valueText(measures[index], row.values[index], { doubted: row.doubted?.[measures[index].finding] })))),
  ].map((content) => element("td", "", ...content)));
  byId("printed").textContent = [
    `Showing ${chosen("show")}${range}${search && ` that match “${search}”`}, sorted by ${chosen("sort")}${byId("reverse").checked ? ", reversed" : ""}.`,
    `Pictures: ${byId("gallery").querySelector("output").value}.`,
    others.length > 0 && (others.length > listed.length
      ? `Of the other ${count(others.length)}, the first ${count(listed.length)} are listed after them; knees.csv has all.`
      : `The other ${count(others.length)} are listed after them.`),
  ].filter(Boolean).join(" ");
  byId("others").hidden = !listed.length;
  byId("others").tBodies[0].replaceChildren(...listed.map(line));
}

let openedForPrint = [];
window.addEventListener("beforeprint", () => {
  openedForPrint = [...document.querySelectorAll("details:not([open])")];
  for (const details of openedForPrint) details.open = true;
  listForPrint();
});
window.addEventListener("afterprint", () => {
  for (const details of openedForPrint) details.open = false;
});

const toFirstResult = () => byId("results").scrollIntoView();
byId("gallery").addEventListener("input", () => {
  update();
  toFirstResult();
});
byId("controls").addEventListener("submit", (event) => event.preventDefault());
onStep(byId("gallery"), (step) => {
  turnTo(gallery.first + step * pageSize());
  toFirstResult();
});
for (const anchor of document.querySelectorAll("[data-show]")) {
  anchor.onclick = () => {
    byId("show").value = anchor.dataset.show;
    for (const id of ["find", "where"].filter(byId)) byId(id).value = "";
    update();
  };
}
window.addEventListener("hashchange", remember);
restore();
