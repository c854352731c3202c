// One row as a card. Every cell reaches the page as a text node, never as markup.
const byId = (id) => document.getElementById(id);
const { rows, measures, columns, subjects, pairReasons, findingTitles, findingReasons, unusedReasons, grid } = JSON.parse(byId("data").textContent);
const names = new Intl.Collator(undefined, { numeric: true });
// A card names this many of the manifest's columns. The enlarged one names all.
const CARD_COLUMNS = 6;

for (const subject of subjects) subject.indexes.forEach((index) => { rows[index].person = subject; });

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const link = (href, text) => Object.assign(element("a", "", text), { href });
const separated = (parts) => parts.filter(Boolean).flatMap((part) => [" · ", part]).slice(1);
const count = (number) => number.toLocaleString("en");
const inWords = (code) => code.replaceAll("_", " ");
const cell = (row, index) => columns[index].texts[row.cells[index]];
const shortName = (row) => (row.image ?? "").split(/[\\/]/).slice(-2).join("/");
const visitOf = (row) => columns.map(({ name, isTime }, index) => isTime && cell(row, index) && `${name === "days" ? "day " : ""}${cell(row, index)}`).find(Boolean) ?? "";
const statesOf = (row) => ({ ...row.compartments, ...row.further });
const isFound = (row) => !["error", "missing", "no_knee"].includes(row.state);
const isTrusted = (row, { finding }) => !row.doubted?.[finding] && !row.unused?.[finding];

// Each quantity once, as an index of `measures`: in the `preferred` unit if `values` has that, else in its best.
function shownMeasures(values, preferred) {
  const chosen = new Map();
  measures.forEach(({ quantity }, index) => {
    if (values?.[index].length && (!chosen.has(quantity) || index === preferred)) chosen.set(quantity, index);
  });
  return [...chosen.values()];
}

function valueText(measure, [value, error], { signed, doubted }) {
  const sign = value < 0 ? "−" : signed && value > 0 ? "+" : "";
  return [sign + Math.abs(value).toFixed(measure.decimals),
    error && element("span", "quiet", ` ± ${error.toFixed(2)}`), measure.unit.replace(/^(?=[\w%])/, " "), doubted && "?"];
}

// `doubted` has the findings whose values are marked as in doubt.
function valueList(values, preferred, doubted, { signed = false } = {}) {
  const entries = shownMeasures(values, preferred).map((index) => element("div", "",
    Object.assign(element("dt", "", measures[index].short), { title: measures[index].meaning }),
    element("dd", doubted?.[measures[index].finding] && "doubted", ...valueText(measures[index], values[index], { signed, doubted: doubted?.[measures[index].finding] }))));
  return entries.length > 0 && element("dl", "", ...entries);
}

function facts(row, { full, sought = () => false }) {
  const filled = columns.map(({ name }, index) => [name, cell(row, index)]).filter(([, text]) => text);
  const named = filled.filter(([name, text], index) => full || index < CARD_COLUMNS || sought(name, text));
  const subject = row.subject && link(row.person.link, row.person.title);
  const parts = separated([subject, ...named.map(([name, text]) => element("span", "fact", `${name} `, element("span", "", text)))]);
  return parts.length > 0 && element("p", "facts quiet", ...parts);
}

function review(row) {
  const verdict = { accepted: "Accepted", rejected: "Rejected" }[row.state];
  const sentences = [
    verdict && `${verdict}${row.reviewer ? ` by ${row.reviewer}` : ""}${row.rejection ? `: ${inWords(row.rejection)}` : ""}.`,
    ...Object.entries(row.judged ?? {}).map(([finding, words]) => `${findingTitles[finding]} ${words}.`),
    row.disagreements && `Readers differ in: ${row.disagreements.join(", ")}.`,
    row.editors && `Edited by ${row.editors.join(", ")}.`,
    row.comment && `“${row.comment}”`,
  ].filter(Boolean);
  return sentences.length > 0 && element("p", "review", sentences.join(" "));
}

function compartments(row) {
  const badges = Object.entries(row.compartments ?? {}).map(([name, state]) =>
    (row.unused?.[name] ? element("span", "badge quiet", `${name}: not used`) : element("span", `badge ${state}`, `${name}: ${state}`)));
  return badges.length > 0 && element("p", "compartments", ...badges);
}

function unused(row) {
  const entries = Object.entries(row.unused ?? {});
  const whole = row.unused?.landmarks;
  const sentences = entries.filter(([, code]) => code !== whole).map(([finding, code]) => `${findingTitles[finding]}: ${unusedReasons[code]}`);
  return entries.length > 0 && element("p", "message", ["Set aside by the study.", whole && unusedReasons[whole], ...sentences].filter(Boolean).join(" "));
}

