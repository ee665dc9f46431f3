"""What a video file's header and first picture say, before any frame is numbered."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from cyctrack.io.video.demuxing import has_timestamps, kind_of, open_stream, packets_of, stamp_of
from cyctrack.io.video.source import UnreadableVideoError, check_size

LEADING_PACKETS = 3000
"""Packets that may give nothing before the first frame, apart from those that an edit list cuts."""
ONE_PICTURE_A_PACKET = {
    "av1", "ffv1", "gif", "h264", "hevc", "libdav1d", "mpeg1video", "mpeg2video", "mpeg4", "png",
    "vp8", "vp9",
}  # fmt: skip
"""Beside the codecs that have only keyframes. `Scanned` notes each packet that is an exception."""
STAMPS_EVERY_PACKET = {
    "avi", "cine", "dv", "flv", "gif", "ivf", "matroska", "mov", "mpegts", "mxf", "nut",
    "yuv4mpegpipe",
}  # fmt: skip
"""Elsewhere FFmpeg guesses timestamps, so they cannot give the frames' order."""
CINE_TIMES_BLOCK = 1002


@dataclass(frozen=True)
class Probe:
    path: Path
    kind: str
    codec: str
    timed: bool
    tick: float
    """Seconds in one unit of a timestamp."""
    rate: float
    seconds: float
    stated_length: int
    pixel_aspect: Fraction
    reorder_depth: int
    predictable: bool
    """Whether packets, put in order of time, can be taken for the frames that decoding gives."""
    head: tuple[int, int | None] | None
    """The number and stamp of the packet that gives frame 0. None if that frame is damaged."""
    starts_midway: bool
    """Whether packets fail before frame 0, as in a recording that begins between keyframes."""
    own_times: NDArray[np.float64] | None
    """Seconds for each packet, where the file has better ones than FFmpeg gives."""


def _cine_times(path: Path) -> NDArray[np.float64] | None:
    """The header's rate is the camera's, though the file may keep only every nth frame."""
    with path.open("rb") as file:
        count, _, setup, table = struct.unpack("<20x4I", file.read(36))
        file.seek(setup + 142)
        offset = setup + int.from_bytes(file.read(2), "little")
        while offset + 8 <= table:
            file.seek(offset)
            size, block = struct.unpack("<IH2x", file.read(8).ljust(8, b"\0"))
            if block == CINE_TIMES_BLOCK and size >= 8 + 8 * count:
                # Seconds in 32.32 fixed point, whose lowest two bits are flags.
                stamps = np.fromfile(file, "<u8", count) >> 2
                rising = len(stamps) == count and (stamps[1:] > stamps[:-1]).all()
                return (stamps - stamps[0]) / 2**30 if rising else None
            offset += size if size >= 8 else table
    return None


def _first_frame(
    container: InputContainer, stream: av.VideoStream
) -> tuple[av.VideoFrame, list[int | None], bool, bool]:
    """With its packet's number as `pts`; the stamps read; if any failed; if a keyframe did."""
    stamps: list[int | None] = []
    failed = key_lost = False
    keys: list[int] = []
    patience = LEADING_PACKETS

    def tagged() -> Iterator[av.Packet[av.VideoStream] | None]:
        for number, packet in enumerate(packets_of(container, stream)):
            stamps.append(stamp_of(packet, kind_of(container)))
            # FFmpeg takes the flag off a keyframe that it cannot parse; an MP4's table keeps it.
            listed = (
                not number and kind_of(container) == "mov" and stream.index_entries[0].is_keyframe
            )
            if (packet.is_keyframe or listed) and not packet.is_discard:
                keys.append(number)
            packet.pts = number
            yield packet
        yield None

    for packet in tagged():
        try:
            for frame in islice(stream.decode(packet), 1):
                key_lost = keys[:1] == [0] and (failed or frame.pts in keys[1:]) and frame.pts != 0
                return frame, stamps, failed, key_lost
        except av.FFmpegError:
            failed = True
        patience -= not (packet and packet.is_discard)
        if not patience:
            break
    raise EOFError


def probe(path: Path) -> tuple[Probe, av.VideoFrame]:
    """The facts, and the first picture that can be decoded."""
    with open_stream(path) as (container, stream):
        codec, kind = stream.codec_context, kind_of(container)
        check_size(str(path), (codec.width or 1, codec.height or 1))
        try:
            first, stamps, failed, key_lost = _first_frame(container, stream)
        except EOFError, av.FFmpegError:
            raise UnreadableVideoError(f"{path}: none of its frames can be decoded") from None
        check_size(str(path), (first.width, first.height))
        # A broadcast can be joined anywhere, even at a keyframe that lacks its parameters.
        key_lost &= kind not in ("mpegts", "mpeg") and has_timestamps(container)
        fields_apart = codec.name in ("h264", "hevc") and (
            first.interlaced_frame or codec.field_order > 1
        )
        known_codec = codec.codec.intra_only or codec.name in ONE_PICTURE_A_PACKET
        ordered = kind in STAMPS_EVERY_PACKET and not (kind == "avi" and codec.has_b_frames)
        ratio, number = stream.sample_aspect_ratio, first.pts or 0
        facts = Probe(
            path=path,
            kind=kind,
            codec=codec.name,
            timed=has_timestamps(container),
            tick=float(stream.time_base or 0),
            rate=float(stream.average_rate or stream.guessed_rate or 25),
            seconds=(container.duration or 0) / av.time_base,
            stated_length=stream.frames,
            pixel_aspect=Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1),
            reorder_depth=codec.reorder_depth,
            predictable=known_codec and ordered and not fields_apart,
            head=None if key_lost else (number, stamps[min(number, len(stamps) - 1)]),
            starts_midway=failed and not key_lost,
            own_times=_cine_times(path) if kind == "cine" else None,
        )
        return facts, first
