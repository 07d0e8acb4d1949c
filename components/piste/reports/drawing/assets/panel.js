// The side panel: the run as a whole, the tables, a search's results, one step or one column.

const MAX_LISTED = 200, SHOWN_AT_FIRST = 8, MAX_COLOURED = 100_000;
const KEYWORDS = `select from where group order by having qualify with as on join left right full inner outer cross union all
  distinct case when then else end and or not in is null like between over partition limit insert into values update set
  delete merge using create replace table view call begin asc desc exists`;
const SQL_TOKEN = new RegExp(
  String.raw`(--.*|/\*[^]*?(?:\*/|$))|('(?:[^'\\]|\\[^])*'?)|"[^"]*"?|\b(${KEYWORDS.split(/\s+/).join("|")})\b`, "gi",
);
const KEYS = [
  ["/", "Search"], ["← → ↑ ↓", "Go from step to step"], ["Enter", "Go to its details"], ["Shift + arrow", "Pan"],
  ["+ − 0", "Zoom, fit"], ["i", "Isolate what is lit"], ["t", "Run or tables"], ["Esc", "Back"],
];
const CHANGES = {
  added: () => "It was added after this run.",
  renamed: ({ name }) => `It was renamed after this run, in which it was ${name}.`,
  changed: () => "A deploy has changed it since this run.",
  "SQL changed": () => "Its SQL has changed since this run. The outcome is that of the earlier SQL.",
  "settings changed": () => "Its settings have changed since this run. The outcome is that of the earlier ones.",
};

function fillPanel(...parts) {
  byId("panel").replaceChildren(...parts.flat(Infinity).filter(Boolean));
  byId("panel").scrollTop = 0;
}

const pairs = (rows) => html("dl", {}, rows.filter(([, value]) => value).map(([title, value]) => [html("dt", {}, title), html("dd", {}, value)]));
const errorBlock = (text) => text && html("pre", { class: "error" }, text);
const callout = (tone, ...parts) => parts[0] && html("p", { class: "callout", "data-tone": tone }, parts);
const aside = (text) => text && html("p", { class: "faint" }, text);

/** Lets a long name break after its dots and underscores. */
const breakable = (name) => name.split(/(?<=[._])(?=[^._])/).map((part) => [part, html("wbr", {})]);

/** A button that leads to a `step` or to a `column`, with a line below its name. */
function entry(leadsTo, mark, name, right, below) {
  const parts = [mark, html("span", { class: "title" }, breakable(name)), html("span", { class: "faint" }, right), below && html("small", {}, below)];
  return Object.assign(html("button", { class: "entry" }, parts), leadsTo);
}

function stepEntry(step, below) {
  const { name, result } = step;
  return entry({ step }, result && badge(result.outcome, ""), name, duration(result?.seconds), below && oneLine(below, 240));
}

function tableEntry(step) {
  const { state, reason, at } = step.table;
  return entry({ step }, badge(state, ""), step.name, "", reason || `last ran ${at}`);
}

/** A long list shows its first few, so that what follows it stays in sight. */
function section(title, items, toEntry, { tone, first = SHOWN_AT_FIRST } = {}) {
  if (!items.length) return null;
  const cut = items.length > first + 2 ? first : items.length, rest = items.slice(cut, MAX_LISTED);
  const beyond = items.length > MAX_LISTED && aside(`and ${figure(items.length - MAX_LISTED)} more`);
  return html(
    "section", {},
    html("h3", { "data-tone": tone }, `${title} · ${figure(items.length)}`),
    items.slice(0, cut).map((item) => toEntry(item)),
    rest.length && html("details", {}, html("summary", {}, `${figure(items.length - cut)} more`), rest.map((item) => toEntry(item)), beyond),
  );
}

function coloured(sql, id) {
  const element = html("pre", { id });
  let done = 0;
  for (const found of sql.length > MAX_COLOURED ? [] : sql.matchAll(SQL_TOKEN)) {
    const kind = found[1] ? "faint" : found[2] ? "string" : found[3] ? "keyword" : null;
    element.append(sql.slice(done, found.index), html("span", { class: kind }, found[0]));
    done = found.index + found[0].length;
  }
  element.append(sql.slice(done));
  return element;
}

