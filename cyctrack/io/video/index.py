"""Which packet gives each frame, and when it is shown.

Frame numbers are those of decoding from the start. Where each packet is one picture, they are
predicted by putting packets in order of time, and every later decoding checks the prediction.
From the first packet that casts doubt on this, they are learned by decoding instead.
"""

import heapq
import math
import threading
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import NamedTuple

from cyctrack.io.video.probing import Probe
from cyctrack.io.video.scanning import GAP, Loss, Scanned, scan

LOST = -1
NO_STAMP = -(2**63)
REORDERING = 32
"""No frame is stored more places than this ahead of its turn: H.264 and HEVC allow 16."""
MOST_LOST = 10**6
"""A longer gap after damage is a garbled timestamp, not a count of frames."""
STORES_EACH_TIME = {"flv", "matroska", "mov", "mpegts"}
"""Elsewhere a timestamp is counted on from the one before, and is wrong after a loss."""
BAD_KEYS = 3
"""After this many keyframes proved no good to start from, none is believed."""


class Renumber(Exception):
    """The index is void, and must be built again, with or without prediction."""

    def __init__(self, predict: bool) -> None:
        self.predict = predict


class Damage(NamedTuple):
    frame: int
    cause: str
    resume: int | None = None
    """The next frame that can be read, if it can be numbered."""


