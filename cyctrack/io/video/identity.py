"""A digest of a video's content, quick even for a very large one."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BUDGET = 64 * 2**20
"""Content up to this size is read whole. Of more, this much is read, from all over it."""
BLOCK = 16 * 2**10
GOLDEN = (5**0.5 - 1) / 2
"""Staggers the blocks, so that they do not all fall on the same part of uncompressed frames."""


def _blocks(size: int, budget: int) -> list[tuple[int, int]]:
    """The offset and length of each piece to read."""
    if size <= max(budget, BLOCK):
        return [(offset, 64 * BLOCK) for offset in range(0, size, 64 * BLOCK)]
    count = max(budget // BLOCK, 1)
    shares = ((block + (block + 1) * GOLDEN % 1) / count for block in range(count))
    return [(int(share * (size - BLOCK)), BLOCK) for share in shares]


def files_digest(paths: Sequence[Path]) -> str:
    """Of the files' contents and order, not their names."""
    digest, sizes = hashlib.sha256(), [path.stat().st_size for path in paths]
    share = BUDGET / max(sum(sizes), 1)
    for path, size in zip(paths, sizes, strict=True):
        digest.update(size.to_bytes(8))
        with path.open("rb") as file:
            for offset, length in _blocks(size, int(size * share)):
                file.seek(offset)
                digest.update(file.read(length))
    return digest.hexdigest()[:32]


def array_digest(frames: NDArray[Any]) -> str:
    """Of (T, H, W, C) frames: every one counts, by some of its rows if there are many."""
    digest = hashlib.sha256(repr(frames.shape).encode())
    stride = min(-(-frames.nbytes // BUDGET), frames.shape[1])
    for number, frame in enumerate(frames):
        digest.update(np.ascontiguousarray(frame[int(number * GOLDEN % 1 * stride) :: stride]).data)
    return digest.hexdigest()[:32]