function whyNotRun({ stoppedBy }) {
  if (stoppedBy.length) return `stopped by ${stoppedBy.map(({ label, result }) => (result.outcome === "failed" ? label : `the condition of ${label}`)).join(", ")}`;
  return run.reason ? `the run started no step: ${run.reason}` : "the run ended before its turn";
}

const tally = (looks, members) => html("p", { class: "tally" }, Object.keys(looks).map((look) => members(look).length && badge(look, `${figure(members(look).length)} ${look}`)));
const tablesIn = (state, title) => section(title, inState(state), tableEntry, { tone: STATES[state][1] });
const keys = () => html("section", { class: "keys" }, html("h3", {}, "Keys"), pairs(KEYS));

function showRun() {
  const slowest = declared.filter((step) => step.result?.seconds && step.result.outcome !== "skipped").sort((a, b) => b.result.seconds - a.result.seconds);
  const removed = (run?.removed ?? []).map(({ name, result }) => ({ name, result, isRemoved: true }));
  const changed = (each) => (each.isRemoved ? Object.assign(entry({}, null, each.name, "", joined("removed", each.result.outcome, each.result.error)), { disabled: true })
    : entry({ step: each }, null, each.name, "", each.change.name ? `renamed from ${each.change.name}` : each.change.what));
  const own = run?.tasks ?? [], explained = ended("failed").length && !own.some(({ result }) => result.error);
  fillPanel(
    html("h2", {}, counted(declared.length, "step")),
    tally(OUTCOMES, ended),
    !explained && errorBlock(run?.error),
    callout("quiet", run?.reason && `The run started no step: ${run.reason}.`),
    section("Failed", ended("failed"), (step) => stepEntry(step, step.result.error), { tone: "bad" }),
    section("Running", ended("running"), stepEntry, { tone: "busy" }),
    section("Not run", ended("not run").filter(({ change }) => change?.what !== "added"), (step) => stepEntry(step, whyNotRun(step)), { first: 4 }),
    section("Changed since this run", [...declared.filter((step) => step.change), ...removed], changed, { tone: "changed" }),
    section("Warnings", declared.filter((step) => remarks(step).length), (step) => stepEntry(step, joined(...remarks(step), step.result.warnings?.[0])), { tone: "warn" }),
    own.flatMap(({ result }) => result.warnings ?? []).map((warning) => callout("warn", warning)),
    tablesIn("behind", "Behind now"),
    unknown.map((text) => callout("quiet", text)),
    slowest.length && html("section", {}, html("h3", {}, "Slowest"), slowest.slice(0, 5).map((step) => stepEntry(step))),
    run && html("section", {}, html("h3", {}, "Run"), pairs([["Id", run.id], ["Began", run.began], ["Cause", run.cause], ["Window", run.window], ["Drawn", now]])),
    aside(tables.size && "Select a step for its SQL, and one of its columns for that column's lineage."),
    keys(),
  );
}

function showTables() {
  fillPanel(
    html("h2", {}, "Tables"),
    aside(`As of ${now}, whichever run is shown.`),
    tally(STATES, inState),
    tablesIn("behind", "Behind"),
    tablesIn("old logic", "With rows of old logic"),
    tablesIn("pending", "Pending"),
    tablesIn("unknown", "Unknown"),
    tablesIn("up to date", "Up to date"),
  );
}

function showFound(found, foundColumns) {
  fillPanel(
    html("h2", {}, `${counted(found.length, "step")}${foundColumns.length ? ` and ${counted(foundColumns.length, "column")}` : ""} found`),
    section("Steps", found, stepEntry, { first: foundColumns.length ? SHOWN_AT_FIRST : 50 }),
    section("Columns", foundColumns, (column) => entry({ column }, null, nameOf(column)), { first: 50 }),
  );
}

function tableState({ table }) {
  if (!table) return null;
  return callout(STATES[table.state][1], badge(table.state), " · ", table.reason || `last ran ${table.at}.`);
}

function columnChips({ name, columns, masked, complete }, current) {
  const chips = [...columns].map((column) => {
    const chip = html("button", { class: "chip", "aria-pressed": column === current }, column, masked.has(column) && html("small", {}, " masked"));
    return Object.assign(chip, { column: { table: name, column } });
  });
  const title = html("h3", {}, current ? "Other columns" : "Columns · pick one for its lineage");
  return chips.length && html("section", {}, title, html("div", { class: "chips" }, chips), aside(!complete && "It may have more, which its SQL does not name."));
}

