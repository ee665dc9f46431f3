"""Decoding onward from one keyframe, checking each frame against the index."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import av
from av.container import InputContainer
from av.video.frame import PictureType

from cyctrack.io.video.decoded import first_plane, settled
from cyctrack.io.video.demuxing import Packet, ends_a_jpeg, open_stream, packets_of, stamp_of
from cyctrack.io.video.index import LOST, NO_STAMP, REORDERING, FrameIndex, Renumber

THREADS = min(os.cpu_count() or 1, 4)
HELD_FRAMES = 8
"""B-frames wait for the later picture that they depend on, which may be corrupt: this many."""
SEEK_BY_BYTE = {"mpegts", "mpeg"}
"""These have no index, and their clocks may jump."""

Numbered = tuple[int, av.VideoFrame]


class Stray(Exception):
    """Starting at this keyframe does not give the frames that starting at the beginning gives."""


class Broken(Exception):
    def __init__(self, frame: int, cause: str) -> None:
        self.frame, self.cause = frame, cause


def _checksum(frame: av.VideoFrame) -> int:
    return zlib.crc32(first_plane(frame)[::8].tobytes())


def _is_overwritten(jpeg: Packet) -> bool:
    """Some cameras leave out the closing marker, but none has a run of zeros in its place."""
    return (
        not ends_a_jpeg(jpeg) and bytes(jpeg).endswith(bytes(8)) and b"\xff\xd9" not in bytes(jpeg)
    )


class Cursor:
    """One decoder, for one thread at a time. It is spent once it has raised anything.

    A `careful` one is slower, but says exactly where decoding breaks: threads report errors late.
    """

    def __init__(self, index: FrameIndex, key: int, careful: bool = False) -> None:
        self.position = key
        """The next frame that it can give."""
        self._decoding = _Decoding(index, key, careful)
        self._frames = self._decoding.frames()

    @property
    def on_track(self) -> bool:
        """Whether its keyframe came out sound."""
        return self._decoding.on_track

    def read(self, number: int) -> av.VideoFrame | None:
        """That frame, at or after `position`, or None if the video ends before it."""
        self._decoding.wanted = number
        for found, frame in self._frames:
            self.position = found + 1
            if found == number:
                return settled(frame)
        return None


class _Decoding:
    """Packets go in with their number in place of their time, so each frame names its packet."""

    def __init__(self, index: FrameIndex, key: int, careful: bool) -> None:
        self.index, self.key, self.careful = index, key, careful
        self.wanted, self.on_track = key, key == 0
        self._fault: str | None = None
        self._skipped = self._odd = False

    def frames(self) -> Iterator[Numbered]:
        index, number = self.index, self.key
        held: list[Numbered] = []
        pictures = self._from_the_key(self._pictures())
        for frame in pictures:
            while self._skipped and number < self.wanted and self._expected(number) != frame.pts:
                number += 1
            expected = self._expected(number)
            if expected == LOST or (expected is None and index.damage_at(number)):
                break
            if self._fault and expected != frame.pts:  # a lost frame may belong before it
                break
            if frame.is_corrupt:
                raise Broken(held[0][0] if held else number, "its picture is corrupt")
            if number < index.predicted and expected != frame.pts:
                raise self._missing(number, chain([frame], pictures))
            if expected is None and index.length is not None:
                raise Stray if self.key and index.checksums else Renumber(predict=False)
            held.append((number, frame))
            number += 1
            waits = frame.pict_type == PictureType.B and index.probe.reorder_depth
            if not waits or len(held) > HELD_FRAMES:
                yield from self._checked(held)
        yield from self._checked(held)
        if self._fault or (damage := index.damage_at(number)):
            raise Broken(number, self._fault or (damage.cause if damage else ""))
        if not self.on_track or (index.has_frame(number) and number >= index.predicted):
            raise Stray
        if index.has_frame(number):
            raise self._missing(number, iter(()))
        index.length = number

    def _expected(self, number: int) -> int | None:
        return self.index.packets[number] if self.index.has_frame(number) else None

    def _checked(self, held: list[Numbered]) -> Iterator[Numbered]:
        """Empty `held`, learning the frames that are new and comparing those learned before."""
        index = self.index
        while held:
            number, frame = held.pop(0)
            if number >= index.predicted:
                checksum, packet = _checksum(frame), frame.pts or 0
                stamp = frame.dts if index.probe.kind == "avi" else index.stamps[packet]
                unstamped = stamp == NO_STAMP or frame.pts is None
                index.learn(number, packet, None if unstamped else stamp, checksum)
                learned = index.packets[number], index.checksums[number - index.predicted]
                if self.key and learned != (packet, checksum):
                    raise Stray
            yield number, frame

    def _missing(self, number: int, later: Iterator[av.VideoFrame]) -> Exception:
        """A predicted frame did not come. Was it damaged, or was the prediction wrong?"""
        index, packet = self.index, self.index.packets[number]
        if self.careful:
            merely_late = any(frame.pts == packet for frame in islice(later, REORDERING))
            key = index.key_after(number)
            leads_a_splice = key is not None and index.packets[key] < packet
            drops_silently = index.probe.codec in ("h264", "hevc")
            if merely_late or leads_a_splice or self._odd or not drops_silently:
                return Renumber(predict=False)
        return Broken(number, "its picture cannot be decoded")

    def _from_the_key(self, pictures: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        if not self.on_track:
            packet = self.index.packets[self.key]
            first = next((f for f in islice(pictures, REORDERING) if f.pts == packet), None)
            if first is None and self._fault:
                return
            if first is None or not (first.key_frame or first.pict_type == PictureType.I):
                raise Stray
            self.on_track = not first.is_corrupt
            yield first
            del first
        yield from pictures

    def _pictures(self) -> Iterator[av.VideoFrame]:
        """What the decoder gives up to a fault; then, with `_fault` set, what it still held."""
        index, probe = self.index, self.index.probe
        first = index.packets[self.key] if self.key else 0
        forgiving = probe.starts_midway and not self.key
        for by_seeking in (True, False) if first else (False,):
            with open_stream(probe.path, 1 if self.careful else THREADS) as (container, stream):
                packets = islice(packets_of(container, stream), first, None)
                if by_seeking and not (packets := self._seek(container, stream, first)):  # type: ignore[assignment]
                    continue
                codec, number = stream.codec_context, first
                while self._fault is None:
                    if number > first or not self.key:
                        self._fault = index.loss_between(number, number)
                    if self._fault or not index.has_packet(number):
                        break
                    try:
                        packet = next(packets, None)
                        if packet is None or packet.size != index.sizes[number]:
                            if self.key:
                                raise Stray
                            self._fault = "the file has changed since it was opened"
                            break
                        if probe.codec == "mjpeg" and _is_overwritten(packet):
                            self._fault = "the end of its picture is overwritten"
                            break
                        packet.pts = number
                        codec.skip_frame = "NONREF" if self._may_skip(number) else "DEFAULT"
                        for frame in stream.decode(packet):
                            forgiving = False
                            # Fields in packets of their own, or more reordering than was announced.
                            self._odd |= frame.interlaced_frame
                            self._odd |= codec.reorder_depth > probe.reorder_depth
                            yield frame
                    except av.FFmpegError as error:
                        self._fault = None if forgiving else str(error.strerror)
                    number += 1
                try:
                    yield from stream.decode(None)
                except av.FFmpegError as error:
                    self._fault = self._fault or str(error.strerror)
                return

    def _may_skip(self, packet: int) -> bool:
        """On the way to a frame, H.264 pictures that no other depends on need no decoding."""
        index = self.index
        if self.careful or index.probe.codec != "h264" or self.wanted >= index.predicted:
            return False
        skip = index.stamps[packet] < index.stamps[index.packets[self.wanted]]
        self._skipped |= skip
        return skip

    def _seek(
        self, container: InputContainer, stream: av.VideoStream, number: int
    ) -> Iterator[Packet] | None:
        """Packets from that one on, if seeking finds it. Some containers land late."""
        index, probe = self.index, self.index.probe
        position, size, stamp = index.positions[number], index.sizes[number], index.stamps[number]
        by_byte = probe.kind in SEEK_BY_BYTE or not probe.timed
        if position < 0 or (stamp == NO_STAMP and not by_byte):
            return None
        for early in (0, 1):
            with suppress(av.FFmpegError):
                if by_byte:
                    container.seek(max(position - early * 2**16, 0), unsupported_byte_offset=True)
                else:
                    container.seek(stamp - round(early * 2 / probe.tick), stream=stream)
                packets = packets_of(container, stream)
                for packet in packets:
                    if (packet.pos or 0) > position:
                        break
                    # An edit list can show one packet twice.
                    same_time = by_byte or stamp_of(packet, probe.kind) == stamp
                    if (packet.pos, packet.size) == (position, size) and same_time:
                        return chain([packet], packets)
        return None
