/** Small helpers for elements, canvases and text. Nothing here ever parses HTML. */

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`#${id} is not a ${kind.name}`);
  return found;
}

/** @param {string} id */
export function element(id) {
  return find(id, HTMLElement);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(Node | string)[]} children
 */
export function make(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** Give an element its text, or hide it if there is none. @param {string} id @param {string | null} text */
export function write(id, text) {
  const target = element(id);
  target.hidden = text === null;
  if (target.textContent !== (text ?? "")) target.textContent = text;
}

/** A blank canvas at the screen's resolution, to draw on in CSS pixels. @param {string} id */
export function blank(id) {
  const canvas = find(id, HTMLCanvasElement);
  const { clientWidth: width, clientHeight: height } = canvas;
  const pixels = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) {
    [canvas.width, canvas.height] = pixels;
  }
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.font = `12px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width, height };
}

const style = getComputedStyle(document.documentElement);
/** @param {string} name */
const setting = (name) => style.getPropertyValue(`--${name}`);
export const ROW_HEIGHT = Number.parseFloat(setting("row"));
export const COLOURS = {
  panel: setting("panel"),
  raised: setting("raised"),
  line: setting("line"),
  text: setting("text"),
  quiet: setting("quiet"),
  sure: setting("sure"),
  doubtful: setting("doubtful"),
  unseen: setting("unseen"),
};

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Follow a pointer until it is let go. @param {PointerEvent} start @param {(event: PointerEvent) => void} move */
export function drag(start, move) {
  const target = /** @type {HTMLElement} */ (start.currentTarget);
  const listening = new AbortController();
  target.setPointerCapture(start.pointerId);
  target.addEventListener("pointermove", move, listening);
  target.addEventListener("lostpointercapture", () => listening.abort(), listening);
}
