// One subject: each knee's visits in order, with a plot. Its address is a link, so Back closes it.
const [blankPlot, plotLegend] = byId("plot-template").content.children;
const PLOT = { left: 44, right: 330, top: 12, bottom: 170 };
let subjectIndex = 0;
subjects.sort((a, b) => names.compare(a.title, b.title));

function shape(tag, attributes, ...children) {
  const node = document.createElementNS(blankPlot.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Round numbers that span some values with their uncertainties, and at least `span`.
function ticksFor(values, span) {
  const [low, high] = [-1, 1].map((sign) => sign * Math.max(...values.map(([value, error = 0]) => sign * value + error)));
  const margin = Math.max(span - (high - low), 0) / 2;
  const least = (high - low + 2 * margin) / 5;
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
  const first = Math.floor((values.every(([value]) => value >= 0) ? Math.max(low - margin, 0) : low - margin) / step);
  return Array.from({ length: Math.ceil((high + margin) / step) - first + 1 }, (_, index) => (first + index) * step);
}

// `visits` are one knee's, and `all` the subject's, so that both knees get the same axes.
function plot(visits, all, index) {
  const measure = measures[index];
  const plotted = ({ row, time }) => time !== null && row.values[index].length > 0;
  const points = visits.filter(plotted);
  const timed = all.filter(({ time }) => time !== null);
  if (!points.length || timed[0].time === timed.at(-1).time) return null;
  const ticks = ticksFor(all.filter(plotted).map(({ row }) => row.values[index]), measure.span);
  const x = (time) => PLOT.left + 24 + (PLOT.right - PLOT.left - 48) * (time - timed[0].time) / (timed.at(-1).time - timed[0].time);
  const y = (value) => PLOT.bottom - (PLOT.bottom - PLOT.top) * (value - ticks[0]) / (ticks.at(-1) - ticks[0]);
  const svg = blankPlot.cloneNode();
  svg.setAttribute("aria-label", `${measure.title} at each visit`);
  for (const tick of ticks) {
    svg.append(shape("path", { class: "rule", d: `M${PLOT.left} ${y(tick)}H${PLOT.right}` }),
      shape("text", { x: PLOT.left - 6, y: y(tick) + 4, "text-anchor": "end" }, `${Number(tick.toFixed(2))}`));
  }
  let free = -Infinity;
  for (const { row, time } of timed) {
    const label = visitOf(row).slice(0, 12);
    if (x(time) - 3.2 * label.length < free) continue;
    free = x(time) + 3.2 * label.length + 4;
    svg.append(shape("text", { x: x(time), y: PLOT.bottom + 16, "text-anchor": "middle" }, label));
  }
  const isSoundPair = ({ pair }) => !pair?.doubted[measure.finding];
  const isSound = ({ row }) => isTrusted(row, measure) && isSoundPair(row);
  const baselines = new Set(visits.flatMap(({ row }) => row.pair?.changes.map(([baseline]) => rows[baseline])));
  const joined = points.filter((point) => isSound(point) && (point.row.pair || baselines.has(point.row)));
  svg.append(shape("polyline", { class: "trend", points: joined.map(({ row, time }) => `${x(time)},${y(row.values[index][0])}`).join(" ") }));
  for (const point of points) {
    const [value, error = 0] = point.row.values[index];
    svg.append(shape("g", { class: isSound(point) ? "trusted" : "waiting" },
      shape("title", {}, `${shortName(point.row)}: ${value} ${measure.unit}`),
      shape("rect", { x: x(point.time) - 0.75, y: y(value + error), width: 1.5, height: y(Math.max(value - error, ticks[0])) - y(value + error) }),
      shape("circle", { cx: x(point.time), cy: y(value), r: 4 })));
  }
  return withSaveButton(element("figure", "", element("figcaption", "", measure.title), svg, plotLegend.cloneNode(true)));
}

function showSubject() {
  const { title, indexes, times } = subjects[subjectIndex];
  const all = indexes.map((index, place) => ({ row: rows[index], time: times[place] }));
  const preferred = byId("plotted")?.selectedIndex ?? -1;
  const sideOf = ({ row }) => row.side ?? (isFound(row) ? "unknown" : "none");
  const sections = [...document.querySelectorAll("#subject [data-side]")];
  const list = sections.flatMap((section) => all.filter((visit) => sideOf(visit) === section.dataset.side).map(({ row }) => row));
  const returnHere = (index) => byId("subject").open && focusCard(byId("subject").querySelectorAll(".card")[index]);
  for (const section of sections) {
    const visits = all.filter((visit) => sideOf(visit) === section.dataset.side);
    // A study says itself which of a visit's films is the repeat.
    const isRepeat = (row, time) => time !== null && isFound(row) && visits.some((other) => other.row !== row && other.time === time && isFound(other.row) && !other.row.unused);
    const cards = visits.map(({ row, time }) =>
      card(row, { preferred, withChange: true, isRepeat: isRepeat(row, time), enlarge: () => enlarge(list, list.indexOf(row), { preferred }, returnHere) }));
    section.hidden = !visits.length;
    section.querySelector(".cards").replaceChildren(...[preferred >= 0 && plot(visits, all, preferred), ...cards].filter(Boolean));
  }
  byId("subject-title").textContent = title;
  byId("unordered").hidden = all.length < 2 || all.every(({ row, time }) => time !== null || !isFound(row));
  showPosition(byId("subject"), `${count(subjectIndex + 1)} of ${count(subjects.length)}`, subjectIndex > 0, subjectIndex < subjects.length - 1);
}

function followAddress() {
  const index = location.hash === "#subject=" ? subjectIndex : subjects.findIndex((subject) => subject.link === location.hash);
  if (!subjects[index]) return byId("subject").close();
  subjectIndex = index;
  showSubject();
  if (!byId("subject").open) byId("subject").showModal();
  byId("subject").scrollTop = 0;
}

byId("plotted")?.addEventListener("input", showSubject);
onStep(byId("subject"), (step) => location.replace(subjects[subjectIndex + step].link));
byId("subject").addEventListener("close", () => {
  // No element has this id, so the page stays where it is.
  if (location.hash.startsWith("#subject=") && !byId("subject").open) location.replace("#-");
});
window.addEventListener("hashchange", followAddress);
followAddress();
