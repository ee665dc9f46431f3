/** Drawing the stage: the picture, and the points on it. */

import { blank, element, find, write } from "./dom.js";
import { drawLabel, drawMarker, drawRule, drawTrail, givenScale } from "./markers.js";
import { app, changed, shownFrame } from "./store.js";
import { DOUBTFUL, HIDDEN, sighting } from "./tracks.js";
import { inside, toScreen, view } from "./view.js";

/** With more points in view than these, only the chosen ones get a trail, or a name. */
const [MAX_TRAILS, MAX_NAMED] = [8, 24];
/** Screen pixels for one of the video's, from which they are drawn as squares. */
const CRISP_ZOOM = 6;
const adjust = find("adjust", HTMLFormElement);
const [brightness, contrast] = ["brightness", "contrast"].map((id) => find(id, HTMLInputElement));
let painted = { picture: app.picture, view: "" };

/** @param {string} id @param {typeof app.picture} picture @param {typeof view} through */
export function paintPicture(id, picture, through) {
  const { pen } = blank(id);
  const [x, y] = app.server.size;
  const [corner, far] = [toScreen({ x: 0, y: 0 }, through), toScreen({ x, y }, through)];
  pen.imageSmoothingEnabled = through.zoom < CRISP_ZOOM;
  pen.imageSmoothingQuality = picture?.exact && through.zoom < 1 ? "high" : "low";
  const bitmap = picture?.bitmap;
  if (bitmap) pen.drawImage(bitmap, corner.x, corner.y, far.x - corner.x, far.y - corner.y);
}

/** The points that have a place on the frame shown. One that has left the picture is at its edge. */
export function placedPoints() {
  return app.points.flatMap((point) => {
    const seen = sighting(point, shownFrame());
    return seen ? [{ point, seen, at: toScreen(inside(seen)) }] : [];
  });
}

function paintOverlay() {
  const { pen, width, height } = blank("overlay");
  const placed = placedPoints().filter(
    ({ at }) => at.x >= -1 && at.y >= -1 && at.x <= width + 1 && at.y <= height + 1,
  );
  /** @param {string} name */
  const rank = (name) => 2 * Number(name === app.selected) + Number(name === app.hovered);
  placed.sort((one, other) => rank(other.point.name) - rank(one.point.name));
  const crowded = placed.length > MAX_NAMED;
  const taken = placed.map(({ at }) => new DOMRect(at.x - 5, at.y - 5, 10, 10));
  for (const { point, seen, at } of placed.toReversed()) {
    const chosen = rank(point.name) > 0;
    if (chosen || placed.length <= MAX_TRAILS) drawTrail(pen, point, shownFrame(), toScreen);
    pen.globalAlpha = chosen || seen.standing !== HIDDEN ? 1 : 0.6;
    drawMarker(pen, at, seen, chosen ? 9 : crowded ? 3 : 4);
    pen.globalAlpha = 1;
  }
  for (const { point, seen, at } of placed.filter(({ point }) => !crowded || rank(point.name))) {
    const unseen = seen.marked ? " (hidden)" : " (not seen)";
    const note = { [DOUBTFUL]: " ?", [HIDDEN]: unseen }[seen.standing] ?? "";
    drawLabel(pen, point.name + note, at, taken, rank(point.name) > 0);
  }
  const scale = givenScale();
  const ends = (app.line ?? scale?.ends)?.map((end) => toScreen(end));
  if (ends) drawRule(pen, ends);
  if (ends && scale && !app.line) {
    const middle = { x: (ends[0].x + ends[1].x) / 2, y: (ends[0].y + ends[1].y) / 2 };
    drawLabel(pen, scale.length, middle, taken, false);
  }
}

export function paintScene() {
  const filter = `brightness(${2 ** brightness.valueAsNumber}) contrast(${2 ** contrast.valueAsNumber})`;
  for (const id of ["picture", "loupe-picture", "reminder-picture"]) {
    element(id).style.filter = brightness.valueAsNumber || contrast.valueAsNumber ? filter : "";
  }
  const now = { picture: app.picture, view: JSON.stringify([view, devicePixelRatio]) };
  if (now.picture !== painted.picture || now.view !== painted.view)
    paintPicture("picture", app.picture, view);
  painted = now;
  if (app.picture) element("picture").dataset.frame = String(app.picture.frame);
  paintOverlay();
  write("zoom-level", view.fitted ? "Fit" : `${Math.round(100 * view.zoom)}%`);
}

adjust.addEventListener("input", changed);
adjust.addEventListener("reset", changed);
