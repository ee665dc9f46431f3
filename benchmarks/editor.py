"""Time `cyctrack edit` in Chromium while it tracks, and watch its memory.

    python benchmarks/editor.py [--minutes N]... [--group N]... [--points N] [--repeats N]

Run it on an idle machine: the browser, the server and the tracker share its cores. Times run from
a key or click to the page having drawn the answer. The browser is running before the command is.
Each video is written once into --folder: one group of pictures of 1080p H.264, repeated.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright
from reader import RATE, make_video

SIZE = 1920, 1080
STEPS, PLAYED = 9, 30
"""Frames stepped through and played, for each of --repeats."""
LOOK_MS = 1500
"""How long a user looks at a frame before correcting it, or jumping again."""

PROBES = """async () => {
  const { app } = await import("./store.js");
  const { goTo } = await import("./player.js");
  const { selectedSighting } = await import("./tracks.js");
  const { toScreen } = await import("./view.js");
  const shown = () => Number(document.getElementById("picture").dataset.frame);
  const press = (key) => dispatchEvent(new KeyboardEvent("keydown", { key }));
  const until = async (met, began = performance.now()) => {
    while (!met()) await new Promise(requestAnimationFrame);
    return performance.now() - began;
  };
  let clicked = 0;
  addEventListener("pointerup", (event) => { clicked = event.timeStamp; }, true);
  window.probes = {
    tracking: () => app.server.stage === "tracking",
    begun: () => app.server.fraction > 0,
    jump(frame) {
      goTo(frame);
      return until(() => shown() === frame);
    },
    step(way) {
      const frame = app.frame + way;
      press(way > 0 ? "ArrowRight" : "ArrowLeft");
      return until(() => shown() === frame);
    },
    async play(frames) {
      const last = app.frame + frames;
      press(" ");
      const spent = await until(() => shown() >= last);
      press(" ");
      return (1000 * frames) / spent;
    },
    onScreen(place) {
      const { x, y } = toScreen(place);
      return [x, y + document.getElementById("stage").offsetTop];
    },
    corrected({ x, y }) {
      const follows = (seen) => seen && Math.hypot(seen.x - x, seen.y - y) < 40;
      const beside = [app.frame - 1, app.frame + 1];
      return until(() => beside.every((frame) => follows(selectedSighting(frame))), clicked);
    },
  };
}"""


def watch_memory(process, sizes):
    """Note the resident bytes of the server and the tracker together, until they end."""
    with suppress(psutil.Error):
        server = psutil.Process(process.pid)
        while process.poll() is None:
            sizes.append(sum(each.memory_info().rss for each in [server, *server.children()]))
            time.sleep(0.25)


def report(action, spent, target):
    median, worst = np.median(spent), max(spent)
    print(f"  {action:<14}{median:6.0f} ms median{worst:6.0f} worst   target {target}", flush=True)


def use(page, length, group, repeats):
    def probe(name, argument=None):
        return page.evaluate(f"(argument) => probes.{name}(argument)", argument)

    def visit(frame):
        spent = probe("jump", int(frame))
        page.wait_for_timeout(LOOK_MS)
        return spent

    rng, margin = np.random.default_rng(0), PLAYED * repeats + 1
    page.evaluate(PROBES)
    while not probe("begun"):
        page.wait_for_timeout(100)
    report("jump", [visit(frame) for frame in rng.integers(length, size=repeats)], 300)
    for action, way in (("step", 1), ("step back", -1)):
        visit(rng.integers(margin, length - margin))
        report(action, [probe("step", way) for _ in range(STEPS * repeats)], 50)
    visit(rng.integers(length - margin))
    print(f"  playback      {probe('play', PLAYED * repeats):6.1f} frames/s of {RATE}", flush=True)
    page.keyboard.press("ArrowDown")
    page.keyboard.down("Shift")
    spent = []
    # Not on a seam between two groups, where the picture leaps and no track goes on.
    starts = group * rng.integers(length // group, size=repeats)
    for frame in starts + rng.integers(1, group - 1, size=repeats):
        visit(frame)
        place = dict(zip("xy", (rng.uniform(0.2, 0.8, 2) * SIZE).tolist(), strict=True))
        page.mouse.click(*probe("onScreen", place))
        spent.append(probe("corrected", place))
    report("correction", spent, 1000)
    if not probe("tracking"):
        print("  tracking ended before the benchmark did, so some of these are too good")


def run(browser, video, length, group, points, repeats):
    page, sizes = browser.new_page(viewport={"width": 1440, "height": 800}), []
    places = np.random.default_rng(1).uniform((0.6, 0.1), (0.95, 0.9), (points, 2)) * SIZE
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "marks.csv"), places, "%.1f", ",")
        command = [sys.executable, "-m", "cyctrack", "edit", video, "--points", "marks.csv"]
        began, settings = time.perf_counter(), os.environ | {"CYCTRACK_CACHE": folder}
        with subprocess.Popen(
            [*command, "--no-browser"], cwd=folder, env=settings, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                threading.Thread(target=watch_memory, args=(process, sizes), daemon=True).start()
                page.goto(process.stdout.readline())
                page.wait_for_selector("#picture[data-frame]")
                print(
                    f"  first picture {time.perf_counter() - began:6.1f} s   target 3", flush=True
                )
                use(page, length, group, repeats)
            finally:
                page.close()
                process.terminate()
    print(f"  memory        {max(sizes) / 1e9:6.2f} GB at most   target 1.5")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, action="append", help="By default, 10 and 2.")
    parser.add_argument("--group", type=int, action="append", help="Frames per keyframe: 60, 250.")
    parser.add_argument("--points", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), "cyctrack-reader")
    )
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    path = os.environ.get("CYCTRACK_BROWSER") or shutil.which("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        for group, minutes in itertools.product(given.group or [60, 250], given.minutes or [10, 2]):
            length = minutes * 60 * RATE // group * group
            video = given.folder.absolute() / f"1080p-{group}-{length}.mp4"
            if not video.exists():
                make_video(video, *SIZE, group, length)
            print(f"{minutes} minutes of 1080p, a keyframe every {group} frames", flush=True)
            run(browser, video, length, group, given.points, given.repeats)


if __name__ == "__main__":
    main()
