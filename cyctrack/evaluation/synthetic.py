"""Rendered videos whose true tracks are known exactly. No training uses them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.evaluation.point_data import Entry, Labelled
from cyctrack.model.sampling import inside, length, pixel_centres, sample

Look = Literal["pebbles", "speckle", "cells"]
VIDEOS = 8


def texture(side: int, look: Look, rng: np.random.Generator) -> Tensor:
    """A (3, side, side) picture in 0..1."""

    def noise(pixels: float, channels: int = 1) -> Tensor:
        cells = math.ceil(side / pixels) + 1
        coarse = torch.from_numpy(rng.standard_normal((1, channels, cells, cells), np.float32))
        return functional.interpolate(coarse, side, mode="bicubic")[0]

    if look == "speckle":
        return (0.45 + 0.2 * noise(2.5)).clamp(0, 1).expand(3, -1, -1)
    if look == "cells":
        return (0.35 + 0.035 * (noise(9) * 4 - 4).sigmoid() + 0.006 * noise(4)).expand(3, -1, -1)
    picture = torch.from_numpy(rng.uniform(0.2, 0.8, (3, 1, 1))).float() + 0.08 * noise(60, 3)
    for pixels in (32, 14, 7):
        colour = picture + 0.12 * noise(3 * pixels, 3) + 0.12 * noise(3 * pixels)
        picture = picture.lerp(colour, ((noise(pixels) - 0.5) * pixels).sigmoid())
    return (picture + 0.02 * noise(3)).clamp(0, 1)


@dataclass(frozen=True)
class Layer:
    """A rigid picture that slides, turns and zooms."""

    picture: Tensor
    """(3, S, S)."""
    poses: Tensor
    """(T, 4): its centre's x and y in the frame, its turn in radians, and its zoom."""
    radii: tuple[float, float] = (math.inf, math.inf)
    """Of its elliptical outline, in its own pixels."""

    def _matrix(self, time: int) -> Tensor:
        turn, zoom = self.poses[time, 2:].tolist()
        return zoom * torch.tensor(
            [[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]]
        )

    def to_frame(self, own: Tensor, time: int) -> Tensor:
        return own @ self._matrix(time) + self.poses[time, :2]

    def to_own(self, xy: Tensor, time: int) -> Tensor:
        return (xy - self.poses[time, :2]) @ self._matrix(time).inverse()

    def opacity(self, own: Tensor) -> Tensor:
        edge = (1 - length(own / own.new_tensor(self.radii))) * min(*self.radii, 1e6)
        return (edge + 0.5).clamp(0, 1)


@dataclass(frozen=True)
class Scene:
    layers: list[Layer]
    """Back to front."""
    size: Size
    noise: float = 0.01
    """Of the sensor, in grey levels of 0..1."""

    def __len__(self) -> int:
        return len(self.layers[0].poses)

    def frames(self) -> Iterator[Pixels]:
        centres, grain = pixel_centres(self.size), torch.Generator().manual_seed(0)
        for time in range(len(self)):
            image = torch.zeros(3, *self.size[::-1])
            for layer in self.layers:
                reach = min(max(layer.radii) * float(layer.poses[time, 3]) + 2, 1e6)
                x, y = layer.poses[time, :2].tolist()
                rows, columns = (
                    slice(max(int(at - reach), 0), max(int(at + reach) + 1, 0)) for at in (y, x)
                )
                own = layer.to_own(centres[rows, columns], time)
                if own.numel():
                    colours = sample(
                        layer.picture[None],
                        own[None] + layer.picture.shape[-1] / 2,
                        padding="reflection",
                    )
                    image[:, rows, columns].lerp_(colours[0], layer.opacity(own))
            image += self.noise * torch.randn(image.shape[1:], generator=grain)
            yield (image.clamp(0, 1) * 255).round().byte().movedim(0, -1).contiguous().numpy()

    def tracks(self, xy: Tensor, time: int = 0) -> tuple[Tensor, Tensor]:
        """(N, T, 2) pixel positions and (N, T) visibility of what is at (N, 2) `xy` on a frame."""

        def on_top(points: Tensor, moment: int) -> Tensor:
            covers = torch.stack(
                [layer.opacity(layer.to_own(points, moment)) > 0.5 for layer in self.layers]
            )
            return (covers * torch.arange(len(covers))[:, None]).amax(0)

        owner, tracks, visible = on_top(xy, time), [], []
        for moment in range(len(self)):
            moved = torch.stack(
                [layer.to_frame(layer.to_own(xy, time), moment) for layer in self.layers]
            )
            tracks.append(moved[owner, torch.arange(len(xy))])
            visible.append(inside(tracks[-1], self.size) & (on_top(tracks[-1], moment) == owner))
        return torch.stack(tracks, dim=1), torch.stack(visible, dim=1)


def random_scene(
    seed: int, length: int = 48, size: Size = (256, 256), look: Look = "pebbles"
) -> Scene:
    """A drifting background behind four wandering ellipses."""
    rng, side = np.random.default_rng(seed), min(size)

    def wander(centre: list[float], spans: list[float]) -> Tensor:
        phases, periods = rng.uniform(0, math.tau, 4), rng.uniform(50, 130, 4)
        swing = np.sin(np.arange(length)[:, None] * math.tau / periods + phases)
        return torch.from_numpy(centre + swing * spans).float()

    middle = [size[0] / 2, size[1] / 2, 0, 1]
    layers = [
        Layer(
            texture(round(1.5 * max(size)), look, rng),
            wander(middle, [side / 8, side / 12, 0.1, 0.1]),
        )
    ]
    for _ in range(4):
        place = [*(rng.uniform(0.3, 0.7, 2) * size), rng.uniform(0, math.tau), 1]
        long, short = side * rng.uniform(0.1, 0.22), side * rng.uniform(0.05, 0.12)
        poses = wander(place, [size[0] / 3.5, size[1] / 4, 0.5, 0.2])
        layers.append(Layer(texture(side // 2, look, rng), poses, (long, short)))
    return Scene(layers, size)


def labelled_scene(seed: int, length: int = 48, look: Look = "pebbles") -> Labelled:
    """A random scene with 48 tracks, half of them on its ellipses."""
    scene, rng = random_scene(seed, length, look=look), np.random.default_rng(seed)
    on_layers = [
        layer.to_frame(torch.from_numpy(rng.uniform(-0.6, 0.6, (6, 2)) * layer.radii).float(), 0)
        for layer in scene.layers[1:]
    ]
    anywhere = torch.from_numpy(rng.uniform(0.05, 0.95, (24, 2)) * scene.size).float()
    tracks, visible = scene.tracks(torch.cat([anywhere, *on_layers]))
    return Labelled(scene.frames(), tracks.numpy() / scene.size, visible.numpy())


def synthetic_videos() -> Iterator[Entry]:
    return ((f"scene-{seed}", partial(labelled_scene, seed)) for seed in range(VIDEOS))
