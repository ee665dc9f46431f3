/** A row for each point: its marks, and where it is sure, doubtful or hidden. */

import { get, unpack } from "./api.js";
import { blank, COLOURS, clamp, counted, drag, element, make, ROW_HEIGHT, write } from "./dom.js";
import { diamond } from "./markers.js";
import { select } from "./marking.js";
import { drawPlayhead, frameAt, makeScrubbable, PADDING, span, xOf } from "./span.js";
import { app, keptFresh } from "./store.js";
import { DOUBTFUL, HIDDEN, SURE } from "./tracks.js";

/** Screen pixels: the least width of a column, and how near a mark a press goes to that mark. */
const [COLUMN, SNAP] = [2, 6];
const [MAX_COLUMNS, TICK_GAP] = [4096, 70];
const [timeline, names] = [element("timeline"), element("names")];

/** @type {(import("./api.js").Table<Uint8Array> & {first: number, count: number}) | null} */
let overview = null;
/** The share of the points that are doubtful, in each of its columns. */
let doubt = new Float32Array();
let listed = { points: app.points, selected: app.selected };

export const fetchOverview = keptFresh(
  () => [span.first, span.count, span.width, app.server.tracksVersion],
  async () => {
    const { first, count } = span;
    const columns = clamp(Math.floor(span.width / COLUMN), 1, MAX_COLUMNS);
    const table = unpack(await get("overview", { first, count, columns }), Uint8Array);
    overview = { first, count, ...table };
    doubt = new Float32Array(table.columns);
    table.values.forEach((standing, at) => {
      if (standing === DOUBTFUL) doubt[at % table.columns] += 1 / table.rows.size;
    });
  },
  5,
);

/** The left edge of one of the overview's columns. @param {number} column */
function edgeOf(column) {
  return overview
    ? Math.round(xOf(overview.first - 0.5 + (column * overview.count) / overview.columns))
    : 0;
}

function listNames() {
  if (listed.points !== app.points) {
    const rows = app.points.map(({ name, marks }) => {
      const row = make("button", make("span", name), make("small", counted(marks.size, "mark")));
      return Object.assign(row, { title: name, value: name, tabIndex: -1 });
    });
    names.replaceChildren(...rows);
  } else if (listed.selected === app.selected) return;
  names.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const row = names.children[app.points.findIndex((point) => point.name === app.selected)];
  row?.setAttribute("aria-current", "true");
  if (listed.selected !== app.selected) row?.scrollIntoView({ block: "nearest" });
  listed = { points: app.points, selected: app.selected };
}

