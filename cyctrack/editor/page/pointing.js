/** The pointer on the picture: click to add or place, drag to correct or pan, scroll to zoom. */

import { element } from "./dom.js";
import { addPoint, answered, placeMark } from "./marking.js";
import { goTo } from "./player.js";
import { askLength } from "./scale.js";
import { placedPoints } from "./scene.js";
import { app, shownFrame, update } from "./store.js";
import { inside, panBy, placeOf, toScreen, zoomBy } from "./view.js";

/** @typedef {import("./store.js").Place} Place */

/** Screen pixels: how near a point must be to be grabbed, and how far a click may slip. */
const [GRAB, SLIP] = [11, 6];
/** With Shift held, a dragged point moves this share of the pointer's way. */
const FINE = 0.15;
const ZOOM_PER_PIXEL = 0.002;
const overlay = element("overlay");

/**
 * @typedef {object} Gesture
 * @property {PointerEvent} start
 * @property {PointerEvent} last
 * @property {boolean} moved
 * @property {(Place & {name: string}) | null} grabbed
 */

/** @type {Gesture | null} */
let gesture = null;

/** @param {Place} one @param {Place} other */
function apart(one, other) {
  return Math.hypot(one.x - other.x, one.y - other.y);
}

/** @param {Place} place */
function isInside(place) {
  return apart(place, inside(place)) === 0;
}

/** Whether a click puts the selected point where it lands. @param {PointerEvent} event */
function isPlacing(event) {
  return app.selected !== null && (event.shiftKey || ["move", "check"].includes(app.mode));
}

/** The point that a press would grab. @param {PointerEvent} event */
function pointAt(event) {
  if (app.mode === "scale" || event.altKey) return undefined;
  const pointer = toScreen(placeOf(event));
  return placedPoints()
    .filter(({ point }) => !isPlacing(event) || point.name === app.selected)
    .filter(({ at }) => apart(at, pointer) < GRAB)
    .sort((one, other) => apart(one.at, pointer) - apart(other.at, pointer))
    .at(0);
}

/** @param {PointerEvent} event */
function press(event) {
  if (gesture || event.button > 1 || app.offline || !app.picture?.bitmap) return;
  if (document.querySelector(":popover-open")) return; // this click only closes it
  const primary = event.button === 0;
  if (primary && (app.playing || app.frame !== shownFrame())) goTo(shownFrame());
  const found = primary ? pointAt(event) : undefined;
  const grabbed = found ? { name: found.point.name, ...inside(found.seen) } : null;
  gesture = { start: event, last: event, moved: !primary, grabbed };
  overlay.setPointerCapture(event.pointerId);
  if (found) update({ selected: found.point.name });
  const place = inside(placeOf(event));
  if (primary && app.mode === "scale" && !app.line) update({ line: [place, place] });
}

/** @param {PointerEvent} event */
function move(event) {
  const place = placeOf(event);
  if (app.line && app.mode === "scale") app.line = [app.line[0], inside(place)];
  if (
    gesture &&
    (gesture.moved || apart(event, gesture.start) > SLIP / (gesture.grabbed ? 3 : 1))
  ) {
    const [before, grabbed] = [placeOf(gesture.last), gesture.grabbed];
    const [x, y] = [place.x - before.x, place.y - before.y];
    Object.assign(gesture, { moved: true, last: event });
    if (grabbed) {
      const gain = event.shiftKey ? FINE : 1;
      Object.assign(grabbed, { x: grabbed.x + gain * x, y: grabbed.y + gain * y });
      app.held = { name: grabbed.name, frame: shownFrame(), ...inside(grabbed) };
    } else if (app.mode !== "scale" || gesture.start.button) panBy(-x, -y);
  }
  const hovered = gesture ? null : (pointAt(event)?.point.name ?? null);
  const panning = gesture?.moved && !gesture.grabbed && app.mode !== "scale";
  overlay.style.cursor = panning ? "grabbing" : hovered ? "move" : "crosshair";
  update({ hovered, pointer: isInside(place) && !panning ? place : null });
}

/** @param {PointerEvent} event */
function release(event) {
  if (!gesture) return;
  const { grabbed, moved, start } = gesture;
  const place = placeOf(event);
  gesture = null;
  if (app.mode === "scale") {
    const ends = start.button ? undefined : app.line?.map((end) => toScreen(end));
    if (ends && apart(ends[0], ends[1]) > GRAB) askLength();
  } else if (moved ? grabbed : isPlacing(event) && isInside(place)) {
    const name = /** @type {string} */ (grabbed?.name ?? app.selected);
    placeMark(name, shownFrame(), moved && grabbed ? grabbed : place);
    answered(name);
  } else if (!moved && !grabbed) {
    if (isInside(place)) addPoint(shownFrame(), place);
    else update({ selected: null, mode: "add" });
  }
}

/** Give up a drag that is under way. */
export function abandon() {
  if (gesture) update({ held: null });
  gesture = null;
}

export function watchPointer() {
  overlay.addEventListener("pointerdown", press);
  overlay.addEventListener("pointermove", move);
  overlay.addEventListener("pointerup", release);
  overlay.addEventListener("pointercancel", abandon);
  overlay.addEventListener("pointerleave", () => update({ pointer: null, hovered: null }));
  overlay.addEventListener("wheel", (event) => {
    event.preventDefault();
    // A pinch on a trackpad arrives as small turns of the wheel, with Ctrl.
    const pinching = event.ctrlKey && Math.abs(event.deltaY) < 50;
    zoomBy(Math.exp(-event.deltaY * ZOOM_PER_PIXEL * (pinching ? 5 : 1)), placeOf(event));
  });
}
