// What is selected, and what each click and key does.

let selected = null, lineage = null, isolated = false, isSearching = false, shownView = "run";

const query = () => byId("search").value.trim();
const press = (id, isPressed) => byId(id).setAttribute("aria-pressed", isPressed);

function show(withSearch = false) {
  isSearching = withSearch;
  const found = isSearching ? search(query()) : null, foundColumns = isSearching ? searchColumns(query()) : [];
  highlight(selected, found && new Set([...found, ...foundColumns.map(({ table }) => tables.get(table)?.step)]), found ? null : lineage);
  writeBoxes(found ? null : lineage);
  markTimeline(selected);
  if (found) showFound(found, foundColumns);
  else if (lineage) showColumn(lineage);
  else if (selected) showStep(selected);
  else if (shownView === "tables") showTables();
  else showRun();
  byId("isolate").disabled = !(selected || lineage || isolated);
  byId("legend").hidden = !lineage || !!found;
  byId("announcement").textContent = byId("panel").querySelector("h2").textContent;
  rankCaptions(selected);
  redraw();
}

/** Opens on everything if that can be read, and else on the step that matters most. */
function lay(only, focus) {
  isolated = !!only;
  press("isolate", isolated);
  arrange(only);
  drawMap();
  fit();
  if (focus && view.scale < READABLE) reveal(focus);
}

/** An isolation lasts until a step outside it is wanted. */
function select(step = null) {
  if (step?.hidden) lay(null, step);
  [selected, lineage] = [step, null];
  show();
  if (step) reveal(step);
}

/** A lineage that is not all in sight is isolated. */
function follow(column) {
  lineage = lineageOf(column);
  selected = tables.get(column.table)?.step ?? null;
  const way = [...lineage.parts.keys()];
  if (!way.every(canBeRead)) lay(new Set(way), selected ?? way[0]);
  show();
}

function toggleIsolation() {
  if (isolated) lay(null, selected ?? drawn.steps[0]);
  else if (lineage) lay(new Set(lineage.parts.keys()), selected);
  else if (selected) lay(familyOf(selected), selected);
  show();
}

function switchView(wanted) {
  if (byId("views").hidden) return;
  shownView = document.body.dataset.view = wanted;
  for (const each of Object.keys(FACES)) press(`view-${each}`, each === wanted);
  paintBoxes(wanted);
  drawMap();
  select();
}

/** A narrow page has room for the details or for the timeline. */
function switchSheet(wanted) {
  document.body.dataset.sheet = wanted;
  for (const each of ["details", "timeline"]) press(`sheet-${each}`, each === wanted);
}

function goBack() {
  byId("search").value = "";
  byId("canvas").focus();
  if (isSearching) show();
  else if (lineage) select(selected);
  else if (selected) select();
  else if (isolated) toggleIsolation();
}

/** Left and right follow the nearest edge. Up and down stay in the column. */
function neighbour(right, down) {
  const nearest = (candidates, distance) => candidates.reduce((a, b) => (distance(b) < distance(a) ? b : a), candidates[0]);
  if (!selected) return nearest(drawn.steps, ({ x, y }) => Math.hypot(...onScreen(x, y)));
  if (down) return selected.column[selected.column.indexOf(selected) + down];
  const linked = selected[right > 0 ? "children" : "parents"].filter((step) => !step.hidden);
  return nearest(linked, ({ x, y }) => Math.hypot(x - selected.x, y - selected.y));
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ACTIONS = {
  "/": () => (byId("search").focus(), byId("search").select()),
  "+": () => zoom(1.4),
  "=": () => zoom(1.4),
  "-": () => zoom(1 / 1.4),
  0: fit,
  i: toggleIsolation,
  t: () => switchView(shownView === "run" ? "tables" : "run"),
  Escape: goBack,
};

/** In the panel and the timeline, the arrows go from button to button, and elsewhere there they scroll. */
function actionFor({ key, target, shiftKey }) {
  if (target === byId("search") && key !== "Escape") {
    const first = byId("panel").querySelector("button");
    return query() && first && { Enter: () => first.click(), ArrowDown: () => first.focus() }[key];
  }
  if (key === "Enter" && target === byId("canvas")) return () => (switchSheet("details"), byId("panel").focus());
  if (!(key in ARROWS)) return ACTIONS[key];
  const [right, down] = ARROWS[key], list = target.closest("#panel, #rows");
  if (!list) return shiftKey ? () => pan(-80 * right, -80 * down) : () => select(neighbour(right, down) ?? selected);
  if (target === byId("panel")) return null;
  const buttons = [...list.querySelectorAll("button:enabled, summary")].filter((each) => each.checkVisibility());
  const next = buttons[buttons.indexOf(target) + right + down];
  return next && (() => next.focus());
}

document.onkeydown = (event) => {
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
};
byId("panel").onclick = byId("rows").onclick = ({ target, currentTarget }) => {
  const { step, column } = target.closest("button") ?? {};
  if (!step && !column) return;
  if (currentTarget === byId("panel")) byId(step ? "canvas" : "panel").focus(); // the button is about to go
  if (step) select(step);
  else follow(column);
};
byId("search").oninput = byId("search").onfocus = () => (switchSheet("details"), show(!!query()));
byId("all-rows").onchange = () => markTimeline(selected);
byId("zoom-in").onclick = ACTIONS["+"];
byId("zoom-out").onclick = ACTIONS["-"];
byId("fit").onclick = fit;
byId("isolate").onclick = toggleIsolation;
for (const each of Object.keys(FACES)) byId(`view-${each}`).onclick = () => switchView(each);
for (const each of ["details", "timeline"]) byId(`sheet-${each}`).onclick = () => (switchSheet(each), markTimeline(selected));
byId("theme").onclick = () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
};
window.onresize = redraw;
followPointers((step) => (step && switchSheet("details"), select(step)));

function fillHeader() {
  const changes = declared.filter((step) => step.change).length + (run?.removed.length ?? 0);
  const took = run?.seconds != null && `${run.outcome === "running" ? "for" : "in"} ${duration(run.seconds)}`;
  byId("summary").append(...(run ? [badge(run.outcome), " ", joined(took, run.began)] : ["No run to show"]));
  if (changes) byId("summary").append(" ", html("span", { class: "badge", "data-tone": "changed" }, `· ${counted(changes, "step")} changed since`));
  const worst = Object.keys(STATES).find((state) => inState(state).length);
  byId("views").hidden = !worst;
  if (worst) byId("view-tables").append(" ", badge(worst, worst === "up to date" ? worst : `${figure(inState(worst).length)} ${worst}`));
}

if (columns) readLineage();
fillHeader();
createBoxes();
paintBoxes(shownView);
createTimeline();
markTimeline(null);
lay(null, ended("failed")[0] ?? inState("behind")[0] ?? criticalPath.at(-1) ?? steps[0]);
show();
// Last, so that the browser lays out their text only once.
byId("steps").append(...steps.map((step) => step.element));