function paintRuler() {
  const { pen, height } = blank("ruler");
  const least = Math.max((TICK_GAP * span.count) / span.width, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
  pen.fillStyle = COLOURS.doubtful;
  // With more rows than fit, the ruler sums them up.
  if (timeline.scrollHeight > timeline.clientHeight) {
    const most = Math.max(...doubt);
    doubt.forEach((share, column) => {
      pen.globalAlpha = share && 0.15 + (0.85 * share) / most;
      pen.fillRect(edgeOf(column), height - 4, edgeOf(column + 1) - edgeOf(column), 4);
    });
  }
  pen.globalAlpha = 1;
  pen.fillStyle = COLOURS.quiet;
  for (
    let frame = Math.ceil(span.first / step) * step;
    frame < span.first + span.count;
    frame += step
  ) {
    pen.fillRect(Math.round(xOf(frame)), 7, 1, 10);
    if (xOf(frame) < span.width - 24) pen.fillText(String(frame), xOf(frame) + 5, 12.5);
  }
  drawPlayhead(pen, height);
  pen.beginPath();
  for (const [x, y] of [
    [-5.5, 0],
    [5.5, 0],
    [0, 7],
  ])
    pen.lineTo(Math.round(xOf(app.frame)) + x, y);
  pen.fill();
}

/** @param {CanvasRenderingContext2D} pen @param {string} name @param {number} middle */
function drawStandings(pen, name, middle) {
  const row = overview?.rows.get(name);
  pen.fillStyle = COLOURS.line;
  pen.fillRect(PADDING, middle - 0.5, span.width, 1);
  if (!overview || row === undefined) return;
  const standings = overview.values.subarray(row * overview.columns, (row + 1) * overview.columns);
  for (let first = 0, stop = 0; first < standings.length; first = stop) {
    const standing = standings[first];
    while (standings[stop] === standing) stop++;
    const [left, right] = [edgeOf(first), edgeOf(stop)];
    if (standing === HIDDEN) {
      pen.fillStyle = COLOURS.unseen;
      for (let x = left; x < right; x += 4) pen.fillRect(x, middle - 1, 2, 2);
    } else if (standing === SURE || standing === DOUBTFUL) {
      const half = standing === SURE ? 2 : 5;
      pen.fillStyle = standing === SURE ? COLOURS.sure : COLOURS.doubtful;
      pen.fillRect(left, middle - half, right - left, 2 * half);
    }
  }
}

/** @param {CanvasRenderingContext2D} pen @param {import("./store.js").Point} point @param {number} middle */
function drawMarks(pen, point, middle) {
  let last = -PADDING;
  for (const [frame, place] of point.marks) {
    const x = Math.round(xOf(frame));
    if (x - last < COLUMN || frame >= span.first + span.count) continue;
    last = x;
    diamond(pen, { x, y: middle }, place ? 7 : 5.5);
    [pen.fillStyle, pen.strokeStyle] = place ? ["#fff", COLOURS.panel] : [COLOURS.panel, "#fff"];
    pen.lineWidth = 1.5;
    pen.fill();
    pen.stroke();
  }
}

function paintRows() {
  const { pen, width, height } = blank("rows");
  const scrolled = timeline.scrollTop;
  const first = Math.floor(scrolled / ROW_HEIGHT);
  app.points.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 1).forEach((point, at) => {
    const top = (first + at) * ROW_HEIGHT - scrolled;
    pen.fillStyle = COLOURS.raised;
    if (point.name === app.selected) pen.fillRect(0, top, width, ROW_HEIGHT);
    drawStandings(pen, point.name, top + ROW_HEIGHT / 2);
    drawMarks(pen, point, top + ROW_HEIGHT / 2);
  });
  drawPlayhead(pen, height);
  if (!app.points.length) {
    pen.fillStyle = COLOURS.quiet;
    const text = "Each point gets a row here, which shows where its track can be trusted.";
    pen.fillText(text, (width - pen.measureText(text).width) / 2, height / 2);
  }
}

export function paintTimeline() {
  write("count", app.points.length ? counted(app.points.length, "point") : "No points yet");
  listNames();
  paintRuler();
  paintRows();
}

/** Select the row that was pressed, and give the frame there. @param {PointerEvent} event */
function pressRow(event) {
  const point = app.points[Math.floor((event.offsetY + timeline.scrollTop) / ROW_HEIGHT)];
  if (point) select(point.name);
  /** @param {number} frame */
  const off = (frame) => Math.abs(xOf(frame) - event.offsetX);
  const near = [...(point?.marks.keys() ?? [])].filter((frame) => off(frame) < SNAP);
  return near.sort((one, other) => off(one) - off(other)).at(0) ?? frameAt(event);
}

/** @param {() => void} rename */
export function watchTimeline(rename) {
  makeScrubbable("ruler", false);
  makeScrubbable("rows", true, pressRow);
  timeline.addEventListener("scroll", paintRows);
  names.addEventListener("dblclick", rename);
  names.addEventListener("click", ({ target }) => {
    const row = target instanceof Element && target.closest("button");
    if (row) select(row.value);
  });
  element("splitter").addEventListener("pointerdown", (start) => {
    const before = timeline.clientHeight;
    drag(start, (event) => {
      const height = clamp(before + start.clientY - event.clientY, ROW_HEIGHT, innerHeight / 2);
      timeline.style.setProperty("--timeline", `${Math.round(height)}px`);
    });
  });
}
