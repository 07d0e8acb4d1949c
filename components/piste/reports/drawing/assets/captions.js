// From afar the boxes are too small for their text. Names then keep their size: in several lines on their boxes if there
// is room, and else, as on a map, only those that matter most.

const LINE = 12, MAX_CAPTIONS = 150, URGENCY = { bad: 3, warn: 2, busy: 2, changed: 2 };

let byImportance = [];

function rankCaptions(selected) {
  const importance = (step) =>
    1e6 * (8 * (step === selected) + 4 * step.lit + (URGENCY[step.face.tone] ?? (step.face.tags.length && 1))) + step.parents.length + step.children.length;
  const candidates = byId("canvas").classList.contains("dimmed") ? drawn.steps.filter((step) => step.lit) : drawn.steps;
  byImportance = candidates.map((step) => [importance(step), step]).sort((a, b) => b[0] - a[0]).map(([, step]) => step);
}

/** The label in lines of that width, or null if it takes too many. */
function wrapped(label, width, most) {
  for (const pieces of [label.match(/[^._ ]*[._ ]*/g), [...label]]) {
    const lines = [""];
    for (const piece of pieces) {
      if (lines.at(-1) && aboutWidth(lines.at(-1) + piece) > width) lines.push("");
      if (lines.length > most) break;
      lines[lines.length - 1] += piece;
    }
    if (lines.length <= most && lines.every((line) => aboutWidth(line) <= width)) return lines;
  }
  return null;
}

function captionOf(step, room) {
  const [left, middle] = onScreen(step.x, step.y + BOX / 2), boxWidth = step.width * view.across;
  if (middle < LINE || middle > room.height - LINE || left > room.width || left + boxWidth < 0) return null;
  const most = Math.floor((ROW * view.down - 6) / LINE), lines = most > 0 && wrapped(step.label, boxWidth - 8, most);
  if (lines) {
    const height = Math.max(lines.length * LINE + 5, BOX * view.down);
    return { step, lines, x: left, y: middle - height / 2, width: boxWidth, height, gap: 0 };
  }
  const width = (step.labelWidth ??= aboutWidth(step.label)) + 8, height = LINE + 5;
  return { step, lines: [step.label], x: Math.max(Math.min(left, room.width - width - 2), 2), y: middle - height / 2, width, height, gap: most > 0 ? 2 : 14 };
}

function drawCaptions(isFar, room) {
  const placed = [];
  const touch = (a, b) => a.x < b.x + b.width + a.gap && b.x < a.x + a.width + a.gap && a.y < b.y + b.height + a.gap && b.y < a.y + a.height + a.gap;
  for (const step of isFar ? byImportance : []) {
    const caption = captionOf(step, room);
    if (caption && !placed.some((other) => touch(caption, other)) && placed.push(caption) === MAX_CAPTIONS) break;
  }
  byId("captions").replaceChildren(...placed.map(({ step, lines, x, y, width, height }) => {
    const top = y + (height - lines.length * LINE) / 2 - 2.5;
    const texts = lines.map((line, number) => svg("text", { x: x + 4, y: top + (number + 1) * LINE }, line));
    const kind = step.element.classList.contains("selected") ? "caption selected" : "caption";
    return Object.assign(svg("g", { class: kind, "data-tone": step.element.dataset.tone }, svg("rect", { x, y, width, height, rx: 4 }), texts), { step });
  }));
}
