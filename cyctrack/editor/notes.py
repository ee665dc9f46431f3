"""What the editor remembers about a point file, apart from its marks."""

import json
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from cyctrack.evaluation.downloads import cache_folder
from cyctrack.files import atomic_path


def cached(ending: str, *key: object) -> Path:
    """A name in the editor's part of the cache."""
    return cache_folder() / "editor" / (sha256(ascii(key).encode()).hexdigest()[:32] + ending)


def _path_for(points: Path) -> Path:
    return cached(".json", os.path.realpath(points))


class Notes(BaseModel):
    """They live in the cache, so that the point file stays plain. Losing them loses no mark."""

    format_version: Literal[1] = 1
    video: str | None = None
    """The video that the file was last opened with, as a real path."""
    imported: list[str] = []
    """Digests of the other tools' files whose marks it has been given."""
    scale: str | None = None
    learn: bool = False

    @classmethod
    def of(cls, points: Path) -> Self:
        with suppress(OSError, ValueError):
            return cls.model_validate(json.loads(_path_for(points).read_bytes()))
        return cls()

    def save(self, points: Path) -> None:
        path = _path_for(points)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps(self.model_dump()))
