/** The magnifier and, while a point is asked for, a reminder of how it was marked. */

import { blank, element, find, write } from "./dom.js";
import { drawMarker, outline } from "./markers.js";
import { fetchPicture } from "./pictures.js";
import { paintPicture } from "./scene.js";
import { app, keptFresh, selectedPoint } from "./store.js";
import { SURE, selectedSighting } from "./tracks.js";
import { inside, toScreen, view } from "./view.js";

/** @typedef {import("./store.js").Place} Place */

/** The magnifier's least zoom, and how much closer than the stage it looks at least. */
const [ZOOM, GAIN] = [4, 2.5];
/** Screen pixels: a close-up's side, and how near to one a place may come before it moves away. */
const [SIDE, CLEARANCE] = [168, 40];
const magnify = find("magnify", HTMLInputElement);

/** @type {import("./store.js").Picture | null} */
let reminder = null;

/** The selected point's nearest mark on another frame, if the user is asked where it is. */
function nearestMark() {
  const asked = ["move", "check"].includes(app.mode) ? selectedPoint() : undefined;
  return [...(asked?.marks ?? [])]
    .flatMap(([frame, place]) => (place && frame !== app.frame ? [{ frame, ...place }] : []))
    .sort((one, other) => Math.abs(one.frame - app.frame) - Math.abs(other.frame - app.frame))
    .at(0);
}

export const fetchReminder = keptFresh(
  () => (nearestMark() && app.picture?.frame === app.frame ? [nearestMark()?.frame] : null),
  async () => {
    const picture = await fetchPicture(nearestMark()?.frame ?? app.frame, {});
    reminder?.bitmap?.close();
    reminder = picture;
  },
  0,
);

/** @param {Place} place @param {number} zoom */
function centredOn({ x, y }, zoom) {
  return { ...view, x, y, zoom, width: SIDE, height: SIDE };
}

function paintReminder() {
  const mark = nearestMark();
  element("reminder").hidden = !mark || mark.frame !== reminder?.frame;
  if (!mark || element("reminder").hidden) return;
  const through = centredOn(mark, view.zoom);
  paintPicture("reminder-picture", reminder, through);
  const seen = { ...mark, standing: SURE, marked: true };
  drawMarker(blank("reminder-overlay").pen, toScreen(mark, through), seen, 7);
  write("reminder-caption", `Your mark on frame ${mark.frame}`);
}

/** @param {Place} place */
function paintLoupe(place) {
  const [through, seen] = [centredOn(place, Math.max(ZOOM, GAIN * view.zoom)), selectedSighting()];
  paintPicture("loupe-picture", app.picture, through);
  const { pen } = blank("loupe-overlay");
  if (seen) drawMarker(pen, toScreen(seen, through), seen, 12);
  pen.translate(SIDE / 2, SIDE / 2);
  pen.beginPath();
  for (let arm = 0; arm < 4; arm++) {
    pen.rotate(Math.PI / 2);
    pen.moveTo(app.pointer && !app.held ? 4 : 20, 0);
    pen.lineTo(32, 0);
  }
  outline(pen, "#fff", 1);
  write("loupe-caption", `x ${place.x.toFixed(1)}\u2003y ${place.y.toFixed(1)}`);
}

/** The magnifier looks at what is dragged, or else at the pointer, or else at the selected point. */
export function paintCloseUps() {
  const [seen, both] = [selectedSighting(), element("close-ups")];
  const place = app.held ?? app.pointer ?? (seen && inside(seen));
  element("loupe").hidden = !(place && magnify.checked);
  paintReminder();
  if (!place) return;
  if (magnify.checked) paintLoupe(place);
  const { x } = toScreen(place);
  if (Math.min(x, view.width - x) < both.offsetWidth + CLEARANCE) {
    both.classList.toggle("left", x > view.width / 2);
  }
}
