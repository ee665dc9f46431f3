"""Finished videos of an evaluation, kept until the whole of it is done, so that it can resume."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import cyctrack
from cyctrack.evaluation.downloads import cache_folder
from cyctrack.files import atomic_path

Row = dict[str, Any]
"""One video's line of a report."""


def digest(parts: Iterable[Any]) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(repr(part.shape).encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(part if isinstance(part, bytes) else repr(part).encode())
    return hasher.hexdigest()[:32]


class Journal:
    """An entry is found only by the same settings, weights, code, frames and labels."""

    def __init__(self, protocol: dict[str, Any]) -> None:
        code = [path.read_bytes() for path in sorted(Path(cyctrack.__file__).parent.rglob("*.py"))]
        self.folder = cache_folder() / "unfinished-evaluations" / digest([protocol, *code])
        self.folder.mkdir(parents=True, exist_ok=True)

    def row(self, inputs: Iterable[Any], compute: Callable[[], Row], reuse: bool = True) -> Row:
        path = self.folder / f"{digest(inputs)}.json"
        if reuse and path.is_file():
            return dict(json.loads(path.read_bytes()))
        row = compute()
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps(row))
        return row

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
