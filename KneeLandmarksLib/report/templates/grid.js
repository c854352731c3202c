// The grid: a dozen of the report's knees at a time, for `reading` to judge.
const GRID_SIZE = 12;
// The rows below an overlay's joint, which hold values that a tile has in words.
const OVERLAY_FOOTER = 72;

function gridKnee(row) {
  const accepts = row.accepts ?? [];
  const scales = Object.entries(grid.grades).filter(() => !row.replaced);
  const doubted = Object.entries(row.doubted ?? {}).filter(([finding]) => accepts.includes(finding) || accepts.includes("landmarks") && row.compartments?.[finding]);
  const codes = [...new Set(doubted.flatMap(([, each]) => each))];
  const shown = shownMeasures(row.values).filter((index) => measures[index].grade || (accepts.includes("alignment") && measures[index].finding === "alignment" && measures[index].unit === "°"));
  return {
    source: row,
    row: { image: row.image, knee: row.knee, side: row.side, revision: row.revision },
    title: [row.side, shortName(row).split("/").pop()].filter(Boolean).join(" · "),
    values: shown.map((index) => `${measures[index].short} ${valueText(measures[index], row.values[index].slice(0, 1), { doubted: row.doubted?.[measures[index].finding] }).filter(Boolean).join("")}`).join(", "),
    doubts: codes.map((code) => [code, findingReasons[code]]),
    accepts,
    asks: accepts,
    parts: Object.keys(statesOf(row)),
    grades: Object.fromEntries(scales),
    alone: row.alone,
  };
}

async function drawOverlay({ source, accepts }) {
  const [overlay, joint] = await Promise.all([
    reading.load(source.overlay), reading.load(source.overlay.replace(/^overlays\//, "joints/")).catch(() => null)]);
  // An anonymous folder has no such picture where it leaves the film out.
  if (!joint && grid.anonymous) throw new Error("The film is not shown.");
  if (!joint) return { box: [0, 0, overlay.width, overlay.height], film: [reading.node("image", overlay)], lines: [] };
  // A whole limb's views lie to the left of the joint's and below it, and a knee film's shafts to its right.
  const x = overlay.height > joint.height ? overlay.width - joint.width : 0;
  const box = accepts.includes("alignment") ? [0, 0, overlay.width, overlay.height] : [x, 0, joint.width, joint.height - OVERLAY_FOOTER];
  // Without this, a tile of another shape would show what lies beyond the box.
  const cut = (image) => [reading.node("svg", { x: box[0], width: box[2], height: box[3], viewBox: box.join(" ") }, reading.node("image", image))];
  return { box, film: cut({ ...joint, x }), lines: cut(overlay) };
}

function openGrid(list) {
  grid.knees ??= new Map(rows.filter((row) => row.revision).map((row) => [row, gridKnee(row)]));
  const knees = list.map((row) => grid.knees.get(row)).filter(Boolean);
  byId("grid").showModal();
  reading.start({
    knees: [...grid.knees.values()],
    pages: Array.from({ length: Math.ceil(knees.length / GRID_SIZE) }, (_, page) => knees.slice(page * GRID_SIZE, (page + 1) * GRID_SIZE)),
    pageWord: "Page",
    columns: () => (innerWidth > 1.5 * innerHeight ? 4 : innerWidth > 0.8 * innerHeight ? 3 : 2),
    draw: drawOverlay,
    lines: grid.lines,
    afterSaving: "Take it in with: knee-landmarks review RESULTS verdicts.csv --reader NAME",
  });
}

const GRID_LISTS = { "#grid=waiting": () => rows.filter((row) => row.waits), "#grid=shown": () => gallery.shown };
const followGridAddress = () => (GRID_LISTS[location.hash] ? openGrid(GRID_LISTS[location.hash]()) : byId("grid").close());
byId("grid").addEventListener("close", () => {
  if (GRID_LISTS[location.hash] && !byId("grid").open) location.replace("#-");
});
window.addEventListener("hashchange", followGridAddress);
followGridAddress();
