/** Where each point is, on the frames round the one in view. */

import { get, unpack } from "./api.js";
import { app, keptFresh, selectedPoint, shownFrame } from "./store.js";

/** As in payloads.py. */
export const [SURE, PENDING, HIDDEN, DOUBTFUL] = [0, 1, 2, 3];
/** Frames are fetched in a window that moves by `STRIDE`, and reaches as far again either way. */
const STRIDE = 32;

/** @typedef {import("./store.js").Place & {standing: number, marked: boolean}} Sighting */

/** @type {(import("./api.js").Table<Float32Array> & {first: number}) | null} */
let known = null;

function windowStart() {
  return Math.max((Math.floor(app.frame / STRIDE) - 1) * STRIDE, app.server.first);
}

export const fetchTracks = keptFresh(
  () => [windowStart(), app.server.tracksVersion],
  async () => {
    const first = windowStart();
    known = { first, ...unpack(await get("tracks", { first, count: 3 * STRIDE }), Float32Array) };
  },
  0,
);

/** @param {string} name @param {number} frame @returns {Sighting | null} */
function tracked(name, frame) {
  const row = known?.rows.get(name);
  if (!known || row === undefined) return null;
  const column = frame - known.first;
  if (column < 0 || column >= known.columns) return null;
  const at = 3 * (row * known.columns + column);
  const [x, y, standing] = known.values.subarray(at, at + 3);
  return standing === PENDING ? null : { x, y, standing, marked: false };
}

/**
 * The user's own word if there is one, or else the tracker's. Null until it has got there.
 * @param {import("./store.js").Point} point
 * @param {number} frame
 * @returns {Sighting | null}
 */
export function sighting(point, frame) {
  const held = app.held?.name === point.name && app.held.frame === frame ? app.held : null;
  const mark = held ?? point.marks.get(frame);
  if (mark) return { x: mark.x, y: mark.y, standing: SURE, marked: true };
  const found = tracked(point.name, frame);
  return found && mark === null ? { ...found, standing: HIDDEN, marked: true } : found;
}

/** @param {number} frame */
export function selectedSighting(frame = shownFrame()) {
  const point = selectedPoint();
  return point ? sighting(point, frame) : null;
}
