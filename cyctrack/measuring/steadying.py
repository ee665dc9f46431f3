"""Taking a camera's motion out of tracks, by points that are known to stand still."""

from typing import NamedTuple

import numpy as np

from cyctrack.measuring.geometry import fix_a_plane, homography_rows, normaliser, transform
from cyctrack.measuring.units import Floats

MODELS = {
    1: ("shift", np.eye(8)[[2, 5]]),
    2: (
        "shift, roll and zoom",
        np.array([[1, 0, 0, 0, 1, 0, 0, 0], [0, -1, 0, 1, 0, 0, 0, 0], *np.eye(8)[[2, 5]]]),
    ),
    4: ("perspective", np.eye(8)),
}
"""By the points that each needs: its name, and how it may change a homography's entries."""
IDENTITY = np.eye(3).ravel()[:8]
STRAY = 1.0
"""Pixels off the fit at which a point counts half, so that one that slips is outvoted."""
REFITS = 8
EXPLAINED = 0.3
"""Pixels of misfit under which perspective would add more noise than it takes out."""
SPREAD = 0.1
"""How far from a line, as `fix_a_plane` counts, points must be to give perspective."""
MAX_REFERENCES = 200
BLOCK = 50_000
"""Samples fitted at once, which bounds memory."""


class Steadied(NamedTuple):
    maps: Floats
    """(T, 3, 3) from each frame to the anchor frame; NaN where too few points are seen."""
    model: str
    misfit: Floats
    """(K,) RMS pixels by which each point still moves."""


def _fit_block(seen: Floats, home: Floats, needed: int, stray: float) -> Floats:
    """(T, 3, 3) that take (T, K, 2) to (K, 2), both normalised, and NaN where unknown."""
    known = np.isfinite(seen + home).all(-1)
    seen, home, basis = np.nan_to_num(seen), np.nan_to_num(home), MODELS[needed][1]
    rows = (homography_rows(seen, home) @ basis.T).reshape(len(seen), -1, len(basis))
    wanted, weight = (home - seen).reshape(len(seen), -1, 1), known.astype(float)
    for _ in range(REFITS):
        weighted = rows.swapaxes(1, 2) * weight.repeat(2, 1)[:, None]
        change = np.linalg.solve(weighted @ rows + 1e-12 * np.eye(len(basis)), weighted @ wanted)
        squares = ((rows @ change - wanted).reshape(seen.shape) ** 2).sum(-1)
        weight = known / (1 + squares / stray**2)
    entries = np.pad(IDENTITY + change[..., 0] @ basis, [(0, 0), (0, 1)], constant_values=1)
    entries[known.sum(1) < needed] = np.nan
    return np.asarray(entries.reshape(-1, 3, 3))


def _fit(tracks: Floats, anchor: int, needed: int) -> tuple[Floats, Floats]:
    """The maps, and (T, K, 2) of what they leave. Points that come into view later join in."""
    home = tracks[anchor].copy()
    scaled = normaliser(home[np.isfinite(home).all(1)])
    blocks = np.array_split(transform(scaled, tracks), 1 + tracks[..., 0].size // BLOCK)
    while True:
        target = transform(scaled, home)
        fits = [_fit_block(block, target, needed, STRAY * scaled[0, 0]) for block in blocks]
        maps = np.linalg.inv(scaled) @ np.concatenate(fits) @ scaled
        steady = transform(maps, tracks)
        joining = np.isnan(home[:, 0]) & np.isfinite(steady[..., 0]).any(0)
        if not joining.any():
            return maps, steady - home
        home[joining] = np.nanmedian(steady[:, joining], 0)


def _rms(left: Floats) -> Floats:
    squares = (left**2).sum(-1)
    return np.asarray(np.sqrt(np.nansum(squares, 0) / np.isfinite(squares).sum(0).clip(1)))


def steady(tracks: Floats, anchor: int) -> Steadied:
    """The camera, from (T, K, 2) square pixels of still points, NaN where hidden.

    At least one of them is seen on frame `anchor`.
    """
    start = tracks[anchor][np.isfinite(tracks[anchor]).all(1)]
    needed = min(len(start), 2)
    maps, left = _fit(tracks, anchor, needed)
    # The median, so that one stray point does not decide.
    unexplained = np.median(_rms(left)) > EXPLAINED
    extremes = np.unique((start @ [[1, 1, -1, -1], [1, -1, 1, -1]]).argmax(0))
    if unexplained and fix_a_plane(start if len(start) <= 12 else start[extremes], SPREAD):
        needed = 4
        maps, left = _fit(tracks, anchor, needed)
    return Steadied(maps, MODELS[needed][0], _rms(left))
