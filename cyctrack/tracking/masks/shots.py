"""Telling the objects' own shot from any other."""

import math

import numpy as np
import torch

from cyctrack.model.dense_head import STRIDE
from cyctrack.model.frames import Encoded
from cyctrack.tracking.masks.memory import grid

JUMP_FACTOR, JUMP_FLOOR = 2.0, 2.0
"""A picture jumps if it changes by this many times the usual, plus this many grey levels."""
PROBES = 576
"""Places of one frame that are looked for in the other."""
IN_STEP = 0.6
"""Neighbours move together if their moves differ by less than this share of their distance."""
KEPT_SHARE, CHANCE = 0.25, 0.12
"""A shot goes on while it keeps this share of its usual overlap, and more than this overlap.
Unrelated frames reach 0.02, or 0.11 if small and alike; violent motion leaves 0.3 or more."""


def jumps(change: float, usual: float) -> bool:
    """Whether a `Hop.change` is sudden enough to be a cut."""
    return change > JUMP_FACTOR * usual + JUMP_FLOOR


def overlap(a: Encoded, b: Encoded) -> float:
    """The share of `a` whose best matches anywhere in `b` keep their neighbours beside them."""
    spacing = max(math.sqrt(math.prod(a.size) / PROBES), 2 * STRIDE)
    probes, places = grid((0, 0), a.size, spacing), grid((0, 0), b.size, STRIDE).reshape(-1, 2)
    here, there = (
        frame.pyramid.describe(torch.from_numpy(xy).to(a.pixels.device).view(1, -1, 2), 1)[0]
        for frame, xy in ((a, probes), (b, places))
    )
    # In a small frame, the coarsest level says more about where a place is than what it shows.
    best = (here[:, :-1].flatten(1) @ there[:, :-1].flatten(1).T).argmax(1).cpu().numpy()
    # Features near the border know where it is, and so match there in any two frames.
    moves = (places[best].reshape(probes.shape) - probes)[1:-1, 1:-1]
    apart = np.linalg.norm([moves[1:, :-1], moves[:-1, 1:]] - moves[:-1, :-1], axis=-1)
    in_step = (apart < IN_STEP * spacing).all(axis=0)
    return float(in_step.mean()) if in_step.size else 1.0


def same_shot(earlier: Encoded, latest: Encoded, new: Encoded) -> bool:
    """Whether `new` shows the scene of two frames of one shot. A look-alike alone is too little."""
    return overlap(latest, new) > max(KEPT_SHARE * overlap(earlier, latest), CHANCE)
