// Reading knees by key, a page at a time: the report's grid and a reading pack. Work is kept in the browser, and saved as a table.
//
// A knee has `row` (its cells `image`, `knee`, `side` and `revision`), a `title`, `values` in words, and `doubts` as [code, sentence].
// `accepts` are the findings that an acceptance covers, `asks` those without which the knee is not done, and `parts` those
// that can be rejected alone. `grades` maps each grade to its `title` and `values`. `alone` says why Enter must pass it by.
const reading = (() => {
  const SVG = Object.assign(document.createElement("div"), { innerHTML: "<svg></svg>" }).firstChild.namespaceURI;
  const REJECTING_KEYS = { medial: "m", lateral: "t", alignment: "i" };
  const at = (id) => document.getElementById(id);
  const view = at("reading");
  const state = { pages: [], page: 0, chosen: 0, tiles: [], scale: 0, unsaved: false };
  let storageWorks = true;
  // The next page's pictures load while this one is read.
  let drawnAhead = new Map();

  function node(tag, attributes, ...children) {
    const made = ["svg", "g", "image", "polyline", "rect"].includes(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  }

  // Each knee's answers lie under a key of their own, so two tabs lose none of each other's.
  const work = new Map();
  const keyOf = ({ row }) => `KneeLandmarks ${row.revision} ${row.image} ${row.knee ?? ""}`;
  function stored(key, text) {
    try {
      if (text === undefined) return localStorage.getItem(key);
      return text === null ? localStorage.removeItem(key) : localStorage.setItem(key, text);
    } catch {
      storageWorks = false;
      return null;
    }
  }

  function answers(knee) {
    if (!work.has(knee)) work.set(knee, JSON.parse(stored(`${keyOf(knee)} ${location.pathname}`)) ?? {});
    return work.get(knee);
  }

  function setAnswers(knee, cells) {
    const filled = Object.entries(cells).filter(([, text]) => text);
    work.set(knee, Object.fromEntries(filled));
    stored(`${keyOf(knee)} ${location.pathname}`, filled.length ? JSON.stringify(work.get(knee)) : null);
    state.unsaved = true;
  }

  const verdictColumn = (finding) => (finding === "landmarks" ? "verdict" : `${finding}_verdict`);
  const isAnswered = (cells, finding) => cells.verdict === "reject" || cells[verdictColumn(finding)] || cells[`${finding}_grade`];
  const isDone = (knee) => knee.asks.every((finding) => isAnswered(answers(knee), finding));
  const showsLines = () => !view.classList.contains("bare");
  const chosen = () => state.tiles[state.chosen];

  // Nothing is accepted that cannot be seen: no picture that has not loaded, and no lines while they are off.
  const inSight = ({ knee, picture }) => knee.accepts.filter((finding) => picture && (showsLines() || finding in knee.grades));

  function accept(tile) {
    const cells = answers(tile.knee);
    const open = inSight(tile).filter((finding) => !isAnswered(cells, finding));
    setAnswers(tile.knee, { ...cells, ...Object.fromEntries(open.map((finding) => [verdictColumn(finding), "accept"])) });
  }

  const whole = ({ accepts }) => (accepts.includes("landmarks") || !accepts.length ? ["landmarks"] : accepts).map(verdictColumn);

  function answer(cells, { thenNext = false } = {}) {
    setAnswers(chosen().knee, { ...answers(chosen().knee), ...cells });
    show(state.chosen + thenNext);
  }

  function acceptChosen() {
    const { knee } = chosen();
    if (!inSight(chosen()).length) return show(state.chosen, showsLines() ? "There is nothing in sight to accept." : "Show the lines (L) before you accept them.");
    if (whole(knee).every((column) => answers(knee)[column] === "reject")) answer(Object.fromEntries(whole(knee).map((column) => [column, ""])));
    accept(chosen());
    return show(state.chosen + 1);
  }

  function acceptTheRest() {
    if (at("tiles").classList.contains("enlarged")) return actions.z();
    if (state.tiles.some((tile) => tile.picture === undefined)) return show(state.chosen, "The pictures are still loading.");
    state.tiles.filter(({ knee }) => !knee.alone).forEach(accept);
    const left = state.tiles.filter(({ knee }) => !isDone(knee)).length;
    const isLast = state.page === state.pages.length - 1;
    if (!isLast) turnTo(state.page + 1);
    return show(state.chosen, [left && `${left} ${isLast ? "here" : "on the page before"} still need${left > 1 ? "" : "s"} an answer.`, isLast && "That was the last page. Save the table (S)."].filter(Boolean).join(" "));
  }

  function grade(value) {
    const [name, scale] = Object.entries(chosen().knee.grades)[state.scale] ?? [];
    if (!scale?.values.includes(value)) return show(state.chosen, scale ? `${scale.title} is one of ${scale.values.join(", ")}.` : "This knee has no grade to give.");
    return answer({ [`${name}_grade`]: `${value}`, [verdictColumn(name)]: "" }, { thenNext: Object.keys(chosen().knee.grades).length === 1 });
  }

  function toggleRejection(finding) {
    const column = verdictColumn(finding);
    answer({ [column]: answers(chosen().knee)[column] === "reject" ? "" : "reject", [`${finding}_grade`]: "" });
  }

  function save() {
    const reader = at("reader").value.trim();
    const rows = state.knees.filter((knee) => Object.keys(answers(knee)).length).map((knee) => ({ ...knee.row, ...answers(knee), reader }));
    const columns = [...new Set(["image", "knee", "side", "verdict", ...rows.flatMap(Object.keys)])];
    // As the library's tables do, so that no spreadsheet runs a comment.
    const cell = (text) => `"${`${text ?? ""}`.replace(/^(?=['\s]*[=+\-@])/, "'").replaceAll('"', '""')}"`;
    const lines = [columns, ...rows.map((row) => columns.map((name) => row[name]))].map((cells) => `${cells.map(cell).join(",")}\r\n`);
    download("verdicts.csv", new Blob(["\ufeff", ...lines], { type: "text/csv" }));
    state.unsaved = false;
    show(state.chosen, `Saved ${rows.length} row${rows.length === 1 ? "" : "s"} as verdicts.csv, among your downloads. ${state.afterSaving}`);
  }

  function download(name, blob) {
    node("a", { download: name, href: URL.createObjectURL(blob) }).click();
  }

  function answerWords(knee) {
    const cells = answers(knee);
    return Object.entries(cells).map(([column, text]) => {
      const [, finding, kind] = column.match(/^(.*?)_?(verdict|grade|comment)$/);
      const title = knee.grades[finding]?.title ?? finding;
      if (kind !== "verdict") return kind === "grade" ? `${title} ${text}` : "comment";
      return finding && text === "accept" && cells.verdict === "accept" ? "" : `${title} ${text}ed`.trim();
    }).filter(Boolean).join(", ");
  }

  function showChoices({ knee }) {
    const cells = answers(knee);
    const button = (text, key, pressed, action) =>
      Object.assign(node("button", { type: "button", "aria-pressed": pressed }, text, ...(key ? [" ", node("kbd", {}, key.toUpperCase())] : [])), { onclick: action });
    const scales = Object.entries(knee.grades);
    state.scale %= scales.length || 1;
    const [name, scale] = scales[state.scale] ?? [];
    at("choices").replaceChildren(
      ...(scale ? [scales.length > 1 ? button(scale.title, "g", false, actions.g) : scale.title] : []),
      ...(scale?.values ?? []).map((value) => button(`${value}`, "", cells[`${name}_grade`] === `${value}`, () => grade(value))),
      ...(knee.parts.length ? ["Reject only:"] : []),
      ...knee.parts.map((finding) =>
        button(knee.grades[finding]?.title ?? finding, REJECTING_KEYS[finding], cells[verdictColumn(finding)] === "reject", () => toggleRejection(finding))));
  }

  function show(index, notice) {
    state.chosen = Math.max(0, Math.min(index, state.tiles.length - 1));
    for (const tile of state.tiles) {
      const isRejected = whole(tile.knee).some((column) => answers(tile.knee)[column] === "reject");
      tile.node.className = `joint ${isRejected ? "rejected" : isDone(tile.knee) ? "accepted" : ""}`;
      tile.node.setAttribute("aria-current", tile === chosen());
      tile.answer.textContent = answerWords(tile.knee);
    }
    const { listed } = state;
    at("reading-place").value = `${state.pageWord} ${Math.min(state.page + 1, state.pages.length)} of ${state.pages.length}`;
    at("reading-progress").value = `${listed.filter(isDone).length} of ${listed.length} done${state.unsaved ? ", not yet in a table" : ""}`
      + (storageWorks ? "" : ". This browser keeps nothing: save before you close or reload.");
    view.querySelector("[data-key=l]").setAttribute("aria-pressed", showsLines());
    const knee = chosen()?.knee;
    at("reading-words").textContent = notice || (knee ? [knee.alone, ...knee.doubts.map(([, sentence]) => sentence)].filter(Boolean).join(" ") : "No knee waits for review.");
    at("comment").value = (knee && answers(knee).comment) ?? "";
    if (knee) showChoices(chosen());
  }

  // `state.draw(knee)` promises the picture's `box` (x, y, width, height), and SVG nodes for its `film` and its `lines`.
  function tileOf(knee, index) {
    const tile = { knee, svg: node("svg", { role: "img", "aria-label": knee.title }), answer: node("b", {}) };
    const doubts = node("span", { class: "doubts" }, knee.doubts.map(([code]) => code.replaceAll("_", " ")).join(", "));
    tile.node = node("div", {}, tile.svg, node("p", { class: "who" }, node("span", { title: knee.title }, knee.title), tile.answer),
      node("p", {}, knee.values ? `${knee.values} ` : "", doubts, knee.alone ? node("i", {}, " (Enter passes it by)") : ""));
    (drawnAhead.get(knee) ?? state.draw(knee)).then((picture) => {
      tile.svg.append(node("g", { class: "film" }, ...picture.film), node("g", { class: "lines" }, ...picture.lines));
      tile.picture = picture;
      resetView(tile);
    }, () => {
      tile.picture = null;
      doubts.prepend("No picture. ");
    });
    tile.node.onpointerdown = () => show(index);
    tile.node.ondblclick = actions.z;
    tile.svg.addEventListener("wheel", (event) => zoom(tile, event), { passive: false });
    tile.svg.onpointermove = (event) => event.buttons && tile === chosen() && drag(tile, event);
    return tile;
  }

  function setView(tile, changes) {
    const { box, brightness, contrast } = Object.assign(tile, changes);
    tile.svg.setAttribute("viewBox", box.join(" "));
    tile.svg.style.filter = brightness === 1 && contrast === 1 ? "" : `brightness(${brightness}) contrast(${contrast})`;
  }

  const resetView = (tile) => tile.picture && setView(tile, { box: tile.picture.box, brightness: 1, contrast: 1 });

  function zoom(tile, event) {
    event.preventDefault();
    if (!tile.picture) return;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(tile.svg.getScreenCTM().inverse());
    const [left, top, width, height] = tile.box;
    const factor = event.deltaY < 0 ? 0.8 : 1.25;
    const isWhole = width * factor > 0.99 * tile.picture.box[2];
    setView(tile, { box: isWhole ? tile.picture.box : [x + (left - x) * factor, y + (top - y) * factor, width * factor, height * factor] });
  }

  function drag(tile, { movementX, movementY, shiftKey, buttons }) {
    if (!tile.picture) return;
    const [left, top, ...size] = tile.box;
    const scale = tile.svg.getScreenCTM().a;
    setView(tile, shiftKey || buttons > 1 ? { box: [left - movementX / scale, top - movementY / scale, ...size] }
      : { brightness: tile.brightness * 1.003 ** -movementY, contrast: tile.contrast * 1.004 ** movementX });
  }

  function turnTo(page) {
    state.page = Math.max(0, Math.min(page, state.pages.length - 1));
    state.tiles = (state.pages[state.page] ?? []).map(tileOf);
    drawnAhead = new Map();
    const next = state.pages[state.page + 1] ?? [];
    setTimeout(() => {
      if (next === state.pages[state.page + 1]) drawnAhead = new Map(next.map((knee) => [knee, state.draw(knee)]));
      drawnAhead.forEach((drawing) => drawing.catch(() => {}));
    }, 100);
    at("tiles").replaceChildren(...state.tiles.map((tile) => tile.node));
    at("tiles").style.setProperty("--columns", state.columns(state.tiles.length));
    show(Math.max(0, state.tiles.findIndex(({ knee }) => !isDone(knee))));
  }

  const move = (step) => () => show(state.chosen + step());
  const actions = {
    a: acceptChosen,
    x: () => answer(Object.fromEntries(whole(chosen().knee).map((column) => [column, "reject"])), { thenNext: true }),
    u: () => answer(Object.fromEntries(Object.keys(answers(chosen().knee)).map((column) => [column, ""]))),
    enter: acceptTheRest,
    s: save,
    n: () => turnTo(state.page + 1),
    p: () => turnTo(state.page - 1),
    z: () => at("tiles").classList.toggle("enlarged"),
    w: () => state.tiles.forEach(resetView),
    c: () => at("comment").focus(),
    g: () => show(state.chosen, void (state.scale += 1)),
    l: () => show(state.chosen, void view.classList.toggle("bare")),
    arrowleft: move(() => -1),
    arrowright: move(() => 1),
    arrowup: move(() => -state.columns(state.tiles.length)),
    arrowdown: move(() => state.columns(state.tiles.length)),
  };
  for (const [finding, key] of Object.entries(REJECTING_KEYS)) actions[key] = () => chosen().knee.parts.includes(finding) && toggleRejection(finding);
  for (let digit = 0; digit < 10; digit += 1) actions[digit] = () => grade(digit);
  const act = (key) => (chosen() || key === "s") && actions[key]();

  view.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    if (event.target.matches("input")) {
      if (key === "enter") view.focus(event.preventDefault());
    } else if (key === "h") {
      view.classList.add("held");
    } else if (actions[key] && !(event.ctrlKey || event.metaKey || event.altKey || (key === "enter" && event.target.matches("button")))) {
      event.preventDefault();
      // A key that is held down must not answer for knees that nobody has seen.
      if (!event.repeat || key.startsWith("arrow")) act(key);
    }
  });
  window.addEventListener("keyup", (event) => event.key.toLowerCase() === "h" && view.classList.remove("held"));
  window.addEventListener("blur", () => view.classList.remove("held"));
  window.addEventListener("storage", () => {
    work.clear();
    if (chosen()) show(state.chosen);
  });
  view.addEventListener("click", ({ target }) => {
    if (target.matches("input")) return;
    view.focus();
    if (target.closest("[data-key]")) act(target.closest("[data-key]").dataset.key);
  });
  at("comment").oninput = () => chosen() && answer({ comment: at("comment").value });
  at("reader").value = stored(`KneeLandmarks reader ${location.pathname}`) ?? "";
  at("reader").oninput = () => stored(`KneeLandmarks reader ${location.pathname}`, at("reader").value);

  // `knees` are all whose work is saved, and `pages` those to show. It opens at the first page that is not done.
  function start({ lines, ...options }) {
    Object.assign(state, options, { listed: options.pages.flat() });
    view.classList.toggle("bare", !lines);
    turnTo(state.pages.findIndex((page) => !page.every(isDone)));
    view.focus();
  }

  const load = (href) => new Promise((resolve, reject) => {
    const image = Object.assign(new Image(), { onerror: reject, onload: () => resolve({ href, width: image.naturalWidth, height: image.naturalHeight }), src: href });
  });
  return { start, node, load, download };
})();
