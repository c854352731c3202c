"use strict";
// Only one page of cards is in the document, so ten thousand knees open as fast as ten.
// Every cell reaches the page as a text node, never as markup.
const PAGE = 48;
const byId = (id) => document.getElementById(id);
const { rows, titles } = JSON.parse(byId("data").textContent);
const names = new Intl.Collator(undefined, { numeric: true });
let shown = [];
let first = 0;
let zoomed = 0;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function measures(row) {
  const entry = (label, ...value) => element("div", "", element("dt", "", label), element("dd", "", ...value));
  const entries = Object.entries(row.values ?? {}).map(([name, [value, error, unit]]) =>
    entry(titles[name], unit ? value.toFixed(2) : `${value}`, error && element("span", "quiet", ` ± ${error.toFixed(2)}`), ` ${unit}`));
  return entries.length > 0 && element("dl", "", ...entries);
}

function card(index) {
  const row = shown[index];
  const name = (row.image ?? "").split(/[\\/]/).slice(-2).join("/");
  let picture;
  if (row.overlay) {
    const image = element("img");
    Object.assign(image, { loading: "lazy", alt: `Overlay of ${name}`, src: row.overlay });
    picture = element("button", "", image);
    picture.onclick = () => zoom(index);
  }
  const title = element("b", "", name);
  title.title = row.image ?? "";
  const facts = [row.knee && `no. ${row.knee}`, row.side, row.subject && `subject ${row.subject}`, row.edited && "edited"];
  const about = element("span", "quiet", ...facts.filter(Boolean).map((fact) => ` · ${fact}`));
  return element("article", `card ${row.state}`, picture,
    element("p", "name", element("span", "", title, about), element("span", `badge ${row.state}`, row.state)),
    measures(row), row.message && element("p", "message", row.message));
}

function zoom(index) {
  zoomed = Math.max(0, Math.min(index, shown.length - 1));
  byId("zoomed").replaceChildren(card(zoomed));
  if (!byId("zoom").open) byId("zoom").showModal();
}

function turnTo(start) {
  first = start;
  const count = Math.min(PAGE, shown.length - first);
  byId("cards").replaceChildren(...Array.from({ length: count }, (_, i) => card(first + i)));
  const [from, to, total] = [first + 1, first + count, shown.length].map((n) => n.toLocaleString("en"));
  byId("position").value = count ? `${from}–${to} of ${total}` : "nothing to show";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + count >= shown.length;
}

function update() {
  const show = byId("show").value;
  const sort = byId("sort").value;
  const sought = byId("find").value.trim().toLowerCase();
  const wanted = (row) => {
    if (show.startsWith("reason:")) return row.reasons?.includes(show.slice("reason:".length));
    // A search among all knees also finds the image that gave none.
    return show === "found" ? sought || !["error", "missing", "no_knee"].includes(row.state) : row.state === show;
  };
  shown = rows.filter((row) => wanted(row) && `${row.image} ${row.subject ?? ""}`.toLowerCase().includes(sought));
  // Millimetres and percentages do not compare, so a mixed cohort is sorted by the share of femoral width.
  const oneUnit = new Set(rows.map((row) => row.values?.[sort]?.[2]).filter(Boolean)).size <= 1;
  const value = (row) => (sort in titles ? row.values?.[sort]?.[oneUnit ? 0 : 3] : row[sort]);
  const unsorted = sort === "trust" ? [] : shown.filter((row) => value(row) == null);
  if (sort !== "trust") {
    const compare = sort === "image" ? names.compare : (a, b) => a - b;
    shown = shown.filter((row) => value(row) != null).sort((a, b) => compare(value(a), value(b)));
  }
  if (byId("reverse").checked) shown.reverse();
  shown = shown.concat(unsorted);
  turnTo(0);
}

byId("controls").addEventListener("input", update);
byId("controls").addEventListener("submit", (event) => event.preventDefault());
for (const [id, step] of [["previous", -PAGE], ["next", PAGE]]) {
  byId(id).onclick = () => {
    turnTo(first + step);
    byId("gallery").scrollIntoView();
  };
}
for (const link of document.querySelectorAll("[data-show]")) {
  link.onclick = () => {
    byId("show").value = link.dataset.show;
    byId("find").value = "";
    update();
  };
}
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && byId("zoom").open) zoom(zoomed + step);
});
byId("zoom").onclick = (event) => event.target === byId("zoom") && byId("zoom").close();
// A browser restores the controls of a reloaded page only after its scripts have run.
window.addEventListener("pageshow", update);
update();