function doubtedFindings(row) {
  const sentences = Object.entries(row.doubted ?? {}).filter(([finding]) => finding !== "landmarks" && !row.compartments?.[finding]).map(([finding, doubts]) =>
    `${findingTitles[finding] ?? finding} to review: ${doubts.map((code) => findingReasons[code]).join(" ")}`);
  return sentences.length > 0 && element("p", "message", sentences.join(" "));
}

function change(row, { preferred, full, withChange }) {
  const { pair } = row;
  const shown = full || withChange;
  if (!pair || (["ok", ""].includes(pair.status) && !shown)) return null;
  const doubts = Object.entries(pair.doubted).filter(([, codes]) => codes.some((code) => !pair.reasons.includes(code))).map(([finding, codes]) =>
    `${findingTitles[finding]}: ${codes.map((code) => pairReasons[code]).join(" ")}`);
  const parts = pair.changes.slice(0, shown ? undefined : 1).flatMap(([index, values], place) => {
    const baseline = rows[index];
    const from = [visitOf(baseline) && `visit ${visitOf(baseline)}`, (!visitOf(baseline) || (shown && pair.changes.length > 1)) && shortName(baseline)];
    const badge = !place && pair.status && element("span", `badge ${pair.status}`, pair.status);
    return [element("p", "name", link(row.person.link, `Change from ${from.filter(Boolean).join(", ")}`), badge),
      shown && valueList(values, preferred, pair.doubted, { signed: true })];
  });
  return element("div", "pair", ...parts,
    pair.reasons.length > 0 && element("p", "message", pair.reasons.map((code) => pairReasons[code]).join(" ")),
    shown && doubts.length > 0 && element("p", "message", doubts.join(" ")));
}

// `options` are `preferred` (a measure's index), `full`, `withChange`, `isRepeat`, `sought(name, text)` and `enlarge()`.
function card(row, options) {
  let picture;
  if (row.overlay) {
    picture = Object.assign(element("img"), { alt: `Overlay of ${shortName(row)}`, src: row.overlay });
    if (options.enlarge) picture = Object.assign(element("button", "", picture), { onclick: options.enlarge });
  }
  const title = Object.assign(element("b", "", options.full ? row.image : shortName(row)), { title: row.image ?? "" });
  const about = [row.knee && `no. ${row.knee}`, row.side].filter(Boolean).map((fact) => ` · ${fact}`);
  const state = ["ok", "accepted"].includes(row.state) && !row.usable ? `${row.state}, not ${row.unused?.landmarks ? "used" : "usable"}` : inWords(row.state);
  const aside = { repeat: "repeat", outside_windows: "outside the windows" }[row.unused?.landmarks] ?? (options.isRepeat && "repeat");
  return element("article", `card ${row.state}`, picture, element("div", "",
    element("p", "name", element("span", "", title, element("span", "quiet", ...about)), aside && element("span", "badge aside", aside), element("span", `badge ${row.unused?.landmarks ? "quiet" : row.state}`, state)),
    facts(row, options), valueList(row.values, options.preferred, row.doubted), compartments(row), unused(row),
    row.message && element("p", "message", row.message),
    doubtedFindings(row), review(row), change(row, options)));
}

// The enlarged view steps through `list`, and on closing calls `onClose` with the index that it had reached.
const zoom = { list: [], index: 0, options: {}, onClose() {} };

function enlarge(list, index, options, onClose) {
  Object.assign(zoom, { list, options, onClose });
  zoomTo(index);
  byId("zoom").showModal();
}

function zoomTo(index) {
  zoom.index = Math.max(0, Math.min(index, zoom.list.length - 1));
  byId("zoomed").replaceChildren(card(zoom.list[zoom.index], { ...zoom.options, full: true }));
  showPosition(byId("zoom"), `${count(zoom.index + 1)} of ${count(zoom.list.length)}`, zoom.index > 0, zoom.index < zoom.list.length - 1);
}

function showPosition(scope, text, hasPrevious, hasNext) {
  for (const output of scope.querySelectorAll(".pager output")) output.value = text;
  for (const button of scope.querySelectorAll("[data-step]")) button.disabled = !(button.dataset.step < 0 ? hasPrevious : hasNext);
}

function onStep(scope, action) {
  for (const button of scope.querySelectorAll("[data-step]")) button.onclick = () => action(Number(button.dataset.step));
}

function focusCard(node) {
  node.scrollIntoView({ block: "nearest" });
  node.querySelector("button")?.focus({ preventScroll: true });
}

onStep(byId("zoom"), (step) => zoomTo(zoom.index + step));
byId("zoom").addEventListener("close", () => zoom.onClose(zoom.index));
// A link leads to the subject's view, which may be the one underneath.
byId("zoomed").addEventListener("click", (event) => event.target.closest("a") && byId("zoom").close());
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && byId("zoom").open) zoomTo(zoom.index + step);
});
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
}
