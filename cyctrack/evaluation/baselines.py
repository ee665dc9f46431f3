"""The trackers that `eval` can score: cyctrack itself, and the paper's two baselines."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cyctrack import api
from cyctrack.data.coordinates import Pixels
from cyctrack.errors import InputError
from cyctrack.io.video.source import resize
from cyctrack.model.network import Network
from cyctrack.model.sampling import inside, length, pixel_centres, sample
from cyctrack.tracking.dense import link_both_ways
from cyctrack.tracking.presets import Preset
from cyctrack.tracking.views import Framing, as_tensor, encode

Tracks = tuple[NDArray[Any], NDArray[np.bool_]]
PointTracker = Callable[[Pixels, NDArray[Any]], Tracks]
"""(T, H, W, 3) frames and (Q, 3) rows of frame, x, y to (Q, T, 2) tracks and (Q, T) visibility."""

DINO_MODEL = "facebook/dinov2-small"
DINO_PATCH = 14
DINO_CELLS = 32
"""Frames are scaled to this many patches a side."""
DINO_SHARPNESS = 50.0
DINO_RETURN = 1.5
"""Cells within which a match's own nearest neighbour must be the query, to count as visible."""
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def cyctrack_tracker(network: Network, preset: Preset) -> PointTracker:
    def tracker(frames: Pixels, queries: NDArray[Any]) -> Tracks:
        result = api.track(frames, queries, network, preset)
        return result.tracks, result.visible

    return tracker


def chained_flow(network: Network, preset: Preset) -> PointTracker:
    """The dense head alone, frame to frame. A point is lost for good once a round trip misses."""

    def tracker(frames: Pixels, queries: NDArray[Any]) -> Tracks:
        framing = Framing(preset, (frames.shape[2], frames.shape[1]))
        rows = torch.tensor(queries, dtype=torch.float32)
        starts = rows[:, 0].to(network.device)
        xy = framing.to_working(rows[:, 1:]).repeat(len(frames), 1, 1)
        visible = torch.ones_like(xy[..., 0], dtype=torch.bool)
        for way in (1, -1):
            times = [t for t in range(len(frames))[::way] if (t * way >= starts * way).any()]
            encoded = ((t, encode(network, resize(frames[t], framing.working_size))) for t in times)
            for (before, a), (now, b) in pairwise(encoded):
                link = link_both_ways(network, a, b, preset.dense_iterations, learned_mask=False)[0]
                step = sample(torch.cat(link, dim=1), xy[None, before])[0].T
                live = starts * way < now * way
                xy[now, live] = (xy[before] + step[:, :2])[live]
                visible[now, live] = (
                    visible[before] & (step[:, 2] > 0.5) & inside(xy[now], b.size)
                )[live]
        return framing.to_source(xy).transpose(0, 1).numpy(), visible.T.cpu().numpy()

    return tracker


def _nearest(descriptors: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
    """The (Q, 2) positions and (Q,) cells of the (M, C) features nearest to each descriptor."""
    cells = pixel_centres((DINO_CELLS, DINO_CELLS), features.device).flatten(0, 1)
    similarity = descriptors @ features.T
    best = similarity.argmax(1)
    nearby = length(cells - cells[best, None]) < 1.5
    return (similarity * DINO_SHARPNESS).masked_fill(~nearby, -torch.inf).softmax(1) @ cells, best


def dino_tracker(device: torch.device) -> PointTracker:
    """Nearest neighbours on DINOv2's patch features, each frame on its own."""
    try:
        from transformers import AutoModel
    except ImportError:
        raise InputError(
            'DINO-track needs the dino extra: pip install ".[dino]" in the checkout'
        ) from None
    model = AutoModel.from_pretrained(DINO_MODEL, use_safetensors=True).to(device).eval()
    mean, spread = (
        torch.tensor(values, device=device)[:, None, None]
        for values in (IMAGENET_MEAN, IMAGENET_SPREAD)
    )

    @torch.no_grad()
    def tracker(frames: Pixels, queries: NDArray[Any]) -> Tracks:
        @cache
        def features(time: int) -> Tensor:
            image = as_tensor(resize(frames[time], (DINO_CELLS * DINO_PATCH,) * 2), device)
            tokens = model(pixel_values=(image - mean) / spread).last_hidden_state[0, 1:]
            return functional.normalize(tokens, dim=1)

        scale = torch.tensor([frames.shape[2], frames.shape[1]], device=device) / DINO_CELLS
        origins = torch.tensor(queries[:, 1:], dtype=torch.float32, device=device) / scale
        tracks = torch.zeros(len(queries), len(frames), 2, device=device)
        visible = torch.zeros_like(tracks[..., 0], dtype=torch.bool)
        for start in np.unique(queries[:, 0]).astype(int).tolist():
            rows = torch.from_numpy(queries[:, 0] == start).to(device)
            grid = features(start).T.reshape(1, -1, DINO_CELLS, DINO_CELLS)
            descriptors = functional.normalize(sample(grid, origins[None, rows])[0].T, dim=1)
            for time in range(len(frames)):
                tracks[rows, time], best = _nearest(descriptors, features(time))
                home, _ = _nearest(features(time)[best], features(start))
                visible[rows, time] = length(home - origins[rows]) < DINO_RETURN
        return (tracks * scale).cpu().numpy(), visible.cpu().numpy()

    return tracker
