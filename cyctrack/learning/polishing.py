"""The sub-pixel step for detected positions, on the source's own pixels."""

import torch
from torch import Tensor

from cyctrack.data.coordinates import Pixels
from cyctrack.learning.guide import Flags, Floats
from cyctrack.model.sampling import length
from cyctrack.tracking.points.subpixel import Patches, align, refine, take_patches


class Polisher:
    """Follows each point's patch from frame to frame, which takes out the detector's jitter."""

    def __init__(self) -> None:
        self.patches: Patches | None = None

    @torch.inference_mode()
    def polish(self, luma: Pixels, given: Floats, doubt: Floats, visible: Flags) -> Floats:
        """Improve (N, 2) positions in an (H, W) frame, which err by about (N,) `doubt` pixels."""
        xy, spread = torch.tensor(given).nan_to_num(), torch.tensor(doubt)
        if not (doubt * visible).any():
            self.patches = None
            return given
        if self.patches is None:
            self.patches = take_patches(luma, xy)
            return given
        fit = align(self.patches, luma, xy + self.patches.correction, torch.zeros(len(xy)))
        self.patches.correction *= (spread > 0)[:, None]
        polished: Tensor = refine(self.patches, fit, luma, xy, spread, torch.tensor(visible))
        # Round a small thing the patch holds the ground too, and lags. So it may not overrule.
        move = polished - xy
        move *= (spread / length(move)).clamp(max=1)[:, None]
        return given + move.numpy() * visible[:, None]