class FrameIndex:
    """Grows on demand, by about 50 bytes a frame. Any thread may read it; entries never change."""

    def __init__(self, probe: Probe, predict: bool) -> None:
        self.probe = probe
        # For each packet, in the order stored:
        self.positions, self.sizes, self.stamps = array("q"), array("q"), array("q")
        self._is_key = bytearray()
        self._losses: list[tuple[int, str]] = []
        # For each frame. The first `predicted` have no checksum.
        self.packets, self.times, self.checksums = array("q"), array("d"), array("I")
        self.predicted = 0
        self.keys = array("q", [0])
        """The frames from which decoding can start."""
        self.length: int | None = None
        self.damages: list[Damage] = []
        self.predicting = predict and probe.predictable

        self._lock = threading.RLock()
        self._scan, self._scanned, self._void = scan(probe.path), False, False
        self._origin, self._bad_keys = math.nan, 0
        self._waiting: list[tuple[int, int]] = []
        self._floor: int | None = None
        """The stamp at which this sound stretch begins. None until its keyframe is found."""
        self._in_stretch, self._cause = 0, ""
        self._latest: int | None = None
        self._shortest_step, self._longest_step = math.inf, 0.0

    @property
    def closed(self) -> bool:
        """Whether no more frames can be numbered."""
        return self.length is not None or any(
            damage.resume is None and damage.frame >= len(self.packets) for damage in self.damages
        )

    def has_frame(self, number: float) -> bool:
        """Whether that frame is numbered, after scanning as far as that may help."""
        self._scan_until(lambda: number < len(self.packets) or not self.predicting)
        return number < len(self.packets)

    def has_packet(self, number: int) -> bool:
        self._scan_until(lambda: number < len(self._is_key))
        return number < len(self._is_key)

    def loss_between(self, first: int, last: int) -> str | None:
        """The cause of a loss that comes just before any of those packets."""
        self.has_packet(last)
        place = bisect_left(self._losses, (first, ""))
        found = self._losses[place : place + 1]
        return found[0][1] if found and found[0][0] <= last else None

    def key_before(self, number: int, back: int = 0) -> int:
        """The last frame up to `number` from which decoding can start, or `back` before it."""
        keys = self.keys
        return keys[max(bisect_right(keys, number) - 1 - back, 0)]

    def key_after(self, number: int) -> int | None:
        self._scan_until(lambda: self.keys[-1] > number or not self.predicting)
        keys = self.keys
        return keys[bisect_right(keys, number)] if keys[-1] > number else None

    def distrust(self, key: int) -> None:
        with self._lock:
            self._bad_keys += 1
            kept = (other for other in self.keys if other != key)
            resumes = {damage.resume for damage in self.damages}
            self.keys = array(
                "q", (k for k in kept if self._bad_keys < BAD_KEYS or not k or k in resumes)
            )

    def damage_at(self, number: float) -> Damage | None:
        """The damage that keeps this frame from being read, as far as is known."""
        found = (
            d for d in self.damages if d.frame <= number and (d.resume is None or number < d.resume)
        )
        return min(found, key=lambda damage: damage.frame, default=None)

    def learn(self, number: int, packet: int, stamp: int | None, checksum: int) -> None:
        """Note a decoded frame, unless another thread was first."""
        with self._lock:
            if number == len(self.packets):
                self.checksums.append(checksum)
                self._append(packet, stamp)

    def _append(self, packet: int, stamp: float | None) -> None:
        own, period = self.probe.own_times, 1 / self.probe.rate
        time = math.nan if stamp is None else stamp * self.probe.tick
        if own is not None and 0 <= packet < len(own):
            time = float(own[packet])
        previous = self.times[-1] if self.times else -period
        if not self.times or not time - self._origin > previous:  # or the clock has jumped back
            self._origin = self._origin if stamp is None else time - (previous + period)
            self.times.append(previous + period)
        else:
            self.times.append(time - self._origin)
        self.packets.append(packet)  # after the rest, for readers that hold no lock
        if len(self.packets) > 1 and packet != LOST and self._is_key[packet]:
            resumes = self.packets[-2] == LOST
            if resumes or (self._bad_keys < BAD_KEYS and packet != self.packets[-2]):
                self.keys.append(len(self.packets) - 1)

    def _scan_until(self, enough: Callable[[], bool]) -> None:
        while not (enough() or self._scanned):
            # The wait is short, since a thread that scans further may bring what this one needs.
            if self._lock.acquire(timeout=0.005):
                try:
                    if self._void:
                        raise Renumber(predict=True)
                    self._void = True  # and stays so if Ctrl-C stops this halfway
                    self._take(next(self._scan, None))
                    self._void = False
                finally:
                    self._lock.release()

    def _take(self, event: Scanned | Loss | None) -> None:
        if isinstance(event, Scanned):
            self.positions.append(event.position)
            self.sizes.append(event.size)
            self.stamps.append(NO_STAMP if event.stamp is None else event.stamp)
            self._is_key.append(event.key)
            if self.predicting:
                self._predict(len(self._is_key) - 1, event)
        elif event is not None:
            self._losses.append((len(self._is_key), event.cause))
            if self.predicting:
                self._break_off(event.cause)
        else:
            while self.predicting and self._waiting:
                self._release()
            if self.predicting and self._cause:
                self.damages.append(Damage(len(self.packets), self._cause))
            elif self.predicting and self.packets:
                self.length = len(self.packets)
            self.predicting, self._scanned = False, True

    def _predict(self, number: int, packet: Scanned) -> None:
        if self._floor is None:
            head = self.probe.head
            damaged_key = head is None and not number and not self._cause
            if not (packet.key or damaged_key) or (self._cause and not packet.shown):
                return
            self._floor = head[1] if head and not self._cause else packet.stamp
            self._in_stretch = 0
            if self._cause:
                self._resume(packet)
        if not self.predicting or not packet.shown:
            return
        if packet.stamp is None or self._floor is None or not packet.plain:
            self.predicting = False
        elif packet.stamp < self._floor:
            # Pictures that lead an open group need the group before; any others are a clock's jump.
            self.predicting = self._in_stretch <= 1
        else:
            self._in_stretch += 1
            self.predicting = self._latest is None or packet.stamp > self._latest
            heapq.heappush(self._waiting, (packet.stamp, number))
            if self.predicting and len(self._waiting) > REORDERING:
                self._release()

    def _release(self) -> None:
        stamp, packet = heapq.heappop(self._waiting)
        head = self.probe.head
        tied = self._waiting and self._waiting[0][0] == stamp
        if tied or (head and not self.packets and packet != head[0]):
            self.predicting = False
            return
        if self._latest is not None and self.packets[-1] != LOST:
            self._shortest_step = min(self._shortest_step, stamp - self._latest)
            self._longest_step = max(self._longest_step, stamp - self._latest)
        self._latest = stamp
        self.predicted += 1
        self._append(packet, stamp)

    def _break_off(self, cause: str) -> None:
        """Number the waiting frames before which no lost one can belong."""
        while self.predicting and self._waiting:
            step = math.inf if self._latest is None else self._waiting[0][0] - self._latest
            next_in_line = not self.packets or step < GAP * self._shortest_step < math.inf
            if len(self._waiting) <= self.probe.reorder_depth and not next_in_line:
                break
            self._release()
        self._waiting, self._floor, self._cause = [], None, self._cause or cause

    def _resume(self, key: Scanned) -> None:
        """Number the first keyframe after damage: by the file's table, or by a constant rate."""
        count, head, number = len(self.packets), self.probe.head, None
        stored = self.probe.kind in STORES_EACH_TIME
        if key.place is not None:
            number = key.place - (head[0] if head and count else 0)
        elif key.stamp is not None and self._latest is not None and count > 1 and stored:
            step = (self._latest - self.stamps[self.packets[0]]) / (count - 1)
            steps = (key.stamp - self._latest) / step
            # Timestamps are rounded to a tick, which an estimate from few frames magnifies.
            rounding = 1 if step >= 3 else 0
            doubt = rounding * (1 + steps / (count - 1)) / step
            constant = self._longest_step - self._shortest_step <= rounding
            if constant and abs(steps - round(steps)) <= doubt + 1e-6 < 0.5:
                number = count - 1 + round(steps)
        if number is None or key.stamp is None or not count <= number < count + MOST_LOST:
            self.damages.append(Damage(count, self._cause))
            self.predicting = False
            return
        self.damages += [Damage(count, self._cause, number)] * (number > count)
        before = key.stamp - number - 1 if self._latest is None else self._latest
        for lost in range(1, number - count + 1):
            self.predicted += 1
            self._append(LOST, before + (key.stamp - before) * lost / (number - count + 1))
        self._cause = ""
