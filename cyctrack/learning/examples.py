"""The bounded set of labelled frames that a detector is fitted to, and the crops cut from them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels
from cyctrack.learning.footage import Shot
from cyctrack.learning.ground import Ground, reground
from cyctrack.learning.guide import Flags, Floats, distance
from cyctrack.learning.posing import FREE_TURN, MIN_TURN

MAX_EXAMPLES = 240
MAX_BYTES = 400 * 2**20
"""Frames that are held for fitting, and their memory at most."""
CROP = 128
NEAR_LABEL = 0.6
"""The share of crops that are cut round a label. The others show what the point is not."""
FROM_MARKS = 0.25
"""Of those: marks are few, but they alone have not drifted."""
LURES = 24
"""Places in each frame that might be taken for a point."""
DROP_CUE = 0.2
"""How often each cue is blanked, so that a subject at rest or a moving camera is no surprise."""
COVER = 0.08
"""How often a label is covered by a piece of another picture, to teach what hidden looks like."""
COVER_RADII = 14, 48
REGROUND, SLIDE = 0.4, 40
"""How often the ground under a crop is slid, if it is known, and by about how many pixels."""
UPRIGHT = 0.3
"""The share of crops that hardly turn, even if the subject does: that may have been misjudged."""
SHEAR, GAIN, TINT, BRIGHTNESS = 0.06, 0.2, 0.04, 16


class Labels(NamedTuple):
    """What the detector is to be taught of N points, on T frames or on one."""

    xy: Floats
    """(T, N, 2) working pixels, or NaN."""
    marked: Flags
    hidden: Flags
    """(T, N). A point that is neither placed nor hidden teaches nothing."""
    lures: Floats
    """(T, N, 2): the likeliest wrong place, or NaN. For a hidden point, the tracker's guess."""


class Example(NamedTuple):
    picture: Pixels
    cues: Pixels
    labels: Labels
    lures: Floats
    """(M, 2) working pixels."""
    ground: Ground | None
    """None unless the camera is still."""


