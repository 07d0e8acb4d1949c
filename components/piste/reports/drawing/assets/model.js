// The steps, and the few helpers that every part of the page uses. page.py joins these files into one module.

const byId = (id) => document.getElementById(id);
const { steps, run, critical, now, columns, unknown } = JSON.parse(byId("data").textContent);
const criticalPath = critical.map((position) => steps[position]);
const onCriticalPath = new Set(criticalPath);
const declared = steps.filter((step) => step.kind !== "handover");

// A mark and a colour for each outcome of a step, and for each state of a table.
const OUTCOMES = {
  failed: ["✗", "bad"], running: ["▸", "busy"], waiting: ["○", "none"], "not run": ["○", "none"], skipped: ["–", "quiet"], succeeded: ["✓", "good"],
};
const STATES = {
  behind: ["!", "bad"], "old logic": ["!", "warn"], pending: ["○", "busy"], unknown: ["?", "quiet"], "up to date": ["✓", "good"],
};
const LOOKS = { ...OUTCOMES, ...STATES };

const edges = steps.flatMap((to) => to.parents.map(([from, ...lane]) => ({ from: steps[from], to, lane })));
for (const step of steps) {
  Object.assign(step, { parents: [], children: [], edges: new Map(), stopped: [], stoppedBy: (step.stoppedBy ?? []).map((position) => steps[position]) });
  for (const cause of step.stoppedBy) cause.stopped.push(step);
}
for (const edge of edges) {
  edge.from.children.push(edge.to);
  edge.to.parents.push(edge.from);
  edge.to.edges.set(edge.from, edge);
}

/** Every step that is reached from this one through its "parents" or its "children". */
function reached(step, direction) {
  const found = new Set(step[direction]);
  for (const each of found) for (const next of each[direction]) found.add(next);
  return found;
}

const familyOf = (step) => new Set([step, ...reached(step, "parents"), ...reached(step, "children")]);
const ended = (outcome) => declared.filter((step) => step.result?.outcome === outcome);
const inState = (state) => declared.filter((step) => step.table?.state === state);

/** Tells whether a text in lower case has every word of the query. */
function matcher(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.includes(word));
}

/** The steps that have every word. Those with the words in their names come first, the shortest at the top. */
function search(query) {
  const has = matcher(query), named = [], others = [];
  for (const step of steps) {
    step.text ??= [step.name, step.sql, step.result?.error, step.change?.name, ...step.facts.map(([, value]) => value)].join("\n").toLowerCase();
    if (has(step.name.toLowerCase())) named.push(step);
    else if (has(step.text)) others.push(step);
  }
  return [...named.sort((a, b) => a.name.length - b.name.length), ...others];
}

// Children that are strings become text nodes. Nothing on the page is parsed as HTML.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value != null) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => filled(document.createElementNS(byId("canvas").namespaceURI, tag), attributes, children);

const figure = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const badge = (look, text = look) => html("span", { class: "badge", "data-tone": LOOKS[look][1] }, `${LOOKS[look][0]} ${text}`);
const oneLine = (text, most) => (text = text.slice(0, 4 * most).replace(/\s+/g, " ")).length > most ? `${text.slice(0, most - 1)}…` : text;

/** Gives a function that tells a text's width in pixels. */
function ruler(font) {
  const pen = Object.assign(document.createElement("canvas").getContext("2d"), { font: `${font} system-ui, sans-serif` });
  return (text) => pen.measureText(text).width;
}

function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 59.95) return `${+seconds.toFixed(seconds < 1 ? 2 : 1)}s`;
  const whole = Math.round(seconds), minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes}m ${whole % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}
