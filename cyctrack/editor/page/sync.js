/** Keeping in step with the server, which alone holds the marks. */

import { get, post, Refusal } from "./api.js";
import { app, changed, say, selectedPoint, update } from "./store.js";

/** Polling holds no connection open, so any number of tabs can share a browser's six. */
const QUIET_MS = 400;
/** For a moment after a change, the user is waiting for its tracks. */
const [EAGER_MS, EAGER_FOR_MS] = [60, 3000];
const SILENCE_MS = 4000;
/** @type {Promise<unknown>} */
let lastEdit = Promise.resolve();
let changedAt = 0;
let wake = () => {};

/** @typedef {(points: import("./store.js").Point[]) => import("./store.js").Point[]} Forecast */

/** The points as the server has them, and what the changes on their way will make of them. */
let confirmed = app.points;
/** @type {Set<Forecast>} */
const forecasts = new Set();

function showPoints() {
  update({ points: [...forecasts].reduce((points, forecast) => forecast(points), confirmed) });
  if (!selectedPoint()) update({ selected: null, mode: app.mode === "scale" ? "scale" : "add" });
}

/** @param {import("./store.js").ServerState} state */
function adopt(state) {
  if (state.version < app.server.version) return;
  if (state.points) {
    confirmed = state.points.map(({ name, marks }) => ({
      name,
      marks: new Map(marks.map(([frame, x, y]) => [frame, x === undefined ? null : { x, y }])),
    }));
    showPoints();
  }
  const before = app.server;
  if (state.learnProblem && state.learnProblem !== before.learnProblem) {
    say(`Cannot learn: ${state.learnProblem}`);
  }
  app.server = { ...state, points: null };
  if (app.offline || JSON.stringify(before) !== JSON.stringify(app.server))
    update({ offline: null });
}

export async function refresh() {
  try {
    const signal = AbortSignal.timeout(SILENCE_MS);
    adopt(await get("state", { known: app.server.version }, { signal }));
  } catch (error) {
    update({
      offline:
        error instanceof Refusal && error.status === 403
          ? "cyctrack was started again. Open the new address that it printed."
          : "The connection to cyctrack is lost, so nothing can be changed. Your marks are saved.",
    });
  }
}

export async function keepInStep() {
  for (;;) {
    const eager = app.server.stage === "tracking" && performance.now() - changedAt < EAGER_FOR_MS;
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(resolve, eager ? EAGER_MS : QUIET_MS);
    });
    await refresh();
  }
}

/** @param {object} change @returns {Promise<{name: string | null, frame: number | null} | null>} */
async function send(change) {
  try {
    const { state, ...altered } = await post("edit", change);
    adopt(state);
    app.unsaved = null;
    return altered;
  } catch (error) {
    const cause = error instanceof Refusal ? error.message : "cyctrack could not be reached";
    if (error instanceof Refusal && error.status === 400) say(`Not changed: ${cause}`);
    else app.unsaved = `Your last change was not saved, and is undone: ${cause}`;
    return null;
  } finally {
    app.saving--;
    changedAt = performance.now();
    changed();
    wake();
  }
}

/**
 * Changes arrive in order. Gives what this one altered, or null if it failed.
 * @param {object} change
 * @param {Forecast} forecast Shown meanwhile, so that the user can go on. It may be run twice over.
 */
export function edit(change, forecast = (points) => points) {
  forecasts.add(forecast);
  update({ saving: app.saving + 1, points: forecast(app.points) });
  const sent = lastEdit.then(async () => {
    const altered = await send(change);
    forecasts.delete(forecast);
    showPoints();
    return altered;
  });
  lastEdit = sent;
  return sent;
}

/** @param {boolean} learn */
export async function setLearning(learn) {
  app.server.learnProblem = null;
  await post("learn", { learn }).catch(() => {});
  wake();
}

addEventListener("beforeunload", (event) => {
  if (app.saving > 1) event.preventDefault();
});
