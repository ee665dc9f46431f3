"""What a job has written, so that `--resume` skips exactly the work that is done."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cyctrack import __version__
from cyctrack.data.marks import Queries
from cyctrack.evaluation.downloads import cache_folder
from cyctrack.files import atomic_path


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _stamp(path: Path) -> list[int] | None:
    with suppress(OSError):
        return [path.stat().st_size, path.stat().st_mtime_ns]
    return None


class Receipt:
    """A note in the cache of one video's outputs. A file's name cannot say whose tracks it holds.

    `out` is what `--out` named, and `settings` all else that decides the tracks. If the note is
    lost, the video is only tracked again.
    """

    def __init__(self, video: Path, out: Sequence[Path], queries: Queries, *settings: object):
        key = _digest(Path.cwd(), os.path.realpath(video), *out)
        self.path = cache_folder() / "finished-videos" / f"{key}.json"
        arrays = queries.point, queries.frame, queries.xy, queries.hidden
        marks = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
        self.job = _digest(__version__, queries.ids, marks, *settings)

    def written(self) -> list[Path]:
        """The files that this very job wrote, and that have not changed since."""
        with suppress(OSError, ValueError, LookupError):
            stamps = json.loads(self.path.read_bytes())[self.job]
            return [Path(name) for name, stamp in stamps.items() if stamp == _stamp(Path(name))]
        return []

    def record(self, outputs: Sequence[Path]) -> None:
        stamps = {str(path): stamp for path in outputs if (stamp := _stamp(path))}
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(self.path) as temporary:
                temporary.write_text(json.dumps({self.job: stamps}))
