"""Long real cycles. Tracks that come home after many hops teach the direct jump between their ends.

Hop by hop, the tracker follows a point through turning, bending and changing light that it could
not bridge in one jump, and that no warp imitates. A walk that returns along its own path is
evidence that it was right, and no gradient has to pass through the hops.
"""

from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.model.devices import mixed_precision
from cyctrack.model.frames import Encoded
from cyctrack.model.network import Network
from cyctrack.model.sampling import inside, length, sample, size_of, to_grey
from cyctrack.tracking.points.estimate import chance
from cyctrack.tracking.points.plain import step_plainly
from cyctrack.tracking.points.templates import Matcher
from cyctrack.tracking.presets import Matching
from cyctrack.training.clips import ClipPool
from cyctrack.training.config import LongCycleConfig
from cyctrack.training.known_legs import Legs
from cyctrack.training.scenes import FAR, MAIN, NEAR, Scenes, texture_at

TEACHER = Matching(
    easy_above=5.0,
    easy_frames=3,
    locating_steps=2,
    refresh_periods=(1, 6),
    agreement=3.0,
    consensus=0.7,
    refind_margin=2.0,
    caution=0.4,
)
"""Part of the recipe, and so spelled out: tuning a preset must not change what is taught."""
SURE = 0.54
"""The confidence that a point needs on every frame of the way, both out and back."""
SLACK = 0.5
"""Pixels of error that a verified track is not trusted to teach."""
MIN_TRACKS = 6
PATCH_SPACING = 3


class Walk(NamedTuple):
    """N points followed through T real frames."""

    frames: Tensor
    """(T, 3, S, S) uint8."""
    tracks: Tensor
    """(T, N, 2) pixels, on the CPU."""
    interest: Tensor
    """(N,): how much each point's look changes on the way, and so how much it can teach."""


def follow_through(network: Network, frames: list[Encoded], xy: Tensor) -> tuple[Tensor, Tensor]:
    """(T, N, 2) tracks and (T, N) confidence of (N, 2) positions on the first of `frames`."""
    matcher = Matcher(network, TEACHER)
    memory = matcher.start(frames[0], xy.cpu())
    tracks, scores = [memory.xy.clone()], [memory.score.clone()]
    for frame in frames[1:]:
        step_plainly(matcher, memory, frame)
        tracks.append(memory.xy.clone())
        scores.append(memory.score.clone())
    return torch.stack(tracks).to(xy.device), chance(torch.stack(scores)).to(xy.device)


def lively_points(frames: Tensor, count: int) -> Tensor:
    """(count, 2) textured points on the first of (T, 3, S, S) frames, mostly where they change."""
    grey = to_grey(frames[:3] / 255)
    change = functional.avg_pool2d((grey[1:] - grey[:1]).abs().mean(0, keepdim=True), 8)
    xy = torch.rand(1, 16 * count, 2, device=frames.device) * frames.shape[-1]
    odds = texture_at(frames[:1] / 255, xy) * (sample(change, xy, size_of(frames))[:, 0] + 2e-3)
    return xy[0, odds[0].multinomial(count)]


