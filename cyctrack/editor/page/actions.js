/** Everything that a key or a button does. The help and the tooltips are made from this table. */

import { clamp, element, find, make } from "./dom.js";
import { openExport } from "./exports.js";
import { checkNext, goToMark, keep, nudge, revert, select, toggleHidden } from "./marking.js";
import { goTo, stepBy, togglePlay } from "./player.js";
import { abandon } from "./pointing.js";
import { removeScale, toggleScaling } from "./scale.js";
import { app, selectedPoint, update } from "./store.js";
import { edit, setLearning } from "./sync.js";
import { selectedSighting } from "./tracks.js";
import { fit, inside, zoomBy } from "./view.js";

/**
 * @typedef {object} Action
 * @property {string} [does]
 * @property {string[]} [keys] As `keyOf` spells them.
 * @property {() => unknown} run
 * @property {() => unknown} [when] Whether it can be done now.
 */

const NUDGE_PIXELS = 0.5;
const ZOOM_STEP = 1.5;
const MAC = navigator.platform.startsWith("Mac");
const anyPoints = () => app.points.length;
const selected = () => app.selected;

function selectedPlace() {
  const seen = selectedSighting(app.frame);
  return seen ? inside(seen) : undefined;
}

/** @param {1 | -1} way */
function selectNext(way) {
  const at = app.points.findIndex((point) => point.name === app.selected);
  select(app.points[clamp(at + way, 0, app.points.length - 1)].name);
}

function cancel() {
  abandon();
  update(app.mode === "add" ? { selected: null } : { mode: "add", line: null });
}

/** @type {Record<string, Action>} */
export const ACTIONS = {
  play: { does: "Play or pause", keys: ["Space"], run: togglePlay },
  back: { does: "Previous frame", keys: ["←"], run: () => stepBy(-1) },
  forward: { does: "Next frame", keys: ["→"], run: () => stepBy(1) },
  farBack: { keys: ["Shift ←"], run: () => stepBy(-10) },
  farForward: { keys: ["Shift →"], run: () => stepBy(10) },
  start: { keys: ["Home"], run: () => goTo(app.server.first) },
  end: { keys: ["End"], run: () => goTo(app.server.stop - 1, -1) },
  lastMark: { keys: ["[", "PageUp"], run: () => goToMark(-1) },
  nextMark: { keys: ["]", "PageDown"], run: () => goToMark(1) },
  check: {
    does: "Go to the next frame worth checking",
    keys: ["N"],
    run: checkNext,
    when: anyPoints,
  },
  above: { keys: ["↑"], run: () => selectNext(-1), when: anyPoints },
  below: { keys: ["↓"], run: () => selectNext(1), when: anyPoints },
  rename: {
    does: "Name it",
    keys: ["Enter", "F2"],
    run: () => {
      // A new point's controls may not be painted yet, and a hidden field takes no focus.
      element("selection").hidden = false;
      find("name", HTMLInputElement).select();
    },
    when: selected,
  },
  move: {
    does: "Put it where you click next",
    keys: ["M"],
    run: () => update({ mode: app.mode === "move" ? "add" : "move", line: null }),
    when: selected,
  },
  keep: { does: "It is right: mark it where it is", keys: ["K"], run: keep, when: selectedPlace },
  hide: { does: "It is hidden on this frame", keys: ["H"], run: toggleHidden, when: selected },
  unmark: {
    does: "Remove its mark on this frame",
    keys: ["Delete", "Backspace"],
    run: () => edit({ do: "unmark", name: app.selected, frame: app.frame }),
    when: () => selectedPoint()?.marks.has(app.frame),
  },
  remove: {
    does: "Remove the whole point",
    keys: ["Shift Delete", "Shift Backspace"],
    run: () => edit({ do: "remove", name: app.selected }),
    when: selected,
  },
  left: { keys: ["Alt ←"], run: () => nudge(-NUDGE_PIXELS, 0) },
  right: { keys: ["Alt →"], run: () => nudge(NUDGE_PIXELS, 0) },
  up: { keys: ["Alt ↑"], run: () => nudge(0, -NUDGE_PIXELS) },
  down: { keys: ["Alt ↓"], run: () => nudge(0, NUDGE_PIXELS) },
  undo: {
    does: "Undo",
    keys: ["Ctrl Z"],
    run: () => revert("undo"),
    when: () => app.server.canUndo || app.saving,
  },
  redo: {
    does: "Redo",
    keys: ["Ctrl Shift Z", "Ctrl Y"],
    run: () => revert("redo"),
    when: () => app.server.canRedo || app.saving,
  },
  zoomIn: { does: "Zoom in", keys: ["+", "="], run: () => zoomBy(ZOOM_STEP, selectedPlace()) },
  zoomOut: { does: "Zoom out", keys: ["-"], run: () => zoomBy(1 / ZOOM_STEP, selectedPlace()) },
  fit: { does: "Show the whole picture", keys: ["0"], run: fit },
  scale: { does: "Draw a line of known length", keys: ["S"], run: toggleScaling },
  unscale: { run: removeScale },
  plot: {
    does: "Plot speed or position",
    keys: ["P"],
    run: () =>
      update({ plotting: !app.plotting, selected: app.selected ?? app.points.at(0)?.name ?? null }),
  },
  learn: {
    does: "Learn what your points look like from their marks, and find them in the whole video",
    run: () => setLearning(!app.server.learn),
    when: anyPoints,
  },
  saveModel: {
    does: "For cyctrack track --weights, on other videos",
    run: () => openExport("safetensors"),
  },
  export: { does: "Export", keys: ["E"], run: () => openExport(), when: anyPoints },
  help: {
    does: "List the keys",
    keys: ["?"],
    run: () => find("help", HTMLDialogElement).showModal(),
  },
  escape: { does: "Cancel, or select nothing", keys: ["Escape"], run: cancel },
};

