"""Moving each object's share of the pixels from one working frame to the next.

Shares move with the flow. Every few frames, and whenever the flow loses an object, the places
round the objects are compared with a memory of frames, which fills in what the flow cannot
explain and pulls drifting shares back.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels
from cyctrack.model.dense_head import STRIDE
from cyctrack.model.frames import Encoded
from cyctrack.tracking.masks import shots
from cyctrack.tracking.masks.edges import PRESENT, Window, snapped, window_of
from cyctrack.tracking.masks.hops import Floats, Hop, read_at, warp
from cyctrack.tracking.masks.memory import MAX_GIVEN, Cells, Memory, grid

REMEMBER_EVERY = 6
"""Frames between those that the memory takes."""
MARGIN = 24
"""Working pixels round the objects within which they may have spread."""
CELLS_PER_SIDE = 5.0
"""Places compared, for each pixel of the frame's mean side. The time goes with its square."""
FINEST, FAR_CELLS = 3.0, 1024
"""Their least spacing in pixels, and how many more sample the rest of a given frame."""
LOST_BELOW = 0.4
"""An object is looked for everywhere when the flow explains less than this share of it."""
FLOW_FAILS = 20
"""Grey levels of change, as in a whip pan, at which the flow alone carries nothing."""
MOTION_WEIGHT = 0.08
"""Similarity added for moving as a label does. It keeps still ground off a passing object."""
MOTION_BINS = 32
TEMPERATURE, HOPELESS = 0.04, -0.3
"""Of the vote, and the similarity below the best that stands for any worse one."""
FLOW_SHARE = 0.4
"""How far a pixel that the flow explains trusts it over the vote."""
SHARPEN = 1.3
"""Power applied to the shares after each vote, against the blur of resampling."""


@dataclass
class Sight:
    """A working picture, and its features once anything has asked for them."""

    picture: Pixels
    encode: Callable[[Pixels], Encoded]
    _encoded: Encoded | None = None

    def encoded(self) -> Encoded:
        self._encoded = self._encoded or self.encode(self.picture)
        return self._encoded

    def cells(self, xy: Floats) -> Cells:
        return Cells.at(xy, self.encoded(), self.picture)


class _Shot(NamedTuple):
    """How a shot of the objects was left."""

    earlier: Sight
    latest: Sight
    shares: Floats
    """(K, H, W), on `latest`."""

    def shows(self, sight: Sight) -> bool:
        return shots.same_shot(self.earlier.encoded(), self.latest.encoded(), sight.encoded())


class _Surroundings(NamedTuple):
    window: Window
    near: NDArray[np.bool_]
    """(h, w): which of the cells that tile the window are near an object."""
    xy: Floats
    """(N, 2): their centres."""


def _surroundings(shares: Floats, found: list[Floats]) -> _Surroundings | None:
    """Cells round (K, H, W) objects and (M, 2) other places, as fine as time allows."""
    seeds = shares.sum(axis=0) > PRESENT
    for columns, rows in (places.astype(np.intp).T for places in found):
        seeds[rows, columns] = True
    if not (window := window_of(seeds, MARGIN)):
        return None
    close = cv2.distanceTransform((~seeds[window]).view(np.uint8), cv2.DIST_L2, 3) <= MARGIN
    budget, areas = CELLS_PER_SIDE * math.sqrt(seeds.size), shares.sum(axis=(1, 2))
    # A small object beside a large one must not fall between the cells.
    smallest = float(areas[areas > FINEST**2].min(initial=seeds.size))
    cell = min(int(np.count_nonzero(close)) / budget, max(smallest / 4, seeds.size / budget / 2))
    xy = grid((0, 0), (close.shape[1], close.shape[0]), max(math.sqrt(cell), FINEST))
    near = read_at(close, xy.reshape(-1, 2)).reshape(xy.shape[:2])
    corner = np.array([window[1].start, window[0].start], np.float32)
    return _Surroundings(window, near, xy[near] + corner)


def _with_background(shares: Floats) -> Floats:
    return np.concatenate([(1 - shares.sum(axis=0, keepdims=True)).clip(0), shares])


def _shares_at(shares: Floats, xy: Floats) -> Floats:
    """(1 + K, N), from (K, H, W)."""
    return _with_background(np.stack([read_at(cv2.blur(share, (3, 3)), xy) for share in shares]))


def _moves_like(moves: Floats, shares: Floats) -> Floats:
    """(K, N): how much more usual each of (N, 2) moves is in each label, by its (K, N) shares."""
    steps = np.arcsinh(moves - np.median(moves, axis=0)) * MOTION_BINS / 8 + MOTION_BINS / 2
    bins = steps.clip(0, MOTION_BINS - 1).astype(np.intp) @ [MOTION_BINS, 1]
    counts = (np.bincount(bins, share, MOTION_BINS**2) / (share.sum() + 1) for share in shares)
    usual = [cv2.GaussianBlur(count.reshape(MOTION_BINS, -1), (0, 0), 1) for count in counts]
    chances = np.reshape(usual, (len(shares), -1))[:, bins] + 1e-4
    return np.asarray(chances / chances.sum(axis=0), np.float32)