def choose_frames(labels: Labels, pixels: int) -> NDArray[np.int64]:
    """The marked frames, and others spread evenly along each point's path, not through time."""
    most = int(np.clip(MAX_BYTES // (5 * pixels), 8, MAX_EXAMPLES))
    marked = np.flatnonzero((labels.marked | labels.hidden).any(1))
    marked = marked[np.linspace(0, len(marked) - 1, min(len(marked), most)).round().astype(int)]
    moved = distance(labels.xy, np.roll(labels.xy, 1, axis=0))
    news = (0.5 + np.fmin(moved, 4)) * np.isfinite(labels.xy[..., 0])
    path = (news / news.sum(0).clip(min=1)).sum(1).cumsum()
    stops = np.linspace(0, path[-1], most - len(marked) + 2)[1:-1]
    return np.union1d(marked, path.searchsorted(stops))


def example_of(shot: Shot, labels: Labels, seed: Sequence[int]) -> Example:
    """Half its lures are anywhere, and half where something moves."""
    cues = shot.cues()
    moving = cues[::4, ::4].max(-1).astype(np.float64) ** 2 + 1e-3
    chances = (moving / moving.sum() + 1 / moving.size).ravel() / 2
    cells = np.random.default_rng(seed).choice(moving.size, LURES, p=chances)
    anywhere = np.column_stack(np.unravel_index(cells, moving.shape)[::-1]).astype(np.float32) * 4
    known = labels.lures[np.isfinite(labels.lures[:, 0])]
    known = np.tile(known, (LURES // max(len(known), 1), 1))
    still = shot.backdrop if cues[..., 0].any() else None
    ground = still and Ground.under(labels.xy, still, cues[..., 0])
    return Example(shot.picture, cues, labels, np.concatenate([anywhere, known]), ground)


def drop_left_behind(examples: Sequence[Example]) -> None:
    """Unlabel, in place, what stayed on the ground when the marked thing moved on."""
    grounded = [(each.labels, each.ground) for each in examples if each.ground]
    if grounded:
        standouts = [
            np.where(labels.marked, ground.standout, np.nan) for labels, ground in grounded
        ]
        at_marks = np.fmin.reduce(standouts)
        for labels, ground in grounded:
            labels.xy[ground.holds(at_marks)] = np.nan


class Crop(NamedTuple):
    picture: Pixels
    cues: Pixels
    xy: Floats
    """(N, 2) in the crop's pixels. NaN where a point is known not to be in it."""
    taught: Flags
    """(N,): whether anything is known of each point."""


def _warped(pixels: Pixels, matrix: Floats) -> Pixels:
    crop = cv2.warpAffine(pixels, matrix, (CROP, CROP), borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(crop, np.uint8)


class Cropper:
    """Cuts random crops, which turn and zoom by up to (2,) `change`, as `Habits` has it."""

    def __init__(self, examples: Sequence[Example], change: Floats) -> None:
        self.examples, self.change = examples, change
        placed = np.array([np.isfinite(each.labels.xy[:, 0]) for each in examples])
        marked = np.array([each.labels.marked | each.labels.hidden for each in examples])
        self.labelled = [np.flatnonzero(column) for column in (placed | marked).T]
        self.marked = [np.flatnonzero(column) for column in marked.T]
        self.points = np.flatnonzero((placed | marked).any(0))

    def _subject(self, rng: np.random.Generator) -> tuple[Example, Floats]:
        """A frame and a place in it, so that every point gets the same attention."""
        point, near = rng.choice(self.points), rng.random() < NEAR_LABEL
        from_marks = near and len(self.marked[point]) and rng.random() < FROM_MARKS
        choices = (self.marked if from_marks else self.labelled)[point]
        example = self.examples[int(rng.choice(choices))]
        centre = (example.labels.lures if example.labels.hidden[point] else example.labels.xy)[
            point
        ]
        if not near or np.isnan(centre[0]):
            centre = example.lures[rng.integers(len(example.lures))]
        return example, centre

    def _warp(
        self, example: Example, centre: Floats, rng: np.random.Generator, zoom: float = 1
    ) -> Crop:
        turn, growth = rng.uniform(-1, 1, 2) * self.change
        if self.change[0] > FREE_TURN and rng.random() < UPRIGHT:
            turn *= MIN_TURN / self.change[0]
        linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        linear = zoom * np.exp(growth) * linear @ (np.eye(2) + rng.normal(0, SHEAR, (2, 2)))
        shift = CROP * rng.uniform(0.25, 0.75, 2) - linear @ centre
        matrix = np.column_stack([linear, shift + linear.sum(1) / 2 - 0.5])
        picture, cues = (_warped(each, matrix) for each in (example.picture, example.cues))
        xy = (example.labels.xy @ linear.T + shift).astype(np.float32)
        taught = np.isfinite(xy[:, 0]) | example.labels.hidden
        ground, shown = example.ground, ((xy > 0) & (xy < CROP)).all(1)
        if ground and (ground.lifted & shown).any() and rng.random() < REGROUND:
            matrix[:, 2] += rng.normal(0, SLIDE, 2)
            picture = reground(picture, cues[..., 0], _warped(ground.picture, matrix))
            xy[~ground.lifted], taught = np.nan, ground.lifted
        return Crop(picture, cues, xy, taught)

    def _cover(self, crop: Crop, rng: np.random.Generator) -> None:
        """Lay a disc over a point: a piece of some frame, which is no point's likeness."""
        example = self.examples[int(rng.integers(len(self.examples)))]
        place = rng.random(2, np.float32) * example.picture.shape[1::-1]
        other = self._warp(example, place, rng, rng.uniform(0.4, 3))
        inside = crop.xy[((crop.xy > 0) & (crop.xy < CROP)).all(1)]
        if len(inside):
            radius = rng.uniform(*COVER_RADII)
            centre = (rng.choice(inside) + rng.uniform(-0.5, 0.5, 2) * radius).astype(np.float32)
            y, x = np.ogrid[:CROP, :CROP]
            disc = np.hypot(x - centre[0], y - centre[1]) < radius
            shown = (distance(other.xy, centre) < radius).any() or rng.random() < 0.5
            crop.picture[disc] = 255 - other.picture[disc] if shown else other.picture[disc]
            crop.cues[disc] = (
                np.abs(other.picture[disc][:, :2] - rng.uniform(0, 255)) * rng.random()
            )
            crop.xy[distance(crop.xy, centre) < radius] = np.nan

    def cut(self, rng: np.random.Generator) -> Crop:
        crop = self._warp(*self._subject(rng), rng)
        if rng.random() < COVER:
            self._cover(crop, rng)
        gains = np.exp(rng.uniform(-GAIN, GAIN) + rng.uniform(-TINT, TINT, 3))
        light = np.column_stack([np.diag(gains), np.full(3, rng.uniform(-1, 1) * BRIGHTNESS)])
        strengths = np.diag(np.exp(rng.uniform(-0.4, 0.4, 2)) * (rng.random(2) > DROP_CUE))
        return crop._replace(
            picture=cv2.transform(crop.picture, light).view(np.uint8),
            cues=cv2.transform(crop.cues, strengths).view(np.uint8),
        )
