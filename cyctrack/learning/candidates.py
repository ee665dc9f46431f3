"""The few places in each frame where each point may be."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.learning.detector import STRIDE, Detector, as_input
from cyctrack.learning.footage import Footage, Shot, grey_of
from cyctrack.learning.guide import Floats, Guide, distance
from cyctrack.model.devices import for_inference, mixed_precision
from cyctrack.model.sampling import pixel_centres
from cyctrack.parallel import Workers

PEAKS = 6
SPAN = 5
"""Cells across a peak. Its chance is their sum, and its position their centre of mass."""
NOWHERE = -1e3
"""Both coordinates of a candidate that does not exist."""
FLOW = {"winSize": (9, 9), "maxLevel": 3, "criteria": (3, 8, 0.03)}
RETURNS_WITHIN = 1.0
"""Working pixels: a step counts if the way back ends this near its start."""
NEGLIGIBLE = 1e-4
"""The chance below which a peak's step is not worth measuring."""

_AROUND = (pixel_centres((SPAN, SPAN)) - 0.5 - SPAN // 2).flatten(0, 1).long()


class Candidates(NamedTuple):
    """For N points on T frames, K places: the detector's peaks, and last the guide's position."""

    xy: Floats
    """(T, N, K, 2) working pixels."""
    chance: Floats
    """(T, N, K), by the detector alone."""
    step: Floats
    """(T, N, K, 2): how the picture there moves to the next frame, or NaN if that is unclear."""
    absent: Floats
    """(T, N): the detector's chance that the point is not in view."""

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


def _peaks(logits: Tensor, guided: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`xy`, `chance` and `absent` of (N, h, w) log odds and (N, 2) guided positions."""
    total = functional.softplus(logits.flatten(1).logsumexp(1))
    padded = functional.pad(logits, [SPAN // 2] * 4, value=-torch.inf)
    rows = padded.unfold(1, SPAN, 1).amax(-1).unfold(2, SPAN, 1).amax(-1)
    tops = logits.where(logits == rows, -torch.inf).flatten(1)
    heights, index = tops.topk(PEAKS)
    width, last = logits.shape[2], torch.tensor(logits.shape[:0:-1]) - 1
    cells = torch.stack([index % width, index // width], dim=-1)
    own = (guided.nan_to_num() // STRIDE).long().clamp(min=0).minimum(last)
    cells = torch.cat([cells, own[:, None]], dim=1)[:, :, None] + _AROUND
    point = torch.arange(len(logits))[:, None, None]
    values = padded[point, cells[..., 1] + SPAN // 2, cells[..., 0] + SPAN // 2]
    weights, centres = values.softmax(-1)[..., None], (cells + 0.5) * STRIDE
    xy = (weights * centres).sum(2)
    xy[:, -1] = guided
    exists = torch.cat([heights, guided[:, :1]], dim=1).isfinite()
    chance = (values.logsumexp(-1) - total[:, None]).exp() * exists
    return xy.where(exists[..., None], NOWHERE), chance, (-total).exp()


def _steps(shot: Shot, starts: Floats) -> Floats:
    """(M, 2): how the picture at (M, 2) positions moves to the next frame, or NaN."""
    if shot.after is None or not len(starts):
        return np.full_like(starts, np.nan)
    now, then, starts = grey_of(shot.picture), grey_of(shot.after), starts - 0.5
    there, found, _ = cv2.calcOpticalFlowPyrLK(now, then, starts, None, **FLOW)  # type: ignore[call-overload]
    back, returned, _ = cv2.calcOpticalFlowPyrLK(then, now, there, None, **FLOW)  # type: ignore[call-overload]
    closes = (found & returned)[:, 0].astype(bool) & (distance(back, starts) < RETURNS_WITHIN)
    return np.where(closes[:, None], there - starts, np.nan)


@torch.inference_mode()
def _examine(detector: Detector, shot: Shot, guided: Floats) -> Candidates:
    device, (height, width) = detector.neck.weight.device, shot.picture.shape[:2]
    with mixed_precision(device):
        logits = detector(*(each.to(device) for each in as_input(shot.picture, shot.cues())))[0]
    logits = logits[:, : -(-height // STRIDE), : -(-width // STRIDE)].cpu().contiguous()
    xy, chance, absent = (part.numpy() for part in _peaks(logits, torch.tensor(guided)))
    step, wanted = np.full_like(xy, np.nan), chance > NEGLIGIBLE
    wanted[:, -1] = ((guided > 0) & (guided < (width, height))).all(1)
    step[wanted] = _steps(shot, xy[wanted])
    return Candidates(xy[None], chance[None], step[None], absent[None])


def find_candidates(
    detector: Detector, footage: Footage, frames: Sequence[int], guide: Guide, workers: Workers
) -> Generator[Candidates]:
    """Those of each of the `frames` in turn, as far as any damage."""
    quick = for_inference(detector, integers=True)
    with closing(footage.shots(frames)) as shots:
        pairs = zip(shots, guide.xy, strict=False)
        yield from workers.map(lambda pair: _examine(quick, *pair), pairs)
