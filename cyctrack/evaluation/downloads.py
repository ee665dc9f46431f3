"""Where benchmark data is kept, and fetching the sets that have a public archive."""

import os
import tempfile
import zipfile
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import platformdirs

from cyctrack.errors import InputError
from cyctrack.files import atomic_path

TIMEOUT_SECONDS = 60


def cache_folder() -> Path:
    return Path(os.environ.get("CYCTRACK_CACHE") or platformdirs.user_cache_dir("cyctrack"))


def download(url: str, folder: Path, report: Callable[[int, int | None], None]) -> None:
    """Unpack a zip archive as `folder`, which appears only when it is whole.

    `report` is told the bytes received and expected. CYCTRACK_MIRROR replaces the address's folder.
    """
    if mirror := os.environ.get("CYCTRACK_MIRROR"):
        url = f"{mirror.rstrip('/')}/{url.rpartition('/')[2]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryFile(dir=folder.parent) as archive:
            with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                expected = int(response.headers.get("Content-Length", 0)) or None
                while block := response.read(2**20):
                    archive.write(block)
                    report(archive.tell(), expected)
            if expected and archive.tell() != expected:
                raise HTTPException(f"it stopped after {archive.tell()} of {expected} bytes")
            with atomic_path(folder) as temporary, zipfile.ZipFile(archive) as contents:
                contents.extractall(temporary)
    except (OSError, HTTPException, zipfile.BadZipFile) as error:
        raise InputError(
            f"could not download {url} ({error}); fetch it yourself and unzip it into {folder}"
        ) from None
