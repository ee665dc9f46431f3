/** Zoom and pan: between the video's pixels and the stage's. */

import { clamp, element } from "./dom.js";
import { app, changed } from "./store.js";

/** @typedef {import("./store.js").Place} Place */

const MAX_ZOOM = 48;
/** Screen pixels from the stage's edge, within which a point does not count as in view. */
const MARGIN = 40;
const stage = element("stage");

/** The place (`x`, `y`) is in the middle of a stage of `width` by `height`. */
export const view = { zoom: 1, x: 0, y: 0, width: 1, height: 1, fitted: true };

function fitting() {
  const { size, aspect } = app.server;
  return Math.min(view.width / (size[0] * aspect), view.height / size[1]);
}

/** Take up the stage's size, and keep the picture on it. */
export function settle() {
  const [width, height] = app.server.size;
  Object.assign(view, { width: stage.clientWidth, height: stage.clientHeight });
  if (view.fitted) Object.assign(view, { zoom: fitting(), x: width / 2, y: height / 2 });
  Object.assign(view, inside(view));
}

/** The nearest place in the picture. @param {Place} place */
export function inside({ x, y }) {
  return { x: clamp(x, 0, app.server.size[0]), y: clamp(y, 0, app.server.size[1]) };
}

/** @param {Place} place @param {typeof view} through */
export function toScreen({ x, y }, through = view) {
  return {
    x: (x - through.x) * through.zoom * app.server.aspect + through.width / 2,
    y: (y - through.y) * through.zoom + through.height / 2,
  };
}

/** @param {MouseEvent} event */
export function placeOf(event) {
  const box = stage.getBoundingClientRect();
  return {
    x: (event.clientX - box.left - view.width / 2) / (view.zoom * app.server.aspect) + view.x,
    y: (event.clientY - box.top - view.height / 2) / view.zoom + view.y,
  };
}

export function fit() {
  view.fitted = true;
  changed();
}

/** @param {number} factor @param {Place} fixed The place that stays where it is on the screen. */
export function zoomBy(factor, fixed = view) {
  const zoom = Math.min(view.zoom * factor, Math.max(MAX_ZOOM, fitting()));
  if (zoom <= fitting()) return fit();
  const kept = view.zoom / zoom;
  const [x, y] = [fixed.x + (view.x - fixed.x) * kept, fixed.y + (view.y - fixed.y) * kept];
  Object.assign(view, { zoom, x, y, fitted: false });
  changed();
}

/** @param {number} x @param {number} y Both in the video's pixels. */
export function panBy(x, y) {
  if (!view.fitted) Object.assign(view, inside({ x: view.x + x, y: view.y + y }));
  changed();
}

/** Pan to a place, unless it is in view. @param {Place} place */
export function reveal(place) {
  const { x, y } = toScreen(place);
  if (Math.min(x, y, view.width - x, view.height - y) < MARGIN) {
    panBy(place.x - view.x, place.y - view.y);
  }
}
