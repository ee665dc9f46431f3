"""Video files, through PyAV. Frames are numbered by decoding them: headers are not believed."""

import math
import os
import zlib
from array import array
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from itertools import chain, dropwhile, islice
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags as FormatFlags
from av.stream import Disposition

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.io.video.contrast import contrast_window
from cyctrack.io.video.decoded import Converter, DecodedFrame, first_plane, is_deep_grey
from cyctrack.io.video.source import (
    DamagedVideoError,
    Frames,
    UnreadableVideoError,
    Video,
    check_size,
)

BUFFER_BYTES = 300 * 2**20
BUFFER_FRAMES = 256
"""Going backward holds at most this much decoded video, and at most this many frames."""
NO_STAMP = -(2**63)
LEADING_ERRORS = 300
"""Packets that may fail before the first frame, as in a recording that begins between keyframes."""

Decoded = Generator[av.VideoFrame, None, None]


def _checksum(frame: av.VideoFrame) -> int:
    return zlib.crc32(first_plane(frame)[::8].tobytes())


def _stated_bytes(path: Path, stream: av.VideoStream) -> int:
    """How long the file should be. Matroska, AVI and MP4 readers stop silently where it is cut."""
    with path.open("rb") as file:
        head = file.read(256)
    segment = head.find(b"\x18\x53\x80\x67") + 4
    if head.startswith(b"\x1a\x45\xdf\xa3") and 4 <= segment < len(head) - 8:
        width = 9 - head[segment].bit_length()
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(head[segment : segment + width]) & unknown
        return 0 if size == unknown else segment + width + size
    if head.startswith(b"RIFF"):
        size = int.from_bytes(head[4:8], "little")
        return 0 if size == 2**32 - 1 else size
    last = stream.index_entries[-1] if len(stream.index_entries) else None
    return last.pos + last.size if last else 0


