/** Setting the scale: draw a line, then say how long it is. */

import { element, find } from "./dom.js";
import { goTo } from "./player.js";
import { app, update } from "./store.js";
import { edit } from "./sync.js";

const dialog = find("length", HTMLDialogElement);

export function toggleScaling() {
  goTo(app.frame);
  update({ mode: app.mode === "scale" ? "add" : "scale", line: null });
}

export function removeScale() {
  edit({ do: "scale", scale: null });
  update({ mode: "add", line: null });
}

export function askLength() {
  update({ mode: "add" });
  dialog.showModal();
  find("length-value", HTMLInputElement).select();
}

element("length-form").addEventListener("submit", () => {
  const ends = app.line?.flatMap(({ x, y }) => [x.toFixed(2), y.toFixed(2)]) ?? [];
  const length = find("length-value", HTMLInputElement).valueAsNumber;
  const unit = find("length-unit", HTMLSelectElement).value;
  edit({ do: "scale", scale: [...ends, length + unit].join(",") });
});
dialog.addEventListener("close", () => update({ line: null }));
