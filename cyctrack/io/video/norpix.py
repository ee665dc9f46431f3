"""Norpix StreamPix `.seq` files: a header, then each picture followed by its time."""

import struct
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from cyctrack.errors import InputError
from cyctrack.io.video.identity import files_digest
from cyctrack.io.video.images import read_image
from cyctrack.io.video.source import check_size
from cyctrack.io.video.stacks import Stack

NORPIX_MAGIC = b"\xed\xfe\0\0"
HEADER = struct.Struct("<28xi516x9Id28xI")
RAW = {100: [0], 101: [0], 200: [2, 1, 0], 400: [0, 1, 2], 500: [2, 1, 0]}
"""For each uncompressed image format, the samples that are grey, or red, green and blue."""
BAYER = {101, 103}
STARTS = (1024, 8192)
"""Of the first picture. Version 5 moved it to the second."""
PICTURE_MAGIC = (b"\xff\xd8", b"\x89P")
TIME_BYTES = 8


def _at(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _compressed_pieces(file: BinaryIO, size: int) -> list[tuple[int, int]]:
    """The offset and length of each JPEG or PNG. Each follows its length, and may be padded."""
    pieces, candidates = [], list(STARTS)
    while found := [at for at in candidates if _at(file, at + 4, 2) in PICTURE_MAGIC]:
        end = found[0] + int.from_bytes(_at(file, found[0], 4), "little")
        if not found[0] + 4 < end <= size:
            break
        pieces.append((found[0] + 4, end - found[0] - 4))
        candidates = [end + TIME_BYTES, end + 2 * TIME_BYTES]
    return pieces


class NorpixSequence(Stack):
    def __init__(self, path: Path) -> None:
        self.path, size = path, path.stat().st_size
        with path.open("rb") as file:
            (
                version,
                width,
                height,
                bits,
                _,
                length,
                self._format,
                stated,
                _,
                stride,
                rate,
                codec,
            ) = HEADER.unpack(file.read(HEADER.size))
            check_size(str(path), (width, height))
            self._shape, self._bits = (height, width), bits
            self._raw = self._format in RAW and not (version >= 5 and codec)
            start = STARTS[version >= 5]
            if not self._raw:
                pieces = _compressed_pieces(file, size)
            elif bits % 8 == 0 and 0 < width * height * bits // 8 <= length <= stride:
                pieces = [(at, length) for at in range(start, size - length + 1, stride)]
            else:
                pieces = []
            if not pieces:
                raise InputError(
                    f"{path}: has no frame that can be read (Norpix format {self._format}, "
                    f"{bits} bits); export it from StreamPix uncompressed, or as JPEG"
                )
            pieces = pieces[: stated or None]
            stamps = b"".join(_at(file, at + count, 8).ljust(8, b"\0") for at, count in pieces)
        parts = np.frombuffer(stamps, "<u4, <u2, <u2")
        times = parts["f0"] - float(parts["f0"][0]) + parts["f1"] / 1e3
        times += parts["f2"] / 1e6 * (version >= 5)
        oldest = int(times.argmin())  # a recording made in a loop begins in the middle
        if (np.diff(np.roll(times, -oldest)) > 0).all() and parts["f0"][oldest]:
            pieces, times = pieces[oldest:] + pieces[:oldest], np.roll(times, -oldest)
        elif not (np.diff(times) > 0).all():
            times = np.arange(len(pieces)) / (rate if rate > 0 else np.nan)
        self._pieces = pieces
        super().__init__(str(path), len(pieces), times, cut=len(pieces) < stated)

    @cached_property
    def identity(self) -> str:
        return files_digest([self.path])

    def _read(self, index: int) -> NDArray[Any]:
        with self.path.open("rb") as file:
            data = _at(file, *self._pieces[index])
        if self._raw:
            height, width = self._shape
            samples = 4 if self._format == 500 else len(RAW[self._format])
            rows = np.frombuffer(data, f"<u{self._bits // samples // 8}")
            rows = rows[: len(rows) // height * height].reshape(height, -1)[:, : width * samples]
            pixels = rows.reshape(height, width, samples)[..., RAW[self._format]]
        else:
            pixels = read_image(BytesIO(data), self.name)
        if self._format in BAYER:  # this blur gives (R + 2G + B) / 4, whatever the mosaic's order
            padded = np.pad(np.atleast_3d(pixels)[..., 0].astype(np.uint32), 1, "reflect")
            across = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
            return np.asarray((across[:-2] + 2 * across[1:-1] + across[2:] + 8) // 16, pixels.dtype)
        return pixels
