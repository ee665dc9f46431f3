/** Fetching frames from cyctrack's reader: quick JPEGs on the move, and exact pixels at rest. */

import { post, Refusal, request } from "./api.js";
import { clamp } from "./dom.js";
import { app, update } from "./store.js";
import { view } from "./view.js";

/** @typedef {import("./store.js").Picture} Picture */

const CACHE_PIXELS = 48e6;
const MAX_CACHED = 200;
const MIN_CACHED = 4;
const AHEAD = 8;
const REST_MS = 200;
/** A JPEG may be shown this much enlarged before a larger one is asked for. */
const ENLARGEMENT = 1.35;

/** @type {Map<number, Picture>} The least recently used first. */
const cache = new Map();
/** @type {Set<number>} Frames that the server is making, or the browser is decoding. */
const loading = new Set();
/** Requests that the server has yet to answer, and whether the user is waiting for one of them. */
let [unanswered, awaited] = [0, false];
let [stride, restTimer] = [1, 0];

/**
 * @param {number} frame
 * @param {import("./api.js").Query} form
 * @param {() => void} answered Called once the server is free for the next frame, or has failed.
 * @returns {Promise<Picture>}
 */
export async function fetchPicture(frame, form, answered = () => {}) {
  try {
    const response = await request("picture", { frame, ...form }).finally(answered);
    const time = response.headers.get("X-Time");
    const bitmap = await createImageBitmap(await response.blob());
    return { frame, time: time === null ? null : Number(time), bitmap, exact: form.kind === "png" };
  } catch (error) {
    if (!(error instanceof Refusal) || error.status === 403) throw error;
    return { frame, time: null, bitmap: null, exact: true, problem: error.message };
  }
}

function shrink() {
  const wanted = ENLARGEMENT / (view.zoom * (app.playing ? 1 : devicePixelRatio));
  return clamp(Math.floor(wanted), 1, 16);
}

function capacity() {
  const [width, height] = app.server.size;
  return clamp(
    Math.floor((CACHE_PIXELS * shrink() ** 2) / (width * height)),
    MIN_CACHED,
    MAX_CACHED,
  );
}

/** @param {Picture} picture */
function show(picture) {
  const before = app.picture;
  update({ picture });
  if (before && before !== picture && cache.get(before.frame) !== before) before.bitmap?.close();
}

/** @param {number} frame */
function forget(frame) {
  const picture = cache.get(frame);
  cache.delete(frame);
  if (picture !== app.picture) picture?.bitmap?.close();
}

/** @param {number} frame */
export function cached(frame) {
  const picture = cache.get(frame);
  const least = Math.floor(app.server.size[0] / shrink());
  return picture?.bitmap && picture.bitmap.width < least ? undefined : picture;
}

/** @param {number} frame @param {boolean} asked Whether the user is waiting for it. */
async function load(frame, asked) {
  const answered = () => {
    unanswered--;
    awaited &&= !asked;
    if (app.playing) advance();
  };
  loading.add(frame);
  unanswered++;
  awaited ||= asked;
  const picture = await fetchPicture(frame, { shrink: shrink() }, answered).catch(() => null);
  loading.delete(frame);
  if (!picture) return;
  forget(frame);
  cache.set(frame, picture);
  for (const old of [...cache.keys()].slice(0, -capacity())) forget(old);
  // While scrubbing, a frame that was passed is still nearer the truth than the one before it.
  if (asked && !cached(app.frame)) show(picture);
  advance();
}

/** Show the frame asked for, or fetch it; then those after it. */
export function advance() {
  if (app.offline) return;
  const picture = cached(app.frame);
  if (picture) {
    if (app.picture?.frame !== app.frame) {
      cache.delete(app.frame);
      cache.set(app.frame, picture);
      show(picture);
    }
    restTimer ||= setTimeout(rest, REST_MS);
  } else if (!loading.has(app.frame) && !awaited) load(app.frame, true);
  // One at a time and in order, since that is how a decoder goes fastest.
  const next = Array.from({ length: Math.min(AHEAD, capacity() >> 1) })
    .map((_, at) => app.frame + (at + 1) * stride)
    .filter((frame) => frame >= app.server.first && frame < app.server.stop)
    .find((frame) => !cached(frame) && !loading.has(frame));
  if (next !== undefined && !unanswered) load(next, false);
}

/** Tell the tracker where the user has stopped, and replace the JPEG. */
async function rest() {
  const frame = app.frame;
  if (app.playing || app.picture?.frame !== frame || app.picture.exact) return;
  post("focus", { frame }).catch(() => {});
  const picture = await fetchPicture(frame, { kind: "png" }).catch(() => null);
  if (picture && app.frame === frame) show(picture);
  else picture?.bitmap?.close();
}

/** Go to a frame. @param {number} frame @param {number} step How the next move is expected to go. */
export function want(frame, step) {
  clearTimeout(restTimer);
  [restTimer, stride] = [0, step];
  update({ frame: clamp(frame, app.server.first, app.server.stop - 1) });
  advance();
}
