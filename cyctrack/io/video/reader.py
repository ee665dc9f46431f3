"""Fetching a file's frames by number: from the store, by decoding onward, or by seeking."""

import math
import threading
from collections import deque
from collections.abc import Generator
from contextlib import suppress

import av

from cyctrack.io.video.cursor import Broken, Cursor, Numbered, Stray
from cyctrack.io.video.decoded import copied
from cyctrack.io.video.index import Damage, FrameIndex
from cyctrack.io.video.probing import Probe
from cyctrack.io.video.source import DamagedVideoError
from cyctrack.io.video.store import FrameStore

IDLE_CURSORS = 2
"""Decoders left open where they stopped: one for a viewer, and one for a tracker."""
STEP = 6
"""A jump also keeps this many frames before its own, and a move back by as many is a step."""
LONG_GROUP = 600
"""Frames this far past a keyframe are kept on disk once they have to be decoded a second time."""
SEEK_COST = 8
"""Opening the file and seeking takes about as long as decoding this many frames."""
KEYS_TRIED = 100
"""How many keyframes after damage are tried, to find one that decodes."""


class Reader:
    """Safe for several threads: each takes a cursor of its own. It may raise `Renumber`."""

    def __init__(self, probe: Probe, first: av.VideoFrame, predict: bool) -> None:
        self.index, self._store = FrameIndex(probe, predict), FrameStore(first)
        if probe.head and not first.is_corrupt:
            self._store.keep(0, first)
        self._idle: deque[Cursor] = deque(maxlen=IDLE_CURSORS)
        self._started_at: deque[int] = deque(maxlen=4)
        self._kept_on_disk: set[int] = set()
        """The keyframes of long groups that were needed a second time."""
        self._last_asked = 0
        self._lock = threading.Lock()

    def numbered(self, stop: float) -> int:
        """How many frames before `stop` have a number, decoding only if nothing else can tell."""
        index = self.index
        if not index.has_frame(stop - 1) and not index.closed:
            with suppress(DamagedVideoError):
                deque(self.forward(len(index.packets), stop), maxlen=0)
        return int(min(stop, len(index.packets)))

    def forward(self, start: int, stop: float) -> Generator[Numbered]:
        cursor: Cursor | None = None
        number, frame = start, None
        try:
            while number < stop:
                self._refuse_damaged(number)
                if cursor or (frame := self._stored(number)) is None:
                    active, cursor = cursor, None
                    cursor, frame = self._decode(active, number)
                    if frame is None:
                        return
                yield number, frame
                number += 1
        finally:
            if cursor and frame:
                self._store.keep(cursor.position - 1, frame)  # where the next call may well begin
                with self._lock:
                    self._idle.append(cursor)

    def backward(self, start: int, stop: int) -> Generator[Numbered]:
        index = self.index
        if start >= stop:
            return
        if (count := self.numbered(stop)) < stop:
            self._refuse_damaged(count)
        for number in reversed(range(start, count)):
            if (frame := self._stored(number)) is None:
                # Short groups of pictures are taken together, as far as memory holds them.
                first = index.key_before(number)
                first = min(
                    index.key_after(max(number - self._store.memory_frames, -1)) or 0, first
                )
                if number - first >= self._store.memory_frames:
                    first = index.key_before(number)
                first = first if self._must_go_over_again(number) else max(first, start)
                frame = self._fetch_run(first, number)
            if frame is not None:
                yield number, frame

    def one(self, number: int) -> av.VideoFrame | None:
        """That frame, or None if the video ends before it. Its neighbours are kept at hand."""
        stepped_back, self._last_asked = 0 < self._last_asked - number <= STEP, number
        if (frame := self._stored(number)) is not None:
            return frame
        key = self.index.key_before(number)
        first = key if stepped_back else max(key, number - STEP)
        with self._lock:
            onward = [cursor.position for cursor in self._idle if first < cursor.position <= number]
        return self._fetch_run(max(onward, default=first), number)

    def _stored(self, number: int) -> av.VideoFrame | None:
        known = self.index.has_frame(number)
        self._refuse_damaged(number)
        return self._store.get(number) if known else None

    def _refuse_damaged(self, number: int) -> None:
        if damage := self.index.damage_at(number):
            raise DamagedVideoError(str(self.index.probe.path), *damage)

    def _must_go_over_again(self, number: int) -> bool:
        """Whether reaching that frame means going back to a keyframe that was just started from."""
        key = self.index.key_before(number)
        with self._lock:
            onward = any(key <= cursor.position <= number for cursor in self._idle)
            return not onward and key in self._started_at and self.index.has_frame(number)

    def _fetch_run(self, first: int, last: int) -> av.VideoFrame | None:
        """Frame `last`, storing as many as fit of those from `first` on."""
        store = self._store
        first, cursor, frame = last + 1 - store.reserve(last + 1 - first), None, None
        while first <= last:
            try:
                self._refuse_damaged(first)
                cursor, frame = self._decode(cursor, first)
            except DamagedVideoError as error:
                if error.resume is None or not first < error.resume <= last:
                    raise
                first, cursor = error.resume, None
                continue
            if frame is None:
                return None
            if last - first < store.memory_frames:
                # A decoder's pool never shrinks, so each idle one would hold a run's worth.
                store.keep(first, copied(frame))
            else:
                store.spill(first, frame)
            first += 1
        with self._lock:
            self._idle.extend([cursor] if cursor else [])
        return frame

    def _idle_cursor(self, number: int) -> Cursor | None:
        """Take the one that reaches this frame soonest, unless seeking is quicker."""
        self.index.has_frame(number)
        earliest = self.index.key_before(number) - SEEK_COST
        with self._lock:
            usable = (cursor for cursor in self._idle if earliest <= cursor.position <= number)
            if best := max(usable, key=lambda cursor: cursor.position, default=None):
                self._idle.remove(best)
            return best

    def _decode(
        self, cursor: Cursor | None, number: int
    ) -> tuple[Cursor | None, av.VideoFrame | None]:
        """As `_read`, but with an idle cursor if none is given, and keeping long groups on disk."""
        cursor, key = cursor or self._idle_cursor(number), self.index.key_before(number)
        if not cursor and number - key > LONG_GROUP and self._must_go_over_again(number):
            self._kept_on_disk.add(key)
        if key not in self._kept_on_disk:
            return self._read(cursor, number)
        first, frame = number + 1 - self._store.reserve(number + 1 - key), None
        for each in range(max(first, cursor.position if cursor else key), number + 1):
            cursor, frame = self._read(cursor, each)
            if frame is None:
                break
            self._store.spill(each, frame)
        return cursor, frame

    def _read(
        self, cursor: Cursor | None, number: int
    ) -> tuple[Cursor | None, av.VideoFrame | None]:
        """That frame, and the cursor that gave it: this one if it can, or else a new one."""
        index = self.index
        if index.length is not None and number > index.length - (cursor is None):
            return None, None
        if cursor:
            try:
                frame = cursor.read(number)
                return cursor if frame else None, frame
            except Stray, Broken:
                pass
        # A keyframe may be no place to start, so a failure counts only if an earlier one agrees.
        nearest, back, suspected = index.key_before(number), 0, None
        while True:
            key = index.key_before(number, back)
            back = 4 * back or 1
            with self._lock:
                self._started_at.append(key)
            for careful in (False, True):
                cursor = Cursor(index, key, careful)
                try:
                    frame = cursor.read(number)
                except Stray:
                    if key:
                        break
                    failure = Broken(cursor.position, "it decodes differently each time")
                except Broken as broken:
                    failure = Broken(broken.frame, broken.cause)
                else:
                    if key < nearest:
                        index.distrust(nearest)
                    return cursor if frame else None, frame
            else:
                if not key or (key < nearest and cursor and cursor.on_track):
                    earlier_damage = suspected and failure.frame < nearest
                    raise self._damaged(suspected if suspected and earlier_damage else failure)
                suspected = suspected or failure

    def _damaged(self, failure: Broken) -> DamagedVideoError:
        index = self.index
        if (damage := index.damage_at(failure.frame)) is None:
            resume = index.key_after(failure.frame)
            for _ in range(KEYS_TRIED):
                if resume is None or self._decodes(resume):
                    break
                resume = index.key_after(resume)
            damage = Damage(failure.frame, failure.cause, resume)
            index.damages.append(damage)
        return DamagedVideoError(str(index.probe.path), *damage)

    def _decodes(self, key: int) -> bool:
        try:
            return Cursor(self.index, key, careful=True).read(key) is not None
        except Stray, Broken:
            return False

    def count(self) -> int:
        numbered = self.numbered(math.inf)
        return min([numbered, *(damage.frame for damage in self.index.damages)])
