// Places the steps and draws their edges. The layout gives columns and rows; here they become pixels.

let drawn = { steps: [], edges: [], width: 0, height: 0 };

/** Places all of the steps, or only these, in their order and with the gaps between them closed. */
function arrange(only) {
  const stacks = [];
  for (const step of steps) {
    step.hidden = !!only && !only.has(step);
    step.element.classList.toggle("hidden", step.hidden);
    if (!step.hidden) (stacks[step.place[0]] ??= []).push(step);
  }
  let rows = 0;
  stacks.forEach((column) => {
    column.sort((a, b) => a.place[1] - b.place[1]);
    rows = Math.max(rows, only ? column.length : column.at(-1).place[1] + 1);
  });
  const gap = Math.min(44 + 2 * rows, only ? 80 : 140); // the taller the graph, the steeper its edges
  let x = 0;
  stacks.forEach((column) => {
    const width = Math.ceil(Math.max(...column.map((step) => step.needs)));
    column.forEach((step, number) => {
      const row = only ? number + (rows - column.length) / 2 : step.place[1];
      Object.assign(step, { x, y: row * ROW, width, column });
      step.box.setAttribute("width", width);
      step.element.setAttribute("transform", `translate(${x} ${step.y})`);
    });
    x += width + gap;
  });
  const shown = only ? edges.filter(({ from, to }) => only.has(from) && only.has(to)) : edges;
  for (const edge of shown) edge.path = pathOf(edge, only ? [] : edge.lane, stacks);
  drawn = { steps: stacks.flat(), edges: shown, width: Math.max(x - gap, 1), height: Math.max(rows - 1, 0) * ROW + BOX };
  const nextOnPath = new Map(criticalPath.map((step, number) => [step, criticalPath[number + 1]]));
  drawEdges("edges", () => true);
  drawEdges("edges-critical", ({ from, to }) => nextOnPath.get(from) === to);
}

function pathOf({ from, to }, lane, stacks) {
  let x = from.x + from.width, y = from.y + BOX / 2, path = `M${x} ${y}`;
  const bend = (nextX, nextY, onward) => {
    const middle = (x + nextX) / 2;
    path += `C${middle} ${y} ${middle} ${nextY} ${nextX} ${nextY}h${onward}`;
    [x, y] = [nextX + onward, nextY];
  };
  lane.forEach((row, number) => {
    const [beside] = stacks[from.place[0] + 1 + number];
    bend(beside.x, row * ROW + BOX / 2, beside.width);
  });
  bend(to.x - 7, to.y + BOX / 2, 6);
  return `${path}m-4 -3l4 3l-4 3`;
}

// One element for all the edges of a colour keeps a large graph quick.
function drawEdges(id, wanted) {
  byId(id).setAttribute("d", drawn.edges.filter(wanted).map((edge) => edge.path).join(""));
}

/** A step may read a table whose step it waits for only through others, so these are not taken from the edges. */
function lineagePath(links, wanted) {
  const paths = new Set();
  for (const { source, step: to } of links.filter(wanted)) {
    const from = tables.get(source.table)?.step;
    if (!from || from.x >= to.x || from.hidden || to.hidden) continue;
    paths.add(to.edges.get(from)?.path ?? pathOf({ from, to }, []));
  }
  return [...paths].join("");
}

/** Dims all but what a search found, or else a column's way, or else the selected step and those above and below it. */
function highlight(selected, found, lineage) {
  const kin = (way) => (selected && !found && !lineage ? reached(selected, way).add(selected) : new Set());
  const above = kin("parents"), below = kin("children");
  for (const step of steps) {
    step.lit = found ? found.has(step) : lineage ? lineage.parts.has(step) : above.has(step) || below.has(step);
    step.element.classList.toggle("selected", step === selected);
    step.element.classList.toggle("found", !!found?.has(step));
    step.element.classList.toggle("lit", step.lit);
  }
  byId("canvas").classList.toggle("dimmed", !!(selected || found || lineage));
  drawEdges("edges-above", ({ to }) => above.has(to));
  drawEdges("edges-below", ({ from }) => below.has(from));
  const { upstream = [], downstream = [] } = lineage ?? {}, flows = ({ role }) => role === "value";
  if (lineage) byId("edges-above").setAttribute("d", lineagePath(upstream, flows));
  if (lineage) byId("edges-below").setAttribute("d", lineagePath(downstream, flows));
  byId("edges-deciding").setAttribute("d", lineagePath([...upstream, ...downstream], (link) => !flows(link)));
}