class VideoFile(Video):
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        # What forward decoding saw: 20 bytes a frame, with which any seek can be verified.
        self._stamps, self._checksums, self._times = array("q"), array("I"), array("d")
        self._keyframes = [0]
        with self._open() as (container, stream):
            codec = stream.codec_context
            check_size(self.name, (codec.width or 1, codec.height or 1))
            try:
                first = next(self._decode(container.demux(stream), stream))
            except (StopIteration, av.FFmpegError):
                raise UnreadableVideoError(f"{path}: none of its frames can be decoded") from None
            check_size(self.name, (first.width, first.height))
            window = None
            if is_deep_grey(first):
                window = contrast_window([first.to_ndarray(format="gray16le")])
            self._converter = Converter(first, window)
            self.size = self._converter.size
            ratio = stream.sample_aspect_ratio
            aspect = Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)
            self.pixel_aspect = 1 / aspect if self._converter.orientation.transpose else aspect
            self.timed = not FormatFlags(container.format.flags) & FormatFlags.no_timestamps
            self._by_decode_time = container.format.name == "avi"  # it stores no other
            self._rate = float(stream.average_rate or stream.guessed_rate or 25)
            self._seconds = (container.duration or 0) / av.time_base
            self.expected_length = stream.frames or round(self._seconds * self._rate) or None
            self._cut_short = _stated_bytes(path, stream) > path.stat().st_size
            frame_bytes = sum(plane.buffer_size for plane in first.planes)
            self._buffer_length = min(BUFFER_FRAMES, max(BUFFER_BYTES // frame_bytes, 4))

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            container = av.open(
                f"file:{self.path}",
                options={"protocol_whitelist": "file"},
            )
        except av.FFmpegError as error:
            raise UnreadableVideoError(
                f"{self.path}: cannot be read as video ({error.strerror})"
            ) from None
        with container:
            streams = [
                stream
                for stream in container.streams.video
                if stream.codec_context and not stream.disposition & Disposition.attached_pic
            ]
            if not streams or container.format.name == "tty":  # FFmpeg can "play" text files
                raise UnreadableVideoError(f"{self.path}: has no video that can be decoded")
            best = container.streams.best("video")
            stream = next((stream for stream in streams if stream is best), streams[0])
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = min(max((os.cpu_count() or 1) // 2, 1), 4)
            yield container, stream

    @staticmethod
    def _decode(
        packets: Iterable["av.Packet[av.VideoStream]"], stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        started = False
        for count, packet in enumerate(packets):
            try:
                for frame in stream.decode(packet):
                    started = True
                    yield frame
            except av.InvalidDataError:
                if started or count > LEADING_ERRORS:
                    raise

    def _from_the_start(self, stop: int | None) -> Iterator[av.VideoFrame]:
        """Decode frames 0 to `stop`, noting what each was."""
        count = 0
        with self._open() as (container, stream):
            origin = None
            try:
                for frame in islice(self._decode(container.demux(stream), stream), stop):
                    if frame.is_corrupt:
                        raise DamagedVideoError(self.name, count, "its picture is corrupt")
                    stamp = frame.dts if self._by_decode_time else frame.pts
                    time = math.nan if stamp is None else float(stamp * (stream.time_base or 0))
                    origin = time if origin is None else origin
                    previous = self._times[count - 1] if count else -1 / self._rate
                    if not time - origin > previous:  # unstamped, or the clock has jumped back
                        origin = origin if stamp is None else time - previous - 1 / self._rate
                        self._note(count, frame, previous + 1 / self._rate)
                    else:
                        self._note(count, frame, time - origin)
                    yield frame
                    count += 1
            except av.FFmpegError as error:
                raise DamagedVideoError(self.name, count, str(error.strerror)) from None
        if stop is None or count < stop:
            if self._cut_short:
                raise DamagedVideoError(self.name, count, "the file ends early")
            self.length = count

    def _note(self, index: int, frame: av.VideoFrame, time: float) -> None:
        if index == len(self._stamps):
            self._stamps.append(NO_STAMP if frame.pts is None else frame.pts)
            self._checksums.append(_checksum(frame))
            self._times.append(time)
            if frame.key_frame and index:
                self._keyframes.append(index)

    def _wrap(self, index: int, frame: av.VideoFrame) -> DecodedFrame:
        time = self._time(index, self._times[index] if self.timed else math.nan)
        return DecodedFrame(index, time, frame, self._converter)

    def frames(self, start: int = 0, stop: int | None = None) -> Frames:
        for index, frame in islice(enumerate(self._from_the_start(stop)), start, None):
            yield self._wrap(index, frame)

    def _seek(self, key: int, start: int, stop: int) -> Decoded:
        """Frames from `start` on, by seeking to the time of keyframe number `key`."""
        keyframe = self._keyframes[key]
        if self._stamps[keyframe] != NO_STAMP:
            with self._open() as (container, stream):
                container.seek(self._stamps[keyframe], stream=stream)
                frames = self._decode(container.demux(stream), stream)
                nearby = islice(frames, 2 * (stop - keyframe) + BUFFER_FRAMES)
                yield from dropwhile(lambda frame: frame.pts != self._stamps[start], nearby)

    def _skip(self, key: int, start: int) -> Decoded:
        """The same without timestamps, by passing over the packets before that keyframe."""
        with self._open() as (container, stream):
            packets = container.demux(stream)
            first = islice((packet for packet in packets if packet.is_keyframe), key, key + 1)
            frames = self._decode(chain(first, packets), stream)
            after = dropwhile(lambda frame: not frame.key_frame, frames)
            yield from islice(after, start - self._keyframes[key], None)

    def _read_again(self, key: int, start: int, stop: int) -> list[av.VideoFrame]:
        """Frames `start` to `stop`, by the first short cut that gives the very same ones."""
        # Some containers land after the time asked for, so earlier keyframes are tried too.
        short_cuts = [self._seek(key - back, start, stop) for back in (0, 1, 4) if key > back]
        for short_cut in [*short_cuts, self._skip(key, start)]:
            with closing(short_cut), suppress(av.FFmpegError):
                frames = list(islice(short_cut, stop - start))
                if [_checksum(frame) for frame in frames] == self._checksums[start:stop].tolist():
                    return frames
        return list(islice(self._from_the_start(stop), start, None))

    def frames_backward(self, start: int, stop: int) -> Frames:
        if stop > len(self._stamps):
            stop = sum(1 for _ in self._from_the_start(stop))
        while stop > start:
            first = max(start, stop - self._buffer_length)
            key = bisect_right(self._keyframes, first) - 1
            later = self._keyframes[key + 1] if key + 1 < len(self._keyframes) else stop
            if start < first != self._keyframes[key] and later < stop:
                first, key = later, key + 1
            frames = self._read_again(key, first, stop)
            while frames:
                yield self._wrap(first + len(frames) - 1, frames.pop())
            stop = first

    def excerpt(self, position: float, count: int, size: Size) -> list[Pixels]:
        skipped = position * max(self._seconds - count / self._rate, 0)
        pictures: list[Pixels] = []
        with self._open() as (container, stream), suppress(av.FFmpegError):
            begin = (container.start_time or 0) / av.time_base + skipped
            container.seek(int(begin * av.time_base))
            frames = dropwhile(
                lambda frame: frame.time is not None and frame.time < begin,
                self._decode(container.demux(stream), stream),
            )
            for frame in islice(frames, count):
                pictures.append(DecodedFrame(0, math.nan, frame, self._converter).rgb(size))
        if len(pictures) < 2:  # it cannot seek, or its header overstates its length
            pictures = [frame.rgb(size) for frame in self.frames(0, count)]
        return pictures
