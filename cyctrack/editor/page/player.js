/** Playing and stepping. */

import { clamp, find } from "./dom.js";
import { cached, want } from "./pictures.js";
import { app, update } from "./store.js";

/** Milliseconds for a frame: a high-speed video is slowed, and a time-lapse is hurried. */
const SHORTEST_MS = 1000 / 30;
const LONGEST_MS = 500;
const UNTIMED_MS = 40;
/** Lateness up to this is made up. Beyond it, playback slows rather than skips frames. */
const CATCH_UP_MS = 100;
const speed = find("speed", HTMLSelectElement);
let ticking = 0;

/** @param {number} frame @param {number} step */
export function goTo(frame, step = 1) {
  cancelAnimationFrame(ticking);
  update({ playing: false });
  if (frame !== app.frame) app.pointer = null;
  want(frame, step);
}

/** @param {number} frames */
export function stepBy(frames) {
  goTo(app.frame + frames, frames);
}

/** @param {number} shownAt When the frame in view was due. @param {number} now */
function tick(shownAt, now) {
  const rate = Number(speed.value);
  const stride = Math.max(Math.round(rate), 1);
  const frame = Math.min(app.frame + stride, app.server.stop - 1);
  if (frame === app.frame || app.offline) return goTo(frame, -1);
  const [before, next] = [app.picture?.time ?? null, cached(frame)];
  let due = shownAt;
  if (next && app.picture?.frame === app.frame) {
    if (next.problem) return goTo(frame);
    const own =
      before === null || next.time === null ? UNTIMED_MS : (1000 * (next.time - before)) / stride;
    const wait = (clamp(own, SHORTEST_MS, LONGEST_MS) * stride) / rate;
    if (now >= shownAt + wait - 1) {
      due = Math.max(shownAt + wait, now - CATCH_UP_MS);
      want(frame, stride);
    }
  } else want(app.frame, stride);
  ticking = requestAnimationFrame((later) => tick(due, later));
}

export function togglePlay() {
  if (app.playing) return goTo(app.frame);
  update({ playing: true, mode: "add", line: null });
  want(app.frame < app.server.stop - 1 ? app.frame : app.server.first, 1);
  ticking = requestAnimationFrame((now) => tick(now, now));
}

speed.addEventListener("change", () => speed.blur());
