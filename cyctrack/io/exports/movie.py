"""Writing H.264 that plays in a browser, at the source's own timing."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryFile

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.files import atomic_path
from cyctrack.io.video.source import Video

TIME_BASE = Fraction(1, 90_000)
UNTIMED_RATE = 25
"""Frames per second at which a source without timestamps is played."""
MAX_STEP = 3600 * 90_000
"""Ticks for which a frame is shown, at most: an hour. MP4 cannot hold much longer gaps."""
ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "23"}
"""These videos are for checking results, and slower presets cost more than the tracking."""


@contextmanager
def movie_writer(
    path: Path, size: Size, pixel_aspect: Fraction = Fraction(1)
) -> Iterator[Callable[[Pixels, float], None]]:
    """Yield `write(pixels, time)` for (H, W, 3) frames. Odd sides gain one repeated line."""
    with (
        atomic_path(path) as temporary,
        av.open(f"file:{temporary}", "w", "mp4", options={"movflags": "+faststart"}) as container,
    ):
        stream = container.add_stream("libx264", UNTIMED_RATE, ENCODER_OPTIONS)
        codec, scaler = stream.codec_context, VideoReformatter()
        codec.width, codec.height = (side + side % 2 for side in size)
        codec.pix_fmt, stream.time_base = "yuv420p", TIME_BASE
        codec.time_base, codec.sample_aspect_ratio = TIME_BASE, pixel_aspect
        codec.thread_type = "FRAME"
        codec.colorspace = codec.color_primaries = codec.color_trc = 1  # BT.709
        origin, last, step = None, -1, round(1 / (UNTIMED_RATE * TIME_BASE))

        def mux(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = step  # only the last packet's matters
                container.mux(packet)

        def write(pixels: Pixels, time: float) -> None:
            nonlocal origin, last, step
            if origin is None:
                origin, last = time, 0
            else:
                if not math.isnan(time - origin):
                    step = round(min(max((time - origin) / TIME_BASE - last, 1), MAX_STEP))
                last += step
            if size[0] % 2 or size[1] % 2:
                pixels = np.pad(pixels, [(0, size[1] % 2), (0, size[0] % 2), (0, 0)], "edge")
            frame = scaler.reformat(
                av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
            frame.pts, frame.time_base = last, TIME_BASE
            mux(frame)

        yield write
        mux(None)


@contextmanager
def outward_movie_writer(
    path: Path, video: Video
) -> Iterator[Callable[[Pixels, float, bool], None]]:
    """Yield `write(pixels, time, backward)`, for work that goes back from a frame and then on.

    The backward frames arrive last first, so they wait on disk.
    """
    with (
        movie_writer(path, video.size, video.pixel_aspect) as write_frame,
        TemporaryFile(dir=path.parent) as spool,
    ):
        waiting: list[tuple[int, float]] = []

        def flush() -> None:
            while waiting:
                offset, time = waiting.pop()
                spool.seek(offset)
                write_frame(np.load(spool), time)

        def write(pixels: Pixels, time: float, backward: bool) -> None:
            if backward:
                waiting.append((spool.tell(), time))
                np.save(spool, pixels)
            else:
                flush()
                write_frame(pixels, time)

        yield write
        flush()
