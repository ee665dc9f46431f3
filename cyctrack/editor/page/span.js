/** The frames that the timeline and the plot show, and scrubbing and zooming through them. */

import { COLOURS, clamp, drag, element } from "./dom.js";
import { goTo } from "./player.js";
import { app, changed } from "./store.js";

const MIN_FRAMES = 20;
/** Screen pixels at either end, so that a mark on the first or last frame shows whole. */
export const PADDING = 8;

export const span = { first: 0, count: 1, whole: true, width: 1 };
let followed = -1;

/** Take up the video's length and the timeline's width, and keep the frame in view on it. */
export function settleSpan() {
  const { first, stop } = app.server;
  span.width = Math.max(element("ruler").clientWidth - 2 * PADDING, 1);
  if (span.whole) span.count = stop - first;
  if (app.frame !== followed && (app.frame < span.first || app.frame >= span.first + span.count)) {
    span.first = app.frame - Math.round(span.count / (app.playing ? 10 : 2));
  }
  span.first = Math.max(Math.min(span.first, stop - span.count), first);
  followed = app.frame;
}

/** The middle of a frame's column. @param {number} frame */
export function xOf(frame) {
  return PADDING + ((frame + 0.5 - span.first) / span.count) * span.width;
}

/** How far along the span a pointer is, from 0 to 1. @param {MouseEvent} event */
function shareOf(event) {
  const left = element("ruler").getBoundingClientRect().left + PADDING;
  return clamp((event.clientX - left) / span.width, 0, 1);
}

/** @param {MouseEvent} event */
export function frameAt(event) {
  return span.first + Math.min(Math.floor(shareOf(event) * span.count), span.count - 1);
}

/** @param {CanvasRenderingContext2D} pen @param {number} height */
export function drawPlayhead(pen, height) {
  pen.fillStyle = COLOURS.text;
  pen.fillRect(Math.round(xOf(app.frame)) - 0.5, 0, 1, height);
}

/** @param {WheelEvent} event */
function zoom(event) {
  const [share, all] = [shareOf(event), app.server.stop - app.server.first];
  const fixed = span.first + share * span.count;
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    span.first += Math.round((event.deltaX / span.width) * span.count);
  } else {
    const round = event.deltaY > 0 ? Math.ceil : Math.floor;
    span.count = clamp(round(span.count * Math.exp(event.deltaY / 400)), MIN_FRAMES, all);
    Object.assign(span, {
      first: Math.round(fixed - share * span.count),
      whole: span.count === all,
    });
  }
  event.preventDefault();
  changed();
}

/**
 * @param {string} id A canvas along the span.
 * @param {boolean} scrolls Whether the wheel scrolls it, and so zooms only with Ctrl.
 * @param {(event: PointerEvent) => number} pressed The frame that a press goes to.
 */
export function makeScrubbable(id, scrolls, pressed = frameAt) {
  element(id).addEventListener("pointerdown", (start) => {
    if (start.button) return;
    goTo(pressed(start));
    drag(start, (event) => {
      const frame = frameAt(event);
      if (event.clientX !== start.clientX) goTo(frame, Math.sign(frame - app.frame) || 1);
    });
  });
  element(id).addEventListener("wheel", (event) => {
    if (!scrolls || event.ctrlKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) zoom(event);
  });
}
