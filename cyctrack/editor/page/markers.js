/** How points, their trails and the scale look on the picture. */

import { COLOURS } from "./dom.js";
import { app } from "./store.js";
import { DOUBTFUL, HIDDEN, sighting } from "./tracks.js";

/**
 * @typedef {import("./store.js").Place} Place
 * @typedef {CanvasRenderingContext2D} Pen
 */

const TRAIL_FRAMES = 15;
const MAX_LABEL = 28;
const SHADOW = "#000c";
/** Markers from this radius are open, so that what they are on can be seen. */
const OPEN_RADIUS = 6;

/** @param {number} standing */
export function colourOf(standing) {
  if (standing === HIDDEN) return "#c3c9d4";
  return standing === DOUBTFUL ? COLOURS.doubtful : COLOURS.sure;
}

/** A dark edge makes a line show on any footage. @param {Pen} pen @param {string} colour @param {number} width */
export function outline(pen, colour, width) {
  for (const [style, extra] of /** @type {const} */ ([
    [SHADOW, 2],
    [colour, 0],
  ])) {
    pen.strokeStyle = style;
    pen.lineWidth = width + extra;
    pen.stroke();
  }
}

/** @param {Pen} pen @param {Place} at @param {number} radius */
export function diamond(pen, { x, y }, radius) {
  pen.beginPath();
  pen.moveTo(x - radius, y);
  pen.lineTo(x, y - radius);
  pen.lineTo(x + radius, y);
  pen.lineTo(x, y + radius);
  pen.closePath();
}

/**
 * A diamond is a mark, a circle is sure, a square is doubtful, and a dotted circle is hidden.
 * @param {Pen} pen
 * @param {Place} at On the screen.
 * @param {import("./tracks.js").Sighting} seen
 * @param {number} radius
 */
export function drawMarker(pen, at, { standing, marked }, radius) {
  const colour = marked ? "#fff" : colourOf(standing);
  pen.beginPath();
  if (marked) diamond(pen, at, 1.3 * radius);
  else if (standing === DOUBTFUL)
    pen.rect(at.x - 0.9 * radius, at.y - 0.9 * radius, 1.8 * radius, 1.8 * radius);
  else pen.arc(at.x, at.y, radius, 0, 2 * Math.PI);
  if (radius < OPEN_RADIUS && standing !== HIDDEN) {
    outline(pen, colour, 0.5);
    pen.fillStyle = colour;
    return pen.fill();
  }
  if (standing === HIDDEN) outline(pen, SHADOW, 0.5);
  pen.setLineDash(standing === HIDDEN ? [2, 3] : []);
  outline(pen, colour, radius < OPEN_RADIUS ? 1.25 : 2);
  pen.setLineDash([]);
  if (standing !== HIDDEN) {
    pen.beginPath();
    pen.arc(at.x, at.y, 0.5, 0, 2 * Math.PI);
    outline(pen, colour, 1);
  }
}

/**
 * @param {Pen} pen
 * @param {import("./store.js").Point} point
 * @param {number} frame
 * @param {(place: Place) => Place} toScreen
 */
export function drawTrail(pen, point, frame, toScreen) {
  let later = sighting(point, frame);
  pen.lineWidth = 1.5;
  for (let age = 1; age <= TRAIL_FRAMES; age++) {
    const seen = sighting(point, frame - age);
    if (seen && later && seen.standing !== HIDDEN && later.standing !== HIDDEN) {
      const [from, to] = [toScreen(seen), toScreen(later)];
      pen.globalAlpha = 0.85 * (1 - age / (TRAIL_FRAMES + 1));
      pen.strokeStyle = colourOf(seen.standing);
      pen.beginPath();
      pen.moveTo(from.x, from.y);
      pen.lineTo(to.x, to.y);
      pen.stroke();
    }
    later = seen;
  }
  pen.globalAlpha = 1;
}

/**
 * Write beside a place, in the first corner that covers nothing in `taken`, which it joins.
 * @param {Pen} pen
 * @param {string} text
 * @param {Place} at
 * @param {DOMRect[]} taken
 * @param {boolean} strong Whether it stands out, and is written even if it finds no room.
 */
export function drawLabel(pen, text, at, taken, strong) {
  const short = text.length > MAX_LABEL ? `${text.slice(0, MAX_LABEL - 1)}…` : text;
  const [width, height, gap] = [pen.measureText(short).width + 10, 18, strong ? 10 : 6];
  const boxes = [at.y - gap - height, at.y + gap].flatMap((y) =>
    [at.x + gap, at.x - gap - width].map((x) => new DOMRect(x, y, width, height)),
  );
  const { clientWidth, clientHeight } = pen.canvas;
  const shown = boxes.filter(
    (box) => box.x >= 0 && box.y >= 0 && box.right <= clientWidth && box.bottom <= clientHeight,
  );
  const free = shown.find((box) =>
    taken.every((b) => b.right < box.x || box.right < b.x || b.bottom < box.y || box.bottom < b.y),
  );
  const box = free ?? (strong ? shown[0] : undefined);
  if (!box) return;
  taken.push(box);
  pen.fillStyle = strong ? "#fff" : "#101215b0";
  pen.beginPath();
  pen.roundRect(box.x, box.y, width, height, 4);
  pen.fill();
  pen.fillStyle = strong ? "#101215" : COLOURS.text;
  pen.fillText(short, box.x + 5, box.y + height / 2 + 0.5);
}

/** The scale's line, and its length as people write it. */
export function givenScale() {
  const parts = app.server.scale?.split(",");
  if (!parts) return null;
  const [x1, y1, x2, y2] = parts.map(Number);
  const ends = [
    { x: x1, y: y1 },
    { x: x2, y: y2 },
  ];
  return { ends, length: parts[4].replace(/(?<=\d)(?=\D+$)/, " ") };
}

/** A line with a bar across each end. @param {Pen} pen @param {Place[]} ends On the screen. */
export function drawRule(pen, ends) {
  const turn = Math.atan2(ends[1].y - ends[0].y, ends[1].x - ends[0].x);
  const [across, down] = [-6 * Math.sin(turn), 6 * Math.cos(turn)];
  pen.beginPath();
  for (const { x, y } of ends) pen.lineTo(x, y);
  for (const { x, y } of ends) {
    pen.moveTo(x - across, y - down);
    pen.lineTo(x + across, y + down);
  }
  outline(pen, "#fff", 1);
}
