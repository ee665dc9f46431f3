"""Video files, through PyAV."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.io.video.contrast import CONTRAST_SAMPLES, contrast_window, spread
from cyctrack.io.video.decoded import Converter, DecodedFrame, settled
from cyctrack.io.video.demuxing import open_stream, packets_of
from cyctrack.io.video.identity import files_digest
from cyctrack.io.video.index import Renumber
from cyctrack.io.video.probing import probe
from cyctrack.io.video.reader import Reader
from cyctrack.io.video.source import DamagedVideoError, Frame, Frames, SizeChangeError, Video


class VideoFile(Video):
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        self._probe, first = probe(path)
        self._converter = converter = Converter(first)
        self._first = settled(first)
        self._reader, self._lock = Reader(self._probe, self._first, True), threading.Lock()
        facts, self.size = self._probe, converter.size
        turned = converter.orientation.transpose
        self.pixel_aspect = 1 / facts.pixel_aspect if turned else facts.pixel_aspect
        self.timed = facts.timed
        self.expected_length = facts.stated_length or round(facts.seconds * facts.rate) or None
        if converter.deep_layout:
            converter.window = contrast_window(map(converter.deep, self._samples()))

    @cached_property
    def identity(self) -> str:
        return files_digest([self.path])

    def _ask[Answer](self, question: Callable[[Reader], Answer]) -> Answer:
        while True:
            reader = self._reader
            try:
                return question(reader)
            except Renumber as renumber:
                self._replace(reader, renumber)
            finally:
                self.length = self._reader.index.length

    def _replace(self, reader: Reader, renumber: Renumber) -> None:
        with self._lock:
            if self._reader is reader:
                self._reader = Reader(self._probe, self._first, renumber.predict)

    def _wrap(self, reader: Reader, index: int, frame: av.VideoFrame) -> Frame:
        size = self._converter.orientation.size((frame.width, frame.height))
        if size != self.size:
            raise SizeChangeError(self.name, index, self.size, size)
        time = self._time(index, reader.index.times[index] if self.timed else math.nan)
        return DecodedFrame(index, time, frame, self._converter)

    def _run(self, start: int, stop: int | None, backward: bool) -> Frames:
        while True:
            reader = self._reader
            if backward:
                frames = reader.backward(start, stop or 0)
            else:
                frames = reader.forward(start, math.inf if stop is None else stop)
            try:
                with closing(frames):
                    for index, frame in frames:
                        if reader is not self._reader:  # another thread found it misnumbered
                            break
                        yield self._wrap(reader, index, frame)
                        start, stop = (start, index) if backward else (index + 1, stop)
                    else:
                        return
            except Renumber as renumber:
                self._replace(reader, renumber)
            finally:
                self.length = self._reader.index.length

    def frames(self, start: int = 0, stop: int | None = None) -> Frames:
        return self._run(start, stop, backward=False)

    def frames_backward(self, start: int, stop: int) -> Frames:
        return self._run(start, stop, backward=True)

    def frame(self, index: int) -> Frame:
        def fetch(reader: Reader) -> Frame | None:
            frame = reader.one(index)
            return None if frame is None else self._wrap(reader, index, frame)

        self.check_range(index, None)
        if (frame := self._ask(fetch)) is None:
            raise self.past_the_end(index)
        return frame

    def count(self) -> int:
        return self._ask(Reader.count)

    def _own_times(self, start: int, stop: int | None) -> NDArray[np.float64]:
        def fetch(reader: Reader) -> NDArray[np.float64]:
            count = reader.numbered(math.inf if stop is None else stop)
            return np.array(reader.index.times[start:count])

        times = self._ask(fetch)
        return times if self.timed else np.full_like(times, math.nan)

    def _near(self, seconds: float, exactly: bool) -> Iterator[av.VideoFrame]:
        """Frames from that time, or from the keyframe before it. Quick, as they get no numbers."""
        with open_stream(self.path) as (container, stream), suppress(av.FFmpegError):
            begin = (container.start_time or 0) / av.time_base + seconds
            container.seek(int(begin * av.time_base))

            def decoded() -> Iterator[av.VideoFrame]:
                for packet in packets_of(container, stream):
                    with suppress(av.InvalidDataError):
                        yield from stream.decode(packet)
                yield from stream.decode(None)

            early = lambda frame: exactly and frame.time is not None and frame.time < begin  # noqa: E731
            yield from map(settled, dropwhile(early, decoded()))

    def _samples(self) -> Iterator[av.VideoFrame]:
        """Frames from all over the video: keyframes if it has enough, which need no index."""
        seen = set()
        yield self._first
        for share in np.linspace(0, 1, CONTRAST_SAMPLES):
            for frame in islice(self._near(share * self._probe.seconds, exactly=False), 1):
                seen.add(frame.pts)
                yield frame
        if len(seen) < CONTRAST_SAMPLES - 1:
            for index in spread(self.count()):
                with suppress(DamagedVideoError):
                    if sample := self._ask(lambda reader: reader.one(index)):  # noqa: B023
                        yield sample

    def excerpt(self, position: float, count: int, size: Size) -> list[Pixels]:
        skipped = position * max(self._probe.seconds - count / self._probe.rate, 0)
        pictures = [
            DecodedFrame(0, math.nan, frame, self._converter).rgb(size)
            for frame in islice(self._near(skipped, exactly=True), count)
        ]
        if len(pictures) < 2:  # it cannot seek, or its header overstates its length
            pictures = [frame.rgb(size) for frame in self.frames(0, count)]
        return pictures
