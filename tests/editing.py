"""Running `cyctrack edit` for real, and talking to it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from base64 import b64decode
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest

PATIENCE = 180
"""Seconds. Nothing waits this long unless it is broken."""


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (met := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return met


def find_chromium():
    """Skip without a browser, unless CYCTRACK_NEEDS_BROWSER is set, as it is in CI."""
    names = os.environ.get("CYCTRACK_BROWSER"), "chromium", "chromium-browser", "google-chrome"
    if found := next(filter(None, map(shutil.which, filter(None, names))), None):
        return found
    give_up = pytest.fail if os.environ.get("CYCTRACK_NEEDS_BROWSER") else pytest.skip
    give_up("the editor's page is tested in Chromium: install it, or name one in CYCTRACK_BROWSER")


class Editor:
    """The command, run in `folder`, which also holds its cache."""

    def __init__(self, folder, *arguments):
        self.folder = folder
        self.process = subprocess.Popen(
            [sys.executable, "-m", "cyctrack", "edit", *map(str, arguments), "--no-browser"],
            cwd=folder,
            env=os.environ | {"CYCTRACK_CACHE": str(folder / "cache")},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.communicate()[1]
        self.parts = urlsplit(self.address)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.stop()

    def stop(self, number=signal.SIGTERM):
        """What else it printed. Its pipes close only once the tracker has gone too."""
        self.process.send_signal(number)
        return self.process.communicate(timeout=PATIENCE)

    def send(self, path, body=None, **headers):
        """The answer's status, content and headers. A `path` with a slash first gets no token."""
        path = path if path.startswith("/") else self.parts.path + path
        body = json.dumps(body) if isinstance(body, dict) else body
        connection = HTTPConnection(self.parts.netloc, timeout=PATIENCE)
        try:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read(), response.headers
        finally:
            connection.close()

    def get(self, path, body=None):
        status, content, headers = self.send(f"api/{path}", body)
        assert status == 200, content
        return json.loads(content) if headers["Content-Type"] == "application/json" else content

    def edit(self, do, **details):
        return self.get("edit", {"do": do, **details})

    def finished(self):
        """The state, once tracking is done."""
        ended = lambda state: state["stage"] in ("done", "failed") and state  # noqa: E731
        self.get("picture?frame=0")
        state = until(lambda: ended(self.get("state")))
        assert state["stage"] == "done", state["problem"]
        return state

    def shown(self):
        """Each point's (T, 3) x, y and standing, as the page gets them."""
        table = self.get("tracks?first=0&count=256")
        values = np.frombuffer(b64decode(table["values"]), "<f4")
        return dict(zip(table["ids"], values.reshape(-1, table["columns"], 3), strict=True))