@torch.no_grad()
def walk(network: Network, frames: Tensor, xy: Tensor, config: LongCycleConfig) -> Tensor:
    """Follow (N, 2) points through (T, 3, H, W) uint8 frames, and then afresh from the end back.

    Returns the (T, M, 2) tracks of those that came home along the way they went. The walk sees the
    frames at the tracker's working size, and its pupil mostly smaller, so the walk knows better.
    """
    height, width = frames.shape[2:]
    scale, size = config.side / height, (config.side, config.side * width // height)
    images = (functional.interpolate(frame[None] / 255, size, mode="bicubic") for frame in frames)
    with mixed_precision(network.device):
        encoded = [network.encode(image) for image in images]
    out, confidence = follow_through(network, encoded, xy * scale)
    out = out[:, confidence.amin(0) > SURE]
    if not out.shape[1]:
        return out
    back, confidence = follow_through(network, encoded[::-1], out[-1])
    stray = length(back.flip(0) - out).amax(0) / scale
    return out[:, (confidence.amin(0) > SURE) & (stray < config.tolerance)] / scale


def appearance_change(frames: Tensor, xy: Tensor) -> Tensor:
    """(N,): how much the patches at (2, N, 2) positions of (2, 3, H, W) uint8 frames differ."""
    steps = torch.arange(-2, 3, device=xy.device) * PATCH_SPACING
    patches = sample(frames / 255, xy[:, :, None] + torch.cartesian_prod(steps, steps))
    return (patches[0] - patches[1]).abs().mean((0, 2))


class Jumps(NamedTuple):
    """Verified tracks on the V frames that B scenes use as backgrounds."""

    frames: Tensor
    """(B, V, 3, S, S) uint8."""
    xy: Tensor
    """(B, V, N, 2) pixels."""
    centres: Tensor
    """(B, V, 2): the track that each scene looks at."""

    def legs(self, scenes: Scenes, source: int, target: int) -> Legs:
        """The legs between two views of scenes built on these frames."""
        warps = scenes.warps[:, :, 0]
        start, end = (warps[:, view].to_view(self.xy[:, view]) for view in (source, target))
        unmoved = self.xy[:, source] - self.centres[:, source, None] + self.centres[:, target, None]
        decoy = warps[:, target].to_view(unmoved)
        weight = scenes.shows(source, start, 0).float()
        return Legs(
            start, end, scenes.shows(target, end, 0), decoy, weight, torch.full_like(weight, SLACK)
        )


class Walks:
    """The latest walks, each drawn from in proportion to how much it has to teach."""

    def __init__(self, config: LongCycleConfig, teacher: Network, pool: ClipPool) -> None:
        self.config, self.teacher, self.pool, self.rng = config, teacher, pool, pool.rng
        self.walks: deque[Walk] = deque(maxlen=config.memory)
        self.odds: deque[float] = deque(maxlen=config.memory)

    def explore(self) -> None:
        """Walk some clips, laid side by side as one video, and keep the tracks that come home."""
        config, side = self.config, self.pool.config.frame_size
        # Short walks keep the points on limbs and edges, which seldom last a long one.
        hops = self.rng.randint(max(config.hops // 3, 2), config.hops)
        clips = [self.pool.stretch(hops + 1, config.max_gap) for _ in range(config.clips)]
        starts = torch.stack([lively_points(clip, config.points) for clip in clips])
        starts[..., 0] += torch.arange(len(clips), device=starts.device)[:, None] * side
        frames = torch.cat(clips, dim=-1)
        tracks = walk(self.teacher, frames, starts.flatten(0, 1), config)
        changes = appearance_change(frames[[0, -1]], tracks[[0, -1]]).cpu() + 1e-3
        for index, clip in enumerate(clips):
            local = tracks.cpu() - torch.tensor([index * side, 0])
            kept = inside(local, (side, side)).all(0)
            if kept.sum() >= MIN_TRACKS:
                moves = local[:, kept].diff(dim=0)
                own = length(moves - moves.median(1, keepdim=True).values).mean(0)
                interest = changes[kept] * (own.clamp(max=2) + 0.2)
                self.walks.append(Walk(clip, local[:, kept], interest))
                self.odds.append(float(interest.sum()))

    def draw(self, batch: int, points: int, side: int) -> Jumps:
        """Jumps for `batch` scenes, each with `points` tracks that fit a view of `side`."""
        views, parts = [], []
        for frames, tracks, interest in self.rng.choices(self.walks, self.odds, k=batch):
            last = len(frames) - 1
            first = self.rng.randint(0, last // 4)
            times = [0] * 3
            times[MAIN], times[NEAR] = first, min(first + self.rng.randint(1, 3), last)
            times[FAR] = self.rng.randint((first + last + 1) // 2, last)
            times = self.rng.choice([times, [last - time for time in times]])
            xy = tracks[times]
            centre = xy[:, interest.square().multinomial(1)]
            nearby = (xy - centre).abs().amax((0, 2)) < side * 0.7
            chosen = (interest * nearby).multinomial(points, replacement=True)
            views += [frames[time] for time in times]
            parts.append((xy[:, chosen], centre[:, 0]))
        xy, centres = (torch.stack(part).to(self.pool.device) for part in zip(*parts, strict=True))
        centres = centres + torch.randn_like(centres[:, :1]) * side / 10
        return Jumps(torch.stack(views).unflatten(0, (batch, -1)), xy, centres)
