/** The selected point's speed or position, along the timeline. */

import { get, unpack } from "./api.js";
import { blank, COLOURS, element, find, write } from "./dom.js";
import { drawPlayhead, makeScrubbable, PADDING, span, xOf } from "./span.js";
import { app, changed, keptFresh } from "./store.js";

/** Screen pixels above the highest value and below the lowest. */
const MARGIN = 12;
const quantity = find("quantity", HTMLSelectElement);
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, useGrouping: false });

/** @type {(import("./api.js").Table<Float32Array> & {name: string, unit: string, per: string}) | null} */
let motion = null;

export const fetchMotion = keptFresh(
  () =>
    app.plotting && app.selected
      ? [app.selected, app.server.scale, app.server.tracksVersion]
      : null,
  async () => {
    const name = app.selected ?? "";
    const answer = await get("plot", { name });
    motion = { name, unit: answer.unit, per: answer.per, ...unpack(answer, Float32Array) };
  },
  3,
);

export function paintPlot() {
  element("plot-lane").hidden = !app.plotting;
  if (!app.plotting) return;
  const { pen, height } = blank("plot");
  const row = motion?.name === app.selected ? motion?.rows.get(quantity.value) : undefined;
  drawPlayhead(pen, height);
  for (const id of ["plot-top", "plot-bottom"]) element(id).hidden = true;
  if (!motion || row === undefined) return write("reading", app.selected ? "…" : "Select a point");
  const all = motion.values.subarray(row * motion.columns, (row + 1) * motion.columns);
  const shown = all.subarray(span.first - app.server.first).subarray(0, span.count);
  const unit = quantity.value === "speed" ? `${motion.unit}/${motion.per}` : motion.unit;
  const now = all[app.frame - app.server.first];
  write("reading", Number.isFinite(now) ? `${digits.format(now)} ${unit}` : "Not seen");

  let [low, high] = [quantity.value === "speed" ? 0 : Infinity, -Infinity];
  for (const value of shown) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  if (high < low) return;
  // Without a scale y runs down the picture, so a thing that rises would otherwise be seen to fall.
  const top = quantity.value === "y" && !app.server.scale ? low : high;
  /** @param {number} value */
  const yOf = (value) =>
    MARGIN + (Math.abs(value - top) / (high - low || 1)) * (height - 2 * MARGIN);
  pen.fillStyle = COLOURS.line;
  for (const value of [low, high]) pen.fillRect(PADDING, yOf(value), span.width, 1);
  pen.beginPath();
  shown.forEach((value, at) => {
    if (Number.isNaN(value)) return;
    pen[Number.isFinite(shown[at - 1]) ? "lineTo" : "moveTo"](xOf(span.first + at), yOf(value));
  });
  // A hairline is drawn far faster, which counts when there are many frames to a pixel.
  pen.lineWidth = span.count > span.width ? 1 / devicePixelRatio : 1.5;
  pen.strokeStyle = COLOURS.sure;
  pen.stroke();
  pen.fillStyle = COLOURS.text;
  pen.beginPath();
  pen.arc(xOf(app.frame), yOf(now), 3.5, 0, 2 * Math.PI);
  pen.fill();
  write("plot-top", digits.format(top));
  write("plot-bottom", digits.format(top === high ? low : high));
}

makeScrubbable("plot", false);
quantity.addEventListener("change", () => {
  quantity.blur();
  changed();
});
