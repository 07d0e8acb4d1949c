// A step's box: its name, one line about it, and tags on its edge for what must be seen without a click.

const BOX = 44, ROW = 62, PADDING = 10, INDENT = run || steps.some((step) => step.table) ? 27 : PADDING, TAG = 15;
const nameWidth = ruler("600 13px"), aboutWidth = ruler("11px"), tagWidth = ruler("600 10px");

/** Rows that were replaced count once. */
function rowsWritten({ inserted = 0, updated = 0, deleted = 0 }) {
  return inserted + updated ? counted(inserted + updated, "row") : deleted ? `${figure(deleted)} deleted` : "no change";
}

function whatItDid({ kind, result, stoppedBy }) {
  if (!result) return kind;
  if (stoppedBy.length) return `stopped by ${oneLine(stoppedBy[0].label, 36)}`;
  if (result.outcome === "skipped") return `skipped: ${oneLine(result.reason, 30)}`;
  if (result.outcome !== "succeeded") return joined(kind, result.outcome, duration(result.seconds));
  return joined(kind, duration(result.seconds), result.rows ? rowsWritten(result.rows) : result.returned && `returned ${oneLine(result.returned, 20)}`);
}

function remarks({ result }) {
  return [
    result?.rows?.rejected && counted(result.rows.rejected, "bad row"),
    result?.warnings && counted(result.warnings.length, "warning"),
    result?.failedBefore && `attempt ${result.failedBefore.length + 1}`,
  ].filter(Boolean);
}

/** What a box says in each view. */
const FACES = {
  run(step) {
    const { result, change, table } = step;
    const tags = [
      ...(change ? [[`${change.what} since`, "changed"]] : []),
      ...remarks(step).map((text) => [text, "warn"]),
      ...(["behind", "old logic"].includes(table?.state) ? [[table.state, STATES[table.state][1]]] : []),
    ];
    const [mark, tone] = OUTCOMES[result?.outcome] ?? [];
    // The success was that of another definition.
    return { mark, tone: change && tone === "good" ? "changed" : tone, about: whatItDid(step), tags };
  },
  tables({ kind, table }) {
    const [mark, tone] = STATES[table?.state] ?? [];
    return { mark, tone, about: joined(kind, table?.state ?? "no table"), tags: [] };
  },
};

function columnsLine({ flows, decides, uses }, width) {
  const [lead, names] = flows.size ? ["", flows] : decides.size ? ["decides by ", decides] : ["uses ", uses];
  let line = lead + [...names].slice(0, 20).join(", ");
  while (aboutWidth(line) > width && line.length > 2) line = `${line.slice(0, -2)}…`;
  return line;
}

function createBoxes() {
  for (const step of steps) {
    const faces = Object.values(FACES).map((face) => face(step));
    const tags = faces[0].tags.reduce((sum, [text]) => sum + tagWidth(text) + 15, PADDING);
    step.needs = Math.max(INDENT + Math.max(nameWidth(step.label), ...faces.map(({ about }) => aboutWidth(about))) + PADDING, tags);
    step.box = svg("rect", { class: "box", height: BOX, rx: step.kind === "load" ? 15 : 6 });
    step.mark = svg("text", { class: "mark", x: 15, y: 20 });
    step.about = svg("text", { class: "about", x: INDENT, y: 35 });
    step.tags = svg("g", { class: "tags" });
    step.element = svg(
      "g", { class: `step ${step.kind}`, "data-outcome": step.result?.outcome, "data-state": step.table?.state },
      svg("title", {}, step.name), step.box, step.mark, svg("text", { class: "name", x: INDENT, y: 20 }, step.label), step.about, step.tags,
    );
    step.element.step = step;
  }
}

function paintBoxes(view) {
  for (const step of steps) {
    const { mark = "", tone = "plain", tags } = (step.face = FACES[view](step));
    step.element.dataset.tone = tone;
    step.mark.textContent = mark;
    let x = PADDING;
    step.tags.replaceChildren(...tags.map(([text, tone]) => {
      const width = tagWidth(text) + 12;
      const tag = svg("g", { "data-tone": tone }, svg("rect", { x, y: -10, width, height: TAG, rx: TAG / 2 }), svg("text", { x: x + 6, y: 1 }, text));
      x += width + 3;
      return tag;
    }));
  }
}

/** While a column is followed, the boxes on its way name their columns. */
function writeBoxes(lineage) {
  for (const step of steps) {
    const part = lineage?.parts.get(step), text = part ? columnsLine(part, step.width - INDENT - 6) : step.face.about;
    if (step.about.textContent !== text) step.about.textContent = text;
    step.element.classList.toggle("flows", !!part?.flows.size);
  }
}
