"""Decoded frames kept for reuse: a few in memory, and longer runs in a temporary file."""

import shutil
import tempfile
import threading
import weakref
from collections import OrderedDict
from typing import IO

import av
import numpy as np

from cyctrack.io.video.decoded import Layout, rows_of

MEMORY_BYTES = 40 * 2**20
MEMORY_FRAMES = 64
"""Memory holds at most this much decoded video, and at most this many frames."""
DISK_SHARE = 0.25
"""Of the free space in the temporary folder."""


def _bytes_of(frame: av.VideoFrame) -> int:
    return sum(plane.buffer_size for plane in frame.planes)


class FrameStore:
    """Safe for several threads. The least recently used frames make way."""

    def __init__(self, sample: av.VideoFrame) -> None:
        self._slot_bytes = _bytes_of(sample)
        self.memory_frames = min(MEMORY_FRAMES, max(MEMORY_BYTES // self._slot_bytes, 2))
        self._memory: OrderedDict[int, av.VideoFrame] = OrderedDict()
        self._disk: OrderedDict[int, tuple[int, Layout, list[tuple[int, ...]]]] = OrderedDict()
        self._file: IO[bytes] | None = None
        self._slots, self._most_slots = 0, 0
        self._lock = threading.Lock()

    def keep(self, number: int, frame: av.VideoFrame) -> None:
        with self._lock:
            self._memory[number] = frame
            self._memory.move_to_end(number)
            if len(self._memory) > self.memory_frames:
                self._memory.popitem(last=False)

    def reserve(self, count: int) -> int:
        """Make room for a run of `count` frames. Returns how many of them can be held."""
        with self._lock:
            if count > self.memory_frames and self._file is None:
                try:
                    free = shutil.disk_usage(tempfile.gettempdir()).free
                    self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                except OSError:
                    return self.memory_frames
                weakref.finalize(self, self._file.close)
                self._slot_bytes += self._slot_bytes // 4  # rows may be padded otherwise
                self._most_slots = int(DISK_SHARE * free / self._slot_bytes)
            # Twice over, so that the run before this one can be fetched while this one is in use.
            self._slots = min(max(self._slots, 2 * count), self._most_slots)
            return min(count, self.memory_frames + self._slots)

    def spill(self, number: int, frame: av.VideoFrame) -> None:
        """Keep a frame on disk, if there is room."""
        with self._lock:
            if number in self._disk:
                self._disk.move_to_end(number)
            elif self._file and self._slots and _bytes_of(frame) <= self._slot_bytes:
                full = len(self._disk) >= self._slots
                slot = self._disk.popitem(last=False)[1][0] if full else len(self._disk)
                planes = [np.ascontiguousarray(rows) for rows in rows_of(frame)]
                try:
                    self._file.seek(slot * self._slot_bytes)
                    if sum(self._file.write(rows.data) for rows in planes) < _bytes_of(frame):
                        raise OSError("the disk is full")
                except OSError:  # do with half, which is slower and no less right
                    self._slots = self._most_slots = len(self._disk) // 2
                    self._disk.clear()
                    self._file.truncate(0)
                else:
                    self._disk[number] = slot, Layout.of(frame), [rows.shape for rows in planes]

    def get(self, number: int) -> av.VideoFrame | None:
        with self._lock:
            if number in self._memory:
                self._memory.move_to_end(number)
                return self._memory[number]
            if number not in self._disk or self._file is None:
                return None
            slot, layout, shapes = self._disk[number]
            self._file.seek(slot * self._slot_bytes)
            planes = [self._file.read(height * width) for height, width in shapes]
        return layout.filled(
            np.frombuffer(plane, np.uint8).reshape(shape)
            for plane, shape in zip(planes, shapes, strict=True)
        )
