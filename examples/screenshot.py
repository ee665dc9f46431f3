"""Open the example in the editor, and save the picture that the docs show. It needs Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

FOLDER = Path(__file__).parent.absolute()
SHOWN = 47
PATIENCE_MS = 300_000


def photograph(address: str) -> None:
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        path = os.environ.get("CYCTRACK_BROWSER") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=path)
        page = browser.new_page(viewport={"width": 1280, "height": 760})
        page.goto(address)
        expect(page.locator("#status")).to_have_text("Tracked")
        page.fill("#frame", str(SHOWN))
        for key in ("Enter", "p"):
            page.keyboard.press(key)
        expect(page.locator("#reading")).to_contain_text("px/s")
        page.wait_for_timeout(2000)  # for the lossless picture
        page.screenshot(path=FOLDER.parent / "docs/editor.jpg", quality=90)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(FOLDER / "disc.points.csv", scratch)
        command = [sys.executable, "-m", "cyctrack", "edit", FOLDER / "disc.mp4", "--no-browser"]
        settings = os.environ | {"CYCTRACK_CACHE": scratch}
        with subprocess.Popen(
            command, cwd=scratch, env=settings, stdout=subprocess.PIPE, text=True
        ) as editor:
            try:
                photograph(editor.stdout.readline())
            finally:
                editor.terminate()


if __name__ == "__main__":
    main()
