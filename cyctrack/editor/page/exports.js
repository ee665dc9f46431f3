/** The Export dialog. Every file is written by the library, and arrives as a download. */

import { Refusal, request } from "./api.js";
import { element, find, make, write } from "./dom.js";
import { app, changed } from "./store.js";

const FORMATS = {
  Tracks: [
    ["Table, a row for each point and frame", "tracks.csv"],
    ["Table, a row for each frame", "tracks.wide.csv"],
    ["For Python and cyctrack", "tracks.npz"],
    ["Video with the tracks drawn on", "overlay.mp4"],
    ["Plot, as a picture", "tracks.png"],
    ["Plot, for print", "tracks.pdf"],
    ["Plot, to edit", "tracks.svg"],
  ],
  "Measurements, in the scale's unit": [
    ["Position, speed and acceleration", "motion.csv"],
    ["Summary of each point", "motion.summary.csv"],
    ["Plot of the motion", "motion.png"],
  ],
  "Pose tools": [
    ["DeepLabCut table", "tracks.dlc.csv"],
    ["DeepLabCut HDF5", "tracks.h5"],
    ["SLEAP project", "tracks.slp"],
    ["SLEAP analysis", "tracks.analysis.h5"],
    ["napari", "tracks.napari.csv"],
  ],
  "Visual effects": [
    ["Nuke", "tracks.nk"],
    ["After Effects", "tracks.txt"],
    ["Blender", "tracks.py"],
  ],
};
/** The browser gets this long to take a file over. */
const HANDOVER_MS = 60_000;
const dialog = find("export", HTMLDialogElement);

/** @type {{ending: string, begun: boolean, stop: AbortController} | null} */
let job = null;
let outcome = "";

/** Ask for a file. It is fetched once tracking has finished. @param {string} [ending] */
export function openExport(ending) {
  job?.stop.abort();
  job = ending ? { ending, begun: false, stop: new AbortController() } : null;
  outcome = "";
  if (!dialog.open) dialog.showModal();
  changed();
}

/** @param {NonNullable<typeof job>} wanted */
async function download(wanted) {
  const name = `${app.server.stem}.${wanted.ending}`;
  let message = `Downloaded ${name}`;
  wanted.begun = true;
  try {
    const response = await request(`download/${wanted.ending}`, {}, { signal: wanted.stop.signal });
    const href = URL.createObjectURL(await response.blob());
    Object.assign(make("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), HANDOVER_MS);
  } catch (error) {
    message = `Cannot write ${name}: ${error instanceof Refusal ? error.message : "the download failed"}`;
  }
  if (job === wanted) [job, outcome] = [null, message];
  changed();
}

export function paintExport() {
  const { stage, fraction, exported } = app.server;
  if (job && !job.begun && !app.saving && ["done", "failed"].includes(stage)) download(job);
  const progress = find("export-progress", HTMLProgressElement);
  const share = job?.begun ? exported : fraction;
  progress.hidden = !job;
  if (share === null) progress.removeAttribute("value");
  else progress.value = share;
  const doing = job?.begun
    ? "Writing the file…"
    : "The download starts when tracking has finished.";
  write("export-status", job ? doing : outcome);
  write("export-close", job ? "Cancel" : "Close");
}

for (const [title, formats] of Object.entries(FORMATS)) {
  const buttons = formats.map(([label, ending]) => {
    const button = make("button", label, make("span", `.${ending}`));
    button.addEventListener("click", () => openExport(ending));
    return Object.assign(button, { value: ending });
  });
  element("formats").append(make("section", make("h3", title), ...buttons));
}
dialog.addEventListener("close", () => {
  job?.stop.abort();
  job = null;
});
