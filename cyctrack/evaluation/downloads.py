"""Where benchmark data is kept, and fetching the sets that have a public archive."""

import os
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from cyctrack.errors import InputError
from cyctrack.files import atomic_path

TIMEOUT_SECONDS = 60
CHUNK_BYTES = 2**20


def cache_folder() -> Path:
    return Path(os.environ.get("CYCTRACK_CACHE") or platformdirs.user_cache_dir("cyctrack"))


@dataclass
class _Progress:
    """What pooch asks of a progress bar."""

    report: Callable[[int, int | None], None]
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done += count
        self.report(self.done, self.total or None)

    def reset(self) -> None:
        self.done = 0

    close = reset


def download(url: str, folder: Path, report: Callable[[int, int | None], None]) -> None:
    """Unpack a zip archive as `folder`, which appears only when it is whole.

    `report` is told the bytes received and expected. CYCTRACK_MIRROR replaces the address's folder.
    """
    import pooch

    if mirror := os.environ.get("CYCTRACK_MIRROR"):
        url = f"{mirror.rstrip('/')}/{url.rpartition('/')[2]}"
    fetch = pooch.HTTPDownloader(_Progress(report), CHUNK_BYTES, timeout=TIMEOUT_SECONDS)
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        # A file without a name leaves nothing behind, however the run ends.
        with tempfile.TemporaryFile(dir=folder.parent) as archive:
            fetch(url, archive, None)
            with atomic_path(folder) as temporary, zipfile.ZipFile(archive) as contents:
                contents.extractall(temporary)
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(
            f"could not download {url} ({error}); fetch it yourself and unzip it into {folder}"
        ) from None