function showStep(step) {
  const { result, change } = step;
  const rows = ["read", "inserted", "updated", "deleted", "rejected"].filter((action) => result?.rows?.[action]);
  const kin = (title, direction, tone) => section(title, step[direction], stepEntry, { tone });
  fillPanel(
    html("h2", {}, breakable(step.name)),
    html("p", { class: "faint" }, result && [badge(result.outcome), " · "], joined(step.kind, duration(result?.seconds), onCriticalPath.has(step) && "on the critical path")),
    callout("changed", change && CHANGES[change.what](change)),
    errorBlock(result?.error),
    callout("quiet", result?.reason && `Skipped: ${result.reason}.`),
    callout("quiet", result?.outcome === "not run" && !step.stoppedBy.length && !change && `Not run: ${whyNotRun(step)}.`),
    callout("quiet", step.kind === "handover" && "One task graph holds 1,000 tasks. The next starts here, once all before it have ended."),
    section("Stopped by", step.stoppedBy, (cause) => stepEntry(cause, cause.result.error ?? cause.result.reason), { tone: "bad" }),
    result?.warnings?.map((warning) => callout("warn", warning)),
    result?.failedBefore?.map(({ error }, number) => callout("warn", `Attempt ${number + 1} failed: ${error}`)),
    tableState(step),
    pairs([["Rows", rows.map((action) => `${figure(result.rows[action])} ${action}`).join(", ")], ["Returned", result?.returned], ["Files", result?.files?.join("\n")]]),
    section("It stopped", step.stopped, stepEntry, { first: 4 }),
    step.written && columnChips(step.written),
    step.sql && [html("h3", {}, change?.sql ? "SQL now" : "SQL"), coloured(step.sql, "sql")],
    change?.sql && [html("h3", { "data-tone": "changed" }, "SQL in this run"), coloured(change.sql, "former-sql")],
    pairs(step.facts),
    kin("Runs after", "parents", "above"),
    kin("Runs before", "children", "below"),
  );
}

function linkEntry(link, end) {
  const { source, target, step, role, sure } = link, far = link[end];
  const rowsOf = target.column === ANY ? `the rows of ${target.table}` : nameOf(target);
  const [name, below] = end === "source"
    ? [nameOf(source), role === "value" ? `into ${nameOf(target)}` : role === "check" ? `checked by ${step.name}` : `decides ${target.table ? rowsOf : step.name}`]
    : [!target.table || role === "check" ? step.name : role === "value" ? nameOf(target) : rowsOf, `${role === "value" ? "from" : "by"} ${nameOf(source)}`];
  const isColumn = far.table && far.column !== ANY;
  return entry({ link, ...(isColumn ? { column: far } : { step }) }, null, name, sure ? "" : "perhaps", below);
}

function showColumn(lineage) {
  const { upstream, downstream } = lineage, table = tables.get(lineage.table);
  const links = (title, all, role, end, tone) => section(title, all.filter((link) => link.role === role), (link) => linkEntry(link, end), { tone });
  const nothing = (title, tone, text) => html("section", {}, html("h3", { "data-tone": tone }, title), aside(text));
  const origin = table?.step.kind === "load" ? "The load's files." : table ? "No column of the pipeline." : "Outside the pipeline.";
  fillPanel(
    table && Object.assign(html("button", { class: "back" }, `← ${table.step.name}`), { step: table.step }),
    html("h2", {}, breakable(nameOf(lineage))),
    aside(joined("Lineage of the column", table?.masked.has(lineage.column) && "masked")),
    links("Comes from", upstream, "value", "source", "above") ?? nothing("Comes from", "above", origin),
    links("Goes to", downstream, "value", "target", "below") ?? nothing("Goes to", "below", "No other column."),
    links("Joins, filters and keys above it", upstream, "influence", "source"),
    links("It joins, filters or is a key for", downstream, "influence", "target"),
    links("Checks above it", upstream, "check", "source"),
    links("Checked by", downstream, "check", "target"),
    section("Code that may also use it", opaqueSteps, stepEntry, { tone: "warn", first: 3 }),
    table && columnChips(table, lineage.column),
  );
}
