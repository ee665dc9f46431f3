/** The words round the picture: what is saved, what is going on, and what to do next. */

import { element, find, write } from "./dom.js";
import { givenScale } from "./markers.js";
import { rename } from "./marking.js";
import { goTo } from "./player.js";
import { app, changed, selectedPoint, shownFrame } from "./store.js";
import { DOUBTFUL, HIDDEN, selectedSighting } from "./tracks.js";

/** From this many marks of one point, learning is worth suggesting. */
const MARKS_TO_LEARN = 3;
const STAGES = {
  starting: "Starting the tracker",
  tracking: "Tracking",
  learning: "Learning from your marks",
  finding: "Finding the points",
};
const [frameField, nameField] = ["frame", "name"].map((id) => find(id, HTMLInputElement));
/** The point whose name is in the field. */
let named = "";

/** @param {number} seconds */
function clock(seconds) {
  if (seconds < 60) return `${seconds.toFixed(seconds && seconds < 0.1 ? 4 : 3)} s`;
  const milliseconds = Math.round(1000 * seconds);
  const rest = new Date(milliseconds).toISOString().slice(14, 23);
  return seconds < 3600 ? rest.replace(/^0/, "") : `${Math.floor(seconds / 3600)}:${rest}`;
}

function status() {
  const { stage, secondsLeft, problem, learn } = app.server;
  if (!app.points.length || app.offline) return null;
  if (stage === "failed") return "Tracking stopped";
  if (stage === "done")
    return problem ? "Tracked up to the damage" : learn ? "Learned and tracked" : "Tracked";
  if (secondsLeft === null) return `${STAGES[stage]}…`;
  const left =
    secondsLeft < 90
      ? `${5 * Math.ceil(secondsLeft / 5 || 1)} s`
      : `${Math.round(secondsLeft / 60)} min`;
  return `${STAGES[stage]}, about ${left} left`;
}

function hint() {
  const point = selectedPoint();
  if (app.server.stage === "done" && app.server.problem) return app.server.problem;
  if (app.mode !== "add" || app.offline) return "";
  if (!point)
    return "Click to add a point. Scroll to zoom, Space to play, ← → to step, ? for all keys.";
  const standing = selectedSighting()?.standing;
  if (app.playing) return "Pause where a track goes wrong, and drag it back into place.";
  if (standing === HIDDEN) return "If you can see this point here, Shift-click on it.";
  if (standing === DOUBTFUL) return "Drag it into place, or press K if it is right.";
  if (point.marks.size === 1 && point.marks.has(shownFrame())) {
    return "Enter names this point. Click to add another, or press Space to watch.";
  }
  if (point.marks.size >= MARKS_TO_LEARN && !app.server.learn) {
    return "Correcting the same slip again and again? Learn finds your points from these marks.";
  }
  return "Drag a point to correct it. N goes to the next frame worth checking.";
}

function prompt() {
  const more = app.toCheck.length ? ` (${app.toCheck.length} more to check)` : "";
  return {
    add: null,
    move: `Click where “${app.selected}” is.`,
    check: `Click where “${app.selected}” is${more}, or:`,
    scale: app.line ? "Now its other end." : "Draw a line along something whose length you know.",
  }[app.mode];
}

function alarm() {
  const { fileProblem, stage, problem } = app.server;
  return (
    app.offline ??
    app.unsaved ??
    (fileProblem && `Marks cannot be saved: ${fileProblem}`) ??
    app.picture?.problem ??
    (stage === "failed" ? `Tracking stopped: ${problem}` : null)
  );
}

function paintNotices() {
  write("alarm", alarm());
  write("toast", app.toast);
  write("prompt-text", prompt());
  element("welcome").hidden = app.points.length > 0 || app.mode !== "add" || alarm() !== null;
  element("prompt").hidden = app.mode === "add";
  element("prompt-hide").hidden = app.mode !== "check";
  element("prompt-keep").hidden = app.mode !== "check" || selectedSighting()?.standing === HIDDEN;
  element("prompt-unscale").hidden = !(app.mode === "scale" && app.server.scale);
  document.body.classList.toggle("offline", app.offline !== null);
}

function paintHeader() {
  const { video, file, fileProblem, learn, stage, canUndo } = app.server;
  const where = app.points.length || canUndo ? `Saved in ${file}` : `Marks go in ${file}`;
  write("video", video);
  write("saved", app.unsaved || fileProblem ? "Not saved" : where);
  write("scale", givenScale() ? `Scale: ${givenScale()?.length}` : "Set scale");
  write("learn", learn ? (stage === "done" ? "Turn learning off" : "Cancel learning") : "Learn");
  element("save-model").hidden = !(learn && stage === "done" && app.points.length);
  element("scale").ariaPressed = String(app.mode === "scale");
  element("plot-toggle").ariaPressed = String(app.plotting);
}

function paintControls() {
  const [point, time] = [selectedPoint(), app.picture?.time ?? null];
  element("play").ariaLabel = app.playing ? "Pause" : "Play";
  if (document.activeElement !== frameField) frameField.value = String(shownFrame());
  write("last", `/ ${app.server.stop - 1}`);
  write("time", time === null ? "" : clock(time));
  element("selection").hidden = !point;
  if (document.activeElement !== nameField) nameField.value = point?.name ?? "";
  element("move").ariaPressed = String(app.mode === "move");
  element("hide").ariaPressed = String(point?.marks.get(app.frame) === null);
}

export function paintPanels() {
  const progress = find("progress", HTMLProgressElement);
  progress.hidden = !(status() && app.server.stage in STAGES);
  progress.value = app.server.fraction;
  write("status", status());
  write("hint", hint());
  paintNotices();
  paintHeader();
  paintControls();
}

nameField.addEventListener("focus", () => {
  nameField.value = named = app.selected ?? "";
});
nameField.addEventListener("blur", () => {
  if (nameField.value.trim() && nameField.value !== named) rename(named, nameField.value);
});
frameField.addEventListener("change", () => {
  if (/^\s*\d+\s*$/.test(frameField.value)) goTo(Number(frameField.value));
});
for (const field of [frameField, nameField]) {
  field.addEventListener("focus", () => field.select());
  field.addEventListener("blur", changed);
  field.addEventListener("keydown", (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    if (event.key === "Escape") field.value = "";
    event.stopPropagation();
    field.blur();
  });
}