class MaskCarrier:
    """Follows K objects, from a frame on which their (K, H, W) shares are given."""

    def __init__(self, sight: Sight, shares: Floats) -> None:
        self.memory = Memory(1 + len(shares))
        self.usual_change, self.away = 0.0, False
        self.other_shots: list[_Shot] = []
        """Those besides the latest in which a mask was given."""
        self.tell(sight, shares)

    def _resume(self, shot: _Shot) -> None:
        self.earlier, self.examined, self.latest = shot.earlier, shot.latest, shot.latest
        """The last two frames that were examined, and the last frame of the objects' shot."""
        self.shares = self.examined_shares = shot.shares
        self.origins: Floats | None = None
        """Where the latest frame's pixels were on the examined one."""

    def tell(self, sight: Sight, shares: Floats) -> None:
        """Take these shares as the truth for the current frame."""
        if self.away:
            self.other_shots = [*self.other_shots, self._shot()][1 - MAX_GIVEN :]
        self._resume(_Shot(sight, sight, shares))
        self.away, self.unremembered = False, 0
        size = shares.shape[2], shares.shape[1]
        xy = grid((0, 0), size, max(math.sqrt(math.prod(size) / FAR_CELLS), FINEST)).reshape(-1, 2)
        if around := _surroundings(shares, []):
            xy = np.concatenate([around.xy, xy])
        self.memory.tell(sight.cells(xy), _shares_at(shares, xy))

    def step(self, sight: Sight, hop: Hop, due: bool) -> Floats:
        """The shares on the next frame, which `hop` leads to. It is examined if that is `due`."""
        if self.away:
            hop = Hop.between(self.latest.picture, sight.picture)
        change = hop.change
        jumped = shots.jumps(change, self.usual_change)
        if jumped and not self._shot().shows(sight):
            self.away = True
            known = next((shot for shot in self.other_shots if shot.shows(sight)), None)
            if known is None:
                return np.zeros_like(self.shares)
            self.other_shots = [
                one for one in (*self.other_shots, self._shot()) if one is not known
            ]
            self._resume(known)
            hop = Hop.between(known.latest.picture, sight.picture)
        due |= jumped or self.away or change > FLOW_FAILS or hop.light is not None
        if not (self.away or hop.light):
            self.usual_change = (self.usual_change + change) / 2
        self.latest, self.away = sight, False
        areas = self.shares.sum(axis=(1, 2))
        self._carry(hop)
        explained = (self.shares * hop.explained).sum(axis=(1, 2))
        lost = explained <= LOST_BELOW * areas.clip(1)
        if due or (lost & (areas > FINEST**2)).any():
            self._examine(sight, hop, lost)
        return self.shares

    def _shot(self) -> _Shot:
        earlier = self.earlier if self.examined is self.latest else self.examined
        return _Shot(earlier, self.latest, self.shares)

    def _carry(self, hop: Hop) -> None:
        self.memory.follow(hop)
        self.origins = hop.origins if self.origins is None else warp(self.origins, hop.origins)
        self.shares = np.stack([warp(share, self.origins) for share in self.examined_shares])
        self.unremembered += 1

    def _examine(self, sight: Sight, hop: Hop, lost: NDArray[np.bool_]) -> None:
        found = []
        if lost.any():
            size = sight.encoded().size
            everywhere = sight.cells(grid((0, 0), size, STRIDE * 0.75).reshape(-1, 2))
            found = [self.memory.find(1 + int(k), everywhere) for k in np.flatnonzero(lost)]
        shares = np.zeros_like(self.shares)
        if around := _surroundings(self.shares, found):
            cells, window = sight.cells(around.xy), (slice(None), *around.window)
            voted = self._vote(cells, around, hop)
            assert self.origins is not None
            whole_way = Hop.along(self.origins, self.examined.picture, sight.picture)
            trust = whole_way.explained[around.window] * np.float32(FLOW_SHARE)
            mixed = voted + (self.shares[window] - voted) * trust
            mixed = _with_background(snapped(mixed, sight.picture[around.window])) ** SHARPEN
            shares[window] = mixed[1:] / mixed.sum(axis=0)
            if self.unremembered >= REMEMBER_EVERY and hop.light is None:
                self.memory.add(cells, _shares_at(shares, cells.xy))
                self.unremembered = 0
        self.shares = self.examined_shares = shares
        self.earlier, self.examined, self.origins = self.examined, sight, None

    def _vote(self, cells: Cells, around: _Surroundings, hop: Hop) -> Floats:
        """(K, h, w) shares of the window's pixels, by look and by motion."""
        scores = self.memory.affinity(cells)
        scores += MOTION_WEIGHT * _moves_like(
            hop.moves(cells.xy), _shares_at(self.shares, cells.xy)
        )
        leads = np.full((len(scores), *around.near.shape), HOPELESS, np.float32)
        leads[0] = 0
        leads[:, around.near] = (scores - scores.max(axis=0)).clip(HOPELESS)
        size = hop.residual[around.window].shape[::-1]
        odds = np.exp(np.stack([cv2.resize(lead / TEMPERATURE, size) for lead in leads]))
        return np.asarray(odds[1:] / odds.sum(axis=0))
