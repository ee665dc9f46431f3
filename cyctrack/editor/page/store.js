/** All that the page knows. Change it, call `changed`, and everything is drawn from it again. */

/**
 * @typedef {{x: number, y: number}} Place
 * @typedef {{name: string, marks: Map<number, Place | null>}} Point A null mark says "hidden".
 *
 * @typedef {object} ServerState
 * @property {string} video
 * @property {string} stem
 * @property {[number, number]} size
 * @property {number} aspect A pixel's width over its height.
 * @property {number} first
 * @property {number} stop One past the last frame.
 * @property {string} file
 * @property {string | null} fileProblem
 * @property {number} version
 * @property {{name: string, marks: number[][]}[] | null} points
 * @property {string | null} scale
 * @property {boolean} canUndo
 * @property {boolean} canRedo
 * @property {boolean} learn
 * @property {string | null} learnProblem
 * @property {"starting" | "tracking" | "learning" | "finding" | "done" | "failed"} stage
 * @property {number} fraction
 * @property {number | null} secondsLeft
 * @property {string | null} problem
 * @property {number} tracksVersion
 * @property {number | null} exported
 *
 * @typedef {object} Picture
 * @property {number} frame
 * @property {number | null} time Seconds.
 * @property {ImageBitmap | null} bitmap
 * @property {boolean} exact Whether it has the reader's own pixels, and is not a quick JPEG.
 * @property {string} [problem] Why there is no bitmap.
 */

export const app = {
  /** Set before anything is drawn. */
  server: /** @type {ServerState} */ ({ version: -1 }),
  points: /** @type {Point[]} */ ([]),
  selected: /** @type {string | null} */ (null),
  /** The frame asked for. Until it arrives, `picture` is another, and points are drawn for that. */
  frame: 0,
  picture: /** @type {Picture | null} */ (null),
  playing: false,
  /** What a click on the picture does. */
  mode: /** @type {"add" | "move" | "check" | "scale"} */ ("add"),
  /** The points still to be checked on this frame, after the selected one. */
  toCheck: /** @type {string[]} */ ([]),
  /** A mark that is being dragged, or is on its way to the server. */
  held: /** @type {(Place & {name: string, frame: number}) | null} */ (null),
  /** The ends of a scale that is being drawn. */
  line: /** @type {[Place, Place] | null} */ (null),
  /** Where the pointer is in the picture, unless the keyboard was used since it moved. */
  pointer: /** @type {Place | null} */ (null),
  hovered: /** @type {string | null} */ (null),
  plotting: false,
  saving: 0,
  offline: /** @type {string | null} */ (null),
  unsaved: /** @type {string | null} */ (null),
  toast: /** @type {string | null} */ (null),
};

const TOAST_MS = 5000;
/** @type {(() => void)[]} */
const painters = [];
let scheduled = false;
let toastTimer = 0;

/** @param {(() => void)[]} added */
export function onChange(...added) {
  painters.push(...added);
}

export function changed() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    for (const paint of painters) paint();
  });
}

/** @param {Partial<typeof app>} changes */
export function update(changes) {
  Object.assign(app, changes);
  changed();
}

/** Show a message for a moment. @param {string} message */
export function say(message) {
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => update({ toast: null }), TOAST_MS);
  update({ toast: message });
}

export function selectedPoint() {
  return app.points.find((point) => point.name === app.selected);
}

export function shownFrame() {
  return app.picture?.frame ?? app.frame;
}

/**
 * A painter that calls `load` whenever `key` has changed, one call at a time. After each it rests
 * for `rest` times as long as the call took, so that slow answers leave the server time for more.
 * @param {() => unknown[] | null} key
 * @param {() => Promise<void>} load
 * @param {number} rest
 */
export function keptFresh(key, load, rest) {
  let [loaded, busy] = ["", false];
  return async () => {
    const wanted = JSON.stringify(key());
    if (busy || app.offline || wanted === loaded || wanted === "null") return;
    const began = performance.now();
    busy = true;
    await load().catch(() => {}); // a lost connection is reported by the polling
    loaded = app.offline ? "" : wanted;
    changed();
    setTimeout(
      () => {
        busy = false;
        changed();
      },
      rest * (performance.now() - began),
    );
  };
}
