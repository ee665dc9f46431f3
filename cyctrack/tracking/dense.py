"""Flow and visibility for every pixel: between neighbouring frames, or from one frame to all."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cyctrack.data.coordinates import Size
from cyctrack.errors import InputError
from cyctrack.io.exports.flow_files import FlowField
from cyctrack.io.video.source import Frame, Frames, Video
from cyctrack.model.dense_head import STRIDE
from cyctrack.model.devices import for_inference, mixed_precision
from cyctrack.model.frames import Encoded
from cyctrack.model.network import Network
from cyctrack.model.sampling import follow, inside, length, pixel_centres, sample, size_of
from cyctrack.model.threads import workers_for
from cyctrack.parallel import Workers
from cyctrack.tracking.presets import Preset
from cyctrack.tracking.variational import Vectors, refine, refine_upward, resize_vectors
from cyctrack.tracking.views import encode

CLOSES_WITHIN = 1.5
CLOSES_SHARE = 0.05
"""A round trip closes if it misses by under so many working pixels plus this share of its move."""
PIXELS_IN_FLIGHT = 2**23
"""Workers are limited so that, together, they hold about this many source pixels."""


class Link(NamedTuple):
    """How one frame maps onto another."""

    flow: Tensor
    """(1, 2, H, W) pixels."""
    visible: Tensor
    """(1, 1, H, W) in 0..1."""


def round_trip_closes(there: Tensor, back: Tensor, stride: int = 1) -> Tensor:
    """(1, 1, H, W): whether each place of the (1, 2, H, W) flow `there` comes home by `back`.

    Both flows are in pixels, at places `stride` pixels apart.
    """
    start = pixel_centres(size_of(there), there.device)[None]
    _, away, home = follow(start, [there / stride, back / stride])
    closes = length(home - start) < CLOSES_WITHIN / stride + CLOSES_SHARE * length(away - start)
    return (closes & inside(away, size_of(back)))[:, None]


def compose(first: Link, second: Link) -> Link:
    """Go by `first`, then by `second`."""
    xy = pixel_centres(size_of(first.flow), first.flow.device) + first.flow.movedim(1, -1)
    flow, visible = sample(torch.cat(second, dim=1), xy).split([2, 1], dim=1)
    return Link(first.flow + flow, first.visible.minimum(visible))


def link_both_ways(
    network: Network,
    a: Encoded,
    b: Encoded,
    iterations: int,
    guesses: tuple[Link, Link] | None = None,
    *,
    learned_mask: bool = True,
) -> tuple[Link, Link]:
    """From `a` to `b` and back. A pixel is visible if the network says so and its cycle closes."""
    flows = []
    for way, (source, target) in enumerate(((a, b), (b, a))):
        start = None
        if guesses:
            cells = pixel_centres(size_of(source.context), network.device, STRIDE)
            start = sample(guesses[way].flow, cells[None])
        with mixed_precision(network.device):
            flows.append(network.flow(source, target, iterations, start))
    forward, backward = (
        Link(
            there.flow,
            (there.logit.sigmoid() if learned_mask else 1.0)
            * round_trip_closes(there.flow, back.flow),
        )
        for there, back in (flows, flows[::-1])
    )
    return forward, backward


def link_one_way(network: Network, a: Encoded, b: Encoded, iterations: int) -> Link:
    """From `a` to `b`, with the way back tried for one iteration, on the cells alone.

    That step starts from the inverse flow, and strays from it where the match is false. It also
    strays along the edges of motion, so a pixel's odds of being visible are multiplied by the
    share of the cells round it that come home.
    """
    head = network.dense_head
    with mixed_precision(network.device):
        estimates, state = head(a, b, iterations)
        there, pixels = estimates[-1].flow, head.upsample(estimates[-1], state, a.size)
        cells, inverse = pixel_centres(size_of(there), there.device), -there
        for _ in range(2):
            inverse = -sample(there, cells + inverse.movedim(1, -1) / STRIDE)
        (back,), _ = head(b, a, 1, inverse)
    closes = round_trip_closes(there, back.flow, STRIDE).float()
    share = functional.avg_pool2d(closes, 3, 1, 1, count_include_pad=False)
    share = functional.interpolate(share, scale_factor=STRIDE, mode="bilinear")
    share = share[..., : a.size[1], : a.size[0]]
    return Link(pixels.flow, share / (share + (-pixels.logit).exp().clamp_(min=1e-6)))


def _vectors(flow: Tensor) -> Vectors:
    return np.asarray(cv2.merge(list(flow[0].cpu().numpy())), np.float32)


def _lands_inside(flow: Vectors) -> NDArray[np.bool_]:
    height, width = flow.shape[:2]
    x, y = cv2.split(flow)
    x += np.arange(width, dtype=np.float32) + 0.5
    y += np.arange(height, dtype=np.float32)[:, None] + 0.5
    return np.asarray((x >= 0) & (x <= width) & (y >= 0) & (y <= height))


class _Seen(NamedTuple):
    frame: Frame
    encoded: Encoded


class DenseFlow:
    def __init__(
        self, network: Network, preset: Preset, size: Size, resolution: int | None = None
    ) -> None:
        self.network, self.preset, self.size = for_inference(network), preset, size
        side = min(max(math.isqrt(size[0] * size[1]), preset.dense_side // 2), preset.dense_side)
        self.working_size = replace(preset, side=side).working_size(size, resolution)

    def fields(
        self, video: Video, source: int | None, start: int, stop: int | None
    ) -> Generator[FlowField]:
        most = max(PIXELS_IN_FLIGHT // (self.size[0] * self.size[1]), 1)
        count = 0
        with workers_for(self.network.device, most) as workers:
            if source is None:
                passes = [self._consecutive(video.frames(start, stop), workers)]
            else:
                video.frame(source)
                runs = video.frames_backward(start, source + 1), video.frames(source, stop)
                passes = [self._from_first(frames, workers) for frames in runs]
            for fields in passes:
                for field in fields:
                    count += 1
                    yield field
        if not count:
            raise InputError(f"{video.name}: flow needs at least two frames")

    def _look(self, frames: Frames, workers: Workers) -> Iterator[_Seen]:
        def look(frame: Frame) -> _Seen:
            return _Seen(frame, encode(self.network, frame.rgb(self.working_size)))

        with closing(frames):
            yield from workers.map(look, frames)

    def _link(
        self, a: _Seen, b: _Seen, guesses: tuple[Link, Link] | None = None
    ) -> tuple[Link, Link]:
        return link_both_ways(
            self.network, a.encoded, b.encoded, self.preset.dense_iterations, guesses
        )

    def _polish(self, link: Link, a: _Seen, b: _Seen) -> Link:
        """Refine a link on the working frames' pixels, where they are visible."""
        if not (warps := self.preset.variational_warps):
            return link
        source, target = ((seen.encoded.grey[0, 0] * 255).cpu().numpy() for seen in (a, b))
        flow = torch.from_numpy(refine(_vectors(link.flow), source, target, warps))
        flow = flow.to(link.flow.device).movedim(-1, 0)
        return link._replace(flow=link.flow.where(link.visible < 0.5, flow))

    def _field(self, link: Link, a: Frame, b: Frame) -> FlowField:
        """Bring a link to the source's size. Hidden pixels have nothing to be refined against."""
        coarse = _vectors(link.flow)
        flow = resize_vectors(coarse, self.size)
        visible = cv2.resize(link.visible[0, 0].cpu().numpy(), self.size) > 0.5
        if warps := self.preset.variational_warps:
            source, target = (np.ascontiguousarray(frame.luma()) for frame in (a, b))
            cv2.copyTo(refine_upward(coarse, source, target, warps), visible.view(np.uint8), flow)
        return FlowField(a.index, b.index, flow, visible & _lands_inside(flow), b.time)

    def _consecutive(self, frames: Frames, workers: Workers) -> Iterator[FlowField]:
        def field(pair: tuple[_Seen, _Seen]) -> FlowField:
            a, b = pair
            link = link_one_way(self.network, a.encoded, b.encoded, self.preset.dense_iterations)
            return self._field(link, a.frame, b.frame)

        return workers.map(field, pairwise(self._look(frames, workers)))

    def _from_first(self, frames: Frames, workers: Workers) -> Iterator[FlowField]:
        """Compose each hop onto the way so far, then try the direct jump from there.

        Where the jump's cycle closes it wins: it has no drift, and finds pixels that were hidden.
        """

        def hop(pair: tuple[_Seen, _Seen]) -> tuple[_Seen, _Seen, Link, Link]:
            a, b = pair
            forward, backward = self._link(a, b)
            return a, b, self._polish(forward, a, b), backward

        def chained() -> Iterator[tuple[Link, Frame, Frame]]:
            first = way = None
            for a, b, forward, backward in workers.map(hop, pairwise(self._look(frames, workers))):
                if first is None or way is None:
                    first, way = a, (forward, backward)
                else:
                    way = compose(way[0], forward), compose(backward, way[1])
                    there, back = map(
                        _prefer,
                        workers.submit(self._link, first, b, way).result(),
                        way,
                        strict=True,
                    )
                    way = there, back
                yield way[0], first.frame, b.frame

        return workers.map(lambda item: self._field(*item), chained())


def _prefer(direct: Link, chained: Link) -> Link:
    """The direct link where it is sure, unless the chain is intact and the two agree anyway."""
    apart = length((direct.flow - chained.flow).movedim(1, -1))[:, None] > CLOSES_WITHIN / 2
    sure = -functional.max_pool2d(-direct.visible, 3, 1, 1) > 0.9
    wins = sure & (apart | (chained.visible < 0.5))
    return Link(direct.flow.where(wins, chained.flow), direct.visible.where(sure, chained.visible))
