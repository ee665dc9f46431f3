"""Carrying each point's rotation, so that its mark can be matched as it would look now.

Rings of pixels round the point are compared, at every angle, with those of the frame before and
with those of the mark. The first gives the spin, and the second stops the angle from drifting.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cyctrack.model.frames import Encoded
from cyctrack.model.network import Network
from cyctrack.model.sampling import pixel_centres, ring, sample
from cyctrack.tracking.points.course import turned
from cyctrack.tracking.points.rows import Rows
from cyctrack.tracking.points.subpixel import read_windows
from cyctrack.tracking.points.templates import MARK, Looks, Matcher, Templates, Turned
from cyctrack.tracking.views import View, encode_images

ANGLES = 36
RINGS = torch.stack([ring(radius, ANGLES) for radius in (2.5, 5, 8, 12)])
"""(R, ANGLES, 2) working pixels."""
WINDOW = 64
"""Working pixels round a mark that are kept, to be turned."""
ALIKE_ABOVE = 0.6
"""The correlation at which two sets of rings give an angle."""
STIFFNESS = 0.5
"""Correlation lost per unit of 1 - cos, away from the expected angle."""
UPRIGHT = math.radians(18)
"""The network matches a mark that has turned less than this about as well as one that has not."""
STALE = math.radians(12)
"""The mark is turned anew when its point has turned this much further."""
GROUP = 16
"""Windows encoded at a time. It bounds memory, and the batch sizes that oneDNN compiles."""

_STEP = math.tau / ANGLES
_BINS = torch.arange(ANGLES) * _STEP


def _wrapped(angle: Tensor) -> Tensor:
    return (angle + math.pi) % math.tau - math.pi


def _rings(frame: Encoded, xy: Tensor) -> Tensor:
    """(N, 3 R, ANGLES) round (N, 2) positions, less each ring's mean, and of unit length."""
    around = (xy[:, None, None] + RINGS).to(frame.pixels.device)
    values = sample(frame.pixels, around[None])[0].transpose(0, 1).flatten(1, 2).cpu()
    values = values - values.mean(-1, keepdim=True)
    return values / (values.square().sum((1, 2), keepdim=True) + 2e-3).sqrt()


def _angles(known: Tensor, now: Tensor, expected: Tensor) -> tuple[Tensor, Tensor]:
    """How far rings `now` have turned from each of (N, K, ...) `known`, and how alike they are."""
    spectra = torch.fft.rfft(now)[:, None] * torch.fft.rfft(known).conj()
    alike = torch.fft.irfft(spectra.sum(2), ANGLES)
    best = (alike + STIFFNESS * (_BINS - expected[..., None]).cos()).argmax(-1, keepdim=True)
    before, peak, after = alike.gather(-1, (best + torch.arange(-1, 2)) % ANGLES).unbind(-1)
    fraction = ((after - before) / (4 * peak - 2 * (before + after)).clamp(min=1e-3)).clamp(-1, 1)
    return _wrapped((best[..., 0] + fraction) * _STEP), peak


@dataclass
class Turning(Rows):
    """The rotation of N points since their marks, in radians from x towards y."""

    angle: Tensor
    """(N,)."""
    spin: Tensor
    """(N,) per frame."""
    rings: Tensor
    """(N, 2, 3 R, ANGLES): on the mark's frame, and on the latest one."""
    rings_age: Tensor
    """(N,) frames between the latest of those and the next frame."""
    window: Tensor
    """(N, 3, WINDOW, WINDOW) uint8, of the mark's frame."""
    centre: Tensor
    """(N, 2): the mark in that window."""
    looks: Looks
    """(N, D): the mark's template, turned."""
    looks_angle: Tensor
    """(N,): by how much."""

    @classmethod
    def start(cls, view: View, memory: Templates) -> Self:
        windows, corners = read_windows(view.picture, memory.xy, WINDOW)
        angle, spin, looks_angle = (torch.zeros(len(memory)) for _ in range(3))
        rings = _rings(view.encoded, memory.xy)[:, None].repeat(1, 2, 1, 1)
        looks = Looks(memory.looks.values[:, MARK].clone())
        return cls(
            angle,
            spin,
            rings,
            torch.ones_like(angle),
            windows,
            memory.xy - corners,
            looks,
            looks_angle,
        )

    def marks(self, network: Network, matcher: Matcher) -> Turned | None:
        """The marks as they should look on the next frame, if any has turned."""
        angle = _wrapped(self.angle + self.spin)
        if not (rows := angle.abs() > UPRIGHT).any():
            return None
        stale = rows & (_wrapped(angle - self.looks_angle).abs() > STALE)
        offsets = pixel_centres((WINDOW, WINDOW)) - WINDOW / 2
        for part in filter(len, stale.nonzero()[:, 0].split(GROUP)):
            xy = turned(offsets, -angle[part, None, None]) + self.centre[part, None, None]
            images = sample(self.window[part] / 255, xy, mode="bicubic", padding="reflection")
            middle = torch.full((len(part), 2), WINDOW / 2)
            self.looks.values[part] = matcher.remember(encode_images(network, images), middle)
            self.looks_angle[part] = angle[part]
        return Turned(self.looks.values, rows)

    def coast(self) -> None:
        """Pass a frame that is not looked at."""
        self.angle[:] = _wrapped(self.angle + self.spin)
        self.rings_age += 1

    def commit(self, frame: Encoded, xy: Tensor, visible: Tensor) -> None:
        """Measure the turn of the (N,) `visible` points, at (N, 2) positions of the new frame."""
        now, expected = _rings(frame, xy), self.angle + self.spin
        angles, alike = _angles(
            self.rings, now, torch.stack([expected, self.spin * self.rings_age], dim=1)
        )
        (absolute, step), (anchored, stepped) = (
            angles.T,
            ((alike > ALIKE_ABOVE) & visible[:, None]).T,
        )
        step = (step / self.rings_age).where(stepped, self.spin * 0.7)
        angle = self.angle + step
        self.angle[:] = _wrapped(angle + _wrapped(absolute - angle) * anchored * 0.7)
        self.spin.lerp_(step, 0.7)
        self.rings_age.fill_(1)
        self.rings[:, 1] = now.where(visible[:, None, None], self.rings[:, 1])
