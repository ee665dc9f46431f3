/** Starts the page. */

import { ACTIONS, paintButtons, watchActions } from "./actions.js";
import { fetchReminder, paintCloseUps } from "./closeups.js";
import { element, write } from "./dom.js";
import { paintExport } from "./exports.js";
import { revealSelected } from "./marking.js";
import { paintPanels } from "./panels.js";
import { advance } from "./pictures.js";
import { goTo } from "./player.js";
import { fetchMotion, paintPlot } from "./plot.js";
import { watchPointer } from "./pointing.js";
import { paintScene } from "./scene.js";
import { settleSpan } from "./span.js";
import { app, changed, onChange } from "./store.js";
import { keepInStep, refresh } from "./sync.js";
import { fetchOverview, paintTimeline, watchTimeline } from "./timeline.js";
import { fetchTracks } from "./tracks.js";
import { settle } from "./view.js";

const RETRY_MS = 1000;

/** After a lost connection, or when the video turns out shorter than its header said. */
function recover() {
  if (app.frame >= app.server.stop) goTo(app.frame);
  else if (!app.offline && app.picture?.frame !== app.frame) advance();
}

for (await refresh(); app.offline; await refresh()) {
  write("alarm", app.offline);
  await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
}
document.title = `${app.server.video} – cyctrack`;
settle();
goTo(app.server.first);
onChange(settle, settleSpan, recover, revealSelected);
onChange(
  paintPanels,
  paintButtons,
  paintScene,
  paintCloseUps,
  paintTimeline,
  paintPlot,
  paintExport,
);
onChange(fetchTracks, fetchOverview, fetchMotion, fetchReminder);
watchActions();
watchPointer();
watchTimeline(ACTIONS.rename.run);
new ResizeObserver(changed).observe(element("stage"));
await keepInStep();
