// Saving a figure as an SVG file that stands alone, in the colours of the printed page.
const SVG_STYLES = ["fill", "stroke", "stroke-width", "stroke-dasharray", "opacity", "font-size", "font-weight"];
const svgText = (x, y, text, more) => shape("text", { x, y, "font-size": 11, fill: "#1b2127", ...more }, text);

// A plot under its caption and above its legend.
function plotAsSvg(figure) {
  const source = figure.querySelector("svg");
  const copy = source.cloneNode(true);
  const copies = [...copy.querySelectorAll("*")];
  source.querySelectorAll("*").forEach((each, index) => {
    const style = getComputedStyle(each);
    for (const name of SVG_STYLES) copies[index].setAttribute(name, style.getPropertyValue(name));
  });
  const { width, height } = source.viewBox.baseVal;
  for (const [name, value] of Object.entries({ y: 20, width, height })) copy.setAttribute(name, value);
  const keys = figure.querySelector(".trusted, .waiting") ? [["--trusted", "usable"], ["--waiting", "to review"]] : [];
  const legend = keys.flatMap(([colour, words], index) => [
    shape("rect", { x: 38 + 70 * index, y: height + 24, width: 9, height: 9, fill: getComputedStyle(figure).getPropertyValue(colour).trim() }),
    svgText(51 + 70 * index, height + 32, words)]);
  return [width, height + 38, svgText(4, 14, captionOf(figure), { "font-weight": "bold", "font-size": Math.min(11, 1.6 * width / captionOf(figure).length) }), copy, ...legend];
}

// A flow diagram, whose boxes the page has laid out as text.
function flowAsSvg(flow) {
  const parts = [];
  const arrow = (line, head) => parts.push(shape("path", { d: line, stroke: "#5a6570" }), shape("path", { d: head, fill: "#5a6570" }));
  let top = 1;
  for (const box of flow.querySelectorAll(".box")) {
    const isStage = box.matches(".stage");
    const lines = (isStage ? [box.firstChild.textContent, box.lastChild.textContent] : [...box.children].map((each) => each.textContent)).map((text) => text.replace(/\s+/g, " ").trim());
    const [x, width, height] = [isStage ? 1 : 220, isStage ? 200 : 360, 15 * lines.length + 10];
    if (top > 1) parts.push(shape("path", { d: `M101 ${top}v${isStage ? 20 : height + 8}`, stroke: "#5a6570" }));
    top += top === 1 ? 0 : isStage ? 20 : 8;
    if (top > 1) isStage ? arrow("", `M97 ${top - 8}h8l-4 8z`) : arrow(`M101 ${top + height / 2}H214`, `M212 ${top + height / 2 - 4}v8l8 -4z`);
    parts.push(shape("rect", { x, y: top, width, height, rx: 4, fill: "#fff", stroke: "#5a6570" }), ...lines.map((text, index) =>
      svgText(isStage ? 101 : x + 8, top + 16 + 15 * index, text, { "text-anchor": isStage ? "middle" : "start", "font-weight": isStage && !index ? "bold" : "normal" })));
    top += height;
  }
  return [582, top + 1, ...parts];
}

const captionOf = (figure) => figure.querySelector("figcaption")?.textContent.replace(/\s+/g, " ").trim() ?? "Flow of patients and knees";

function saveFigure(figure) {
  document.documentElement.classList.add("on-paper");
  const [width, height, ...parts] = figure.matches(".flow") ? flowAsSvg(figure) : plotAsSvg(figure);
  document.documentElement.classList.remove("on-paper");
  const file = shape("svg", { viewBox: `0 0 ${width} ${height}`, width: 2 * width, height: 2 * height, "font-family": "Arial, Helvetica, sans-serif" }, ...parts);
  const name = captionOf(figure).replace(/ n = .*/, "").toLowerCase().replace(/[^\p{L}\p{N}.]+/gu, "_").replace(/^_|_$/g, "");
  reading.download(`${name}.svg`, new Blob([new XMLSerializer().serializeToString(file)], { type: "image/svg+xml" }));
}

function withSaveButton(figure) {
  figure.append(Object.assign(element("button", "save", "Save as SVG"), { type: "button", onclick: () => saveFigure(figure) }));
  return figure;
}

document.querySelectorAll("figure:has(svg), .flow").forEach(withSaveButton);
