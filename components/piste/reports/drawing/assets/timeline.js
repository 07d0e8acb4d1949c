// The run as bars over time.

const MANY_ROWS = 40;
const TICKS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];

let timed = [];

function createTimeline() {
  const removed = (run?.removed ?? []).map(({ name, result }) => ({ name: `${name} (removed)`, result }));
  timed = [...steps, ...removed, ...(run?.tasks ?? [])].filter(({ result }) => result?.start != null && result.outcome !== "not run");
  if (!timed.length) return;
  timed.sort((a, b) => a.result.start - b.result.start);
  const isOpen = run.outcome === "running";
  const length = Math.max(0.01, isOpen ? run.seconds : 0, ...timed.map(({ result }) => result.start + (result.seconds ?? 0)));
  const placed = (element, start, seconds) => {
    element.style.left = `${(100 * start) / length}%`;
    if (seconds != null) element.style.width = `${(100 * seconds) / length}%`;
    return element;
  };

  const most = innerWidth < 900 ? 3 : 8;
  const interval = TICKS.find((tick) => length / tick <= most) ?? 86400 * Math.ceil(length / most / 86400);
  const ticks = Array.from({ length: Math.ceil(length / interval - 0.4) }, (_, number) => number * interval);
  const track = html("span", { class: "track" }, ticks.map((at) => placed(html("span", { class: "tick" }, duration(at)), at)));
  byId("axis").append(html("span", {}), track, html("span", {}, isOpen && "now"));

  for (const each of timed) {
    const { outcome, start, seconds, failedBefore = [] } = each.result, isStep = "kind" in each; // or else Piste's own, or removed
    const bar = (attempt, kind) => placed(html("span", { class: kind, "data-tone": isStep || attempt.outcome === "failed" ? OUTCOMES[attempt.outcome][1] : "plain" }), attempt.start, attempt.seconds);
    each.row = html(
      isStep ? "button" : "div",
      { class: `row ${isStep ? (onCriticalPath.has(each) ? "critical" : "") : "own"}`, tabindex: isStep ? -1 : null, "data-outcome": outcome, title: `${each.name}\n${outcome}, from ${duration(start)}` },
      html("span", {}, isStep && badge(outcome, ""), each.label ?? each.name),
      html("span", { class: "track" }, failedBefore.filter((attempt) => attempt.start != null).map((attempt) => bar(attempt, "attempt")), bar(each.result, "bar")),
      html("span", {}, duration(seconds) + (outcome === "running" ? "…" : "")),
    );
    if (isStep) each.row.step = each;
    byId("rows").append(each.row);
  }
  const working = criticalPath.reduce((sum, step) => sum + (step.result.seconds ?? 0), 0);
  byId("critical-time").textContent = criticalPath.length ? `Critical path${isOpen ? " so far" : ""}: ${counted(criticalPath.length, "step")}, ${duration(working)} of ${duration(length)}` : "";
  byId("all-rows").checked = timed.length <= MANY_ROWS;
  byId("timeline").hidden = byId("sheets").hidden = false;
}

/** Without all of its rows, it still has those that failed, were tried again or are running. */
function markTimeline(selected) {
  for (const each of timed) {
    const matters = !each.kind || onCriticalPath.has(each) || ["failed", "running"].includes(each.result.outcome) || each.result.failedBefore;
    each.row.hidden = !(byId("all-rows").checked || matters || each === selected);
    each.row.classList.toggle("selected", each === selected);
  }
  (selected ?? timed.find(({ result }) => ["failed", "running"].includes(result.outcome)))?.row?.scrollIntoView({ block: "nearest" });
}