/** An action's name, or the text and keys of a line that stands for several. */
const HELP = {
  "On the picture": [
    ["Add a point", "Click"],
    ["Add one right beside another", "Alt Click"],
    ["Correct a point; slowly with Shift", "Drag"],
    ["Put the selected point here", "Shift Click"],
    ["Zoom", "Scroll, or + −"],
    ["Pan, when zoomed in", "Drag the picture"],
    "fit",
  ],
  "Through the video": [
    "play",
    ["One frame; ten with Shift", "← →"],
    ["First or last frame", "Home End"],
    ["The point's previous or next mark", "[ ]"],
    "check",
    ["Zoom the timeline", "Scroll on the ruler"],
  ],
  "The selected point": [
    ["Select another", "↑ ↓"],
    ...["rename", "move", "keep", "hide"],
    ["Nudge it by half a pixel", "Alt Arrows"],
    ...["unmark", "remove"],
  ],
  "Everything else": ["undo", "redo", "scale", "plot", "export", "escape"],
};

/** @param {string} key */
function spelled(key) {
  return MAC ? key.replace("Ctrl", "⌘").replace("Alt", "⌥") : key;
}

/** @param {KeyboardEvent} event */
function keyOf(event) {
  /** @type {Record<string, string>} */
  const names = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
  const key = names[event.key] ?? event.key;
  const control = (event.ctrlKey && !event.altKey) || event.metaKey;
  // Keyboards differ in what they need held down for a sign.
  if (/^[^\p{L} ]$/u.test(event.key)) return control ? `Ctrl ${key}` : key;
  const held = [control && "Ctrl", event.altKey && "Alt", event.shiftKey && "Shift"];
  return [...held.filter(Boolean), key.length === 1 ? key.toUpperCase() : key].join(" ");
}

/** @param {Action} action */
function isPossible(action) {
  return !app.offline && Boolean(action.when?.() ?? true);
}

/** @param {KeyboardEvent} event */
function press(event) {
  const [key, focused] = [keyOf(event), document.activeElement];
  if (document.querySelector("dialog[open]") || focused?.matches("input, select")) return;
  if (focused?.matches("button") && ["Space", "Enter"].includes(key)) return;
  if (key === "Escape" && document.querySelector(":popover-open")) return;
  const action = Object.values(ACTIONS).find(({ keys }) => keys?.includes(key));
  if (!action) return;
  event.preventDefault();
  update({ pointer: null, hovered: null });
  if (isPossible(action)) action.run();
}

const buttons = [...document.querySelectorAll("button")].flatMap((button) => {
  const action = ACTIONS[button.dataset.action ?? ""];
  return action ? [{ button, action }] : [];
});

export function paintButtons() {
  for (const { button, action } of buttons) button.disabled = !isPossible(action);
}

export function watchActions() {
  addEventListener("keydown", press);
  for (const { button, action } of buttons) {
    button.addEventListener("click", () => action.run());
    const key = action.keys ? ` (${spelled(action.keys[0])})` : "";
    if (action.does) button.title = action.does + key;
  }
  // A button that kept the focus would take the space bar from playback.
  addEventListener("mousedown", (event) => {
    if (event.target instanceof Element && event.target.closest("button:not(dialog *)")) {
      event.preventDefault();
      if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
    }
  });
  for (const button of document.querySelectorAll("[data-close]")) {
    button.addEventListener("click", () => button.closest("dialog")?.close());
  }
  for (const [title, lines] of Object.entries(HELP)) {
    const rows = lines.map((line) => {
      const [does, key] = Array.isArray(line)
        ? line
        : [ACTIONS[line].does, ACTIONS[line].keys?.[0]];
      return make("p", does ?? "", make("kbd", spelled(key ?? "")));
    });
    element("keys").append(make("section", make("h3", title), ...rows));
  }
}
