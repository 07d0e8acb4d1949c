// Pan and zoom, and the small map that shows where the view is.

const MARGIN = 20, COMFORTABLE = 0.9, READABLE = 0.77, MAP_SIZE = 130;

// From afar, a very tall or very wide graph is stretched to use the room, so `across` or `down` may exceed `scale`.
const view = { x: 0, y: 0, scale: 1, across: 1, down: 1 };
const frame = () => byId("canvas").getBoundingClientRect();
const onScreen = (x, y) => [view.x + x * view.across, view.y + y * view.down];
const mapSteps = document.createElement("canvas");

/** The scales at which the graph fills the width, and the height above the buttons. */
function fillingScales() {
  const { width, height } = frame();
  return [(width - 2 * MARGIN) / drawn.width, (height - 3.5 * MARGIN) / drawn.height].map((scale) => Math.max(scale, 1e-4));
}
const fittingScale = () => Math.min(...fillingScales(), 1.15);

/** Puts a point of the graph at a point of the frame. */
function moveTo(x, y, left, top, scale) {
  const [wide, tall] = scale < READABLE ? fillingScales() : [0, 0];
  const across = Math.max(scale, Math.min(wide, READABLE)), down = Math.max(scale, Math.min(tall, 1.1));
  Object.assign(view, { x: left - x * across, y: top - y * down, scale, across, down });
  redraw();
}

function redraw() {
  const isFar = view.scale < READABLE, room = frame();
  showOnMap(room);
  byId("world").setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.across} ${view.down})`);
  byId("world").classList.toggle("far", isFar);
  drawCaptions(isFar, room);
}

const centre = (x, y, scale) => moveTo(x, y, frame().width / 2, frame().height / 2 - 0.75 * MARGIN, scale);
const fit = () => centre(drawn.width / 2, drawn.height / 2, fittingScale());

function pan(right, down) {
  Object.assign(view, { x: view.x + right, y: view.y + down });
  redraw();
}

/** Zooms about a point of the frame, which moves on by `right` and `down`. */
function zoom(factor, left = frame().width / 2, top = frame().height / 2, right = 0, down = 0) {
  const scale = Math.min(Math.max(view.scale * factor, Math.min(fittingScale() / 2, view.scale)), 3);
  moveTo((left - view.x) / view.across, (top - view.y) / view.down, left + right, top + down, scale);
}

function canBeRead(step) {
  const { width, height } = frame(), [left, top] = onScreen(step.x, step.y);
  const inside = left > 0 && top > 0 && left + step.width * view.across < width && top + BOX * view.down < height;
  return inside && !step.hidden && view.scale >= READABLE;
}

/** Brings a step into view, large enough to read, with as little empty space around the graph as can be. */
function reveal(step) {
  if (canBeRead(step)) return;
  const { width, height } = frame();
  const scale = Math.max(Math.min(Math.max(view.scale, COMFORTABLE), (width - 10) / step.width), READABLE);
  const within = (middle, whole, room) => {
    const half = (room / 2 - MARGIN) / scale;
    return whole < 2 * half ? whole / 2 : Math.min(Math.max(middle, half), whole - half);
  };
  centre(within(step.x + step.width / 2, drawn.width, width), within(step.y + BOX / 2, drawn.height, height - 1.5 * MARGIN), scale);
}

/** The map stretches a very tall or very wide graph, so that it can still be clicked. */
function drawMap() {
  const scale = MAP_SIZE / Math.max(drawn.width, drawn.height);
  const [width, height] = [drawn.width, drawn.height].map((size) => Math.ceil(Math.max(size * scale, MAP_SIZE / 3)));
  for (const canvas of [mapSteps, byId("map")]) Object.assign(canvas, { width, height });
  const pen = mapSteps.getContext("2d"), across = width / drawn.width, down = height / drawn.height;
  const bad = drawn.steps.filter((step) => step.face.tone === "bad");
  for (const [colour, group, least] of [["#8c959f", drawn.steps, 0.5], ["#e5484d", bad, 3]]) {
    pen.fillStyle = colour;
    for (const { x, y, width } of group) pen.fillRect(x * across, y * down, Math.max(width * across, least), Math.max(BOX * down, least));
  }
}

function showOnMap({ width, height }) {
  const map = byId("map"), pen = map.getContext("2d");
  const across = map.width / drawn.width / view.across, down = map.height / drawn.height / view.down;
  map.hidden = view.scale <= fittingScale() * 1.2;
  pen.clearRect(0, 0, map.width, map.height);
  pen.drawImage(mapSteps, 0, 0);
  Object.assign(pen, { strokeStyle: "#388bfd", lineWidth: 2 });
  pen.strokeRect(-view.x * across, -view.y * down, width * across, height * down);
}

/** One pointer drags, and two pinch. `onClick` gets the step under a press that became neither, if there is one. */
function followPointers(onClick) {
  const canvas = byId("canvas"), map = byId("map"), pointers = new Map();
  let click = null;
  canvas.onpointerdown = ({ button, pointerId, x, y, target }) => {
    if (button) return;
    click = pointers.size ? null : { step: target.closest(".step, .caption")?.step };
    pointers.set(pointerId, { x, y });
    canvas.setPointerCapture(pointerId);
  };
  canvas.onpointermove = ({ pointerId, x, y }) => {
    const last = pointers.get(pointerId), other = [...pointers.values()].find((each) => each !== last);
    if (!last || (click && Math.hypot(x - last.x, y - last.y) <= 4)) return;
    if (other) {
      const apart = (point) => Math.max(Math.hypot(point.x - other.x, point.y - other.y), 1), { left, top } = frame();
      zoom(apart({ x, y }) / apart(last), (last.x + other.x) / 2 - left, (last.y + other.y) / 2 - top, (x - last.x) / 2, (y - last.y) / 2);
    } else pan(x - last.x, y - last.y);
    Object.assign(last, { x, y });
    click = null;
  };
  canvas.onpointerup = ({ pointerId }) => pointers.has(pointerId) && click && onClick(click.step);
  canvas.onlostpointercapture = ({ pointerId, target }) => target === canvas && pointers.delete(pointerId);
  const onWheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1), { left, top } = frame();
    // A trackpad's pinch comes as small turns of the wheel with Ctrl.
    zoom(Math.exp(-Math.max(Math.min(pixels * (event.ctrlKey ? 0.01 : 0.002), 0.5), -0.5)), event.x - left, event.y - top);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
  map.onpointerdown = map.onpointermove = ({ buttons, offsetX, offsetY }) => {
    if (buttons) centre((offsetX / map.clientWidth) * drawn.width, (offsetY / map.clientHeight) * drawn.height, view.scale);
  };
}
