/** Changing marks, and going through the frames that are worth checking. */

import { get } from "./api.js";
import { goTo } from "./player.js";
import { app, say, selectedPoint, update } from "./store.js";
import { edit } from "./sync.js";
import { selectedSighting } from "./tracks.js";
import { inside, reveal } from "./view.js";

/** @typedef {import("./store.js").Place} Place */

const MAX_ADVICE = 30;
/** Of the points that are doubtful on one frame, the user is asked about this many. */
const MAX_ASKED = 8;
/** Frames that were offered since the marks last changed. */
let offered = { version: -1, frames: new Set() };
let toReveal = false;

/** Select a point, and bring it into view once its place is known. @param {string | null} name */
export function select(name) {
  toReveal = true;
  update({ selected: name });
}

export function revealSelected() {
  const seen = toReveal && selectedSighting(app.frame);
  if (seen) reveal(inside(seen));
  if (seen || !app.selected) toReveal = false;
}

/** The point that was asked about has been dealt with. @param {string} name */
export function answered(name) {
  app.toCheck = app.toCheck.filter((other) => other !== name);
  if (app.mode === "check" && name !== app.selected) return;
  const next = app.mode === "check" ? app.toCheck.shift() : undefined;
  if (next) select(next);
  else update({ mode: "add" });
}

/** @param {import("./store.js").Point[]} points @param {string} name */
function has(points, name) {
  return points.some((point) => point.name === name);
}

/** @param {number} frame @param {Place} place */
export function addPoint(frame, place) {
  let number = app.points.length + 1;
  while (has(app.points, `point ${number}`)) number++;
  const name = `point ${number}`;
  const added = { name, marks: new Map([[frame, place]]) };
  edit({ do: "add", name, frame, ...place }, (points) =>
    has(points, name) ? points : [...points, added],
  );
  update({ selected: name });
}

/** @param {string} name @param {number} frame @param {Place} place */
export async function placeMark(name, frame, place) {
  const held = { name, frame, ...inside(place) };
  update({ held });
  await edit({ do: "place", ...held });
  if (app.held === held) update({ held: null });
}

/** Mark the selected point this far from where it is. @param {number} x @param {number} y */
export function nudge(x, y) {
  const seen = selectedSighting(app.frame);
  if (seen && app.selected) placeMark(app.selected, app.frame, { x: seen.x + x, y: seen.y + y });
}

export function keep() {
  nudge(0, 0);
  if (app.selected) answered(app.selected);
}

export function toggleHidden() {
  const point = selectedPoint();
  if (!point) return;
  const hidden = point.marks.get(app.frame) === null;
  edit({ do: hidden ? "unmark" : "hide", name: point.name, frame: app.frame });
  answered(point.name);
}

/** @param {string} name @param {string} typed */
export async function rename(name, typed) {
  const to = typed.normalize("NFC").trim();
  if (app.selected === name && !has(app.points, to)) app.selected = to;
  const altered = await edit({ do: "rename", name, to }, (points) =>
    has(points, to)
      ? points
      : points.map((old) => (old.name === name ? { ...old, name: to } : old)),
  );
  if (!altered && !app.selected && has(app.points, name)) select(name);
}

/** Undo or redo, and show what that changed. @param {"undo" | "redo"} way */
export async function revert(way) {
  const altered = await edit({ do: way });
  if (typeof altered?.frame === "number") goTo(altered.frame);
  if (altered?.name) select(altered.name);
}

/** Go to the selected point's next mark. @param {1 | -1} way */
export function goToMark(way) {
  const frames = [...(selectedPoint()?.marks.keys() ?? [])];
  const next =
    way > 0 ? frames.find((at) => at > app.frame) : frames.findLast((at) => at < app.frame);
  if (next !== undefined) goTo(next, way);
}

/** Go to the best frame to check that has not been offered yet. */
export async function checkNext() {
  if (offered.version !== app.server.version)
    offered = { version: app.server.version, frames: new Set() };
  const count = Math.min(offered.frames.size + 1, MAX_ADVICE);
  /** @type {{frame: number, points: string[]}[] | null} */
  const advice = await get("advice", { count }).catch(() => null);
  if (!advice) return;
  let next = advice.find(({ frame }) => !offered.frames.has(frame));
  if (!next) {
    offered.frames.clear();
    next = advice.at(0);
  }
  if (!next) {
    const done = app.server.stage === "done";
    return say(done ? "No frame needs checking." : "Nothing to check so far. Tracking goes on.");
  }
  offered.frames.add(next.frame);
  goTo(next.frame);
  select(next.points[0]);
  update({ mode: "check", toCheck: next.points.slice(1, MAX_ASKED), line: null, pointer: null });
}
