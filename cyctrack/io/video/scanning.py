"""One pass over a file's packets, without decoding, that says where some were lost."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from cyctrack.io.video.demuxing import Packet, ends_a_jpeg, kind_of, open_stream, stamp_of
from cyctrack.io.video.gif import open_bytes
from cyctrack.io.video.source import ENDS_EARLY
from cyctrack.io.video.structure import Break, Bytes, Kind, Walker, walker_for

BROKEN = "part of the file is missing or overwritten"
GAP = 1.5
"""A step in time this many times the usual one has room for a lost frame."""
PLACEHOLDER_BYTES = 19
"""MPEG-4 packets up to this size may stand for a frame that is packed elsewhere, or not coded."""
NUT_FRAMING_BYTES = 128
"""NUT spends less than this on framing a packet."""
BARE_JPEGS = {"jpeg_pipe", "mjpeg"}
"""Pictures end to end, whose only framing is the marker that closes each."""

HARMLESS = {(Kind.SEAM, False), (Kind.RESTART, False), (Kind.RESTART, True)}
"""Breaks before a keyframe, with or without a gap in time, that only show two files joined."""


class Scanned(NamedTuple):
    position: int
    """In the file, or -1 if FFmpeg does not say."""
    size: int
    stamp: int | None
    key: bool
    shown: bool
    """False if an edit list cuts it, or the codec keeps it only for reference."""
    plain: bool
    """Whether it surely holds no more and no less than one picture, for all that its bytes say."""
    place: int | None = None
    """After a loss: how many packets came before it, if the file has a table of them."""


class Loss(NamedTuple):
    """From here to the next keyframe, packets are missing or cannot be trusted."""

    cause: str


class _Framing:
    """Keeps a walk of the container just ahead of the packets."""

    def __init__(self, data: Bytes, walker: Walker) -> None:
        self._data, self._walker = data, walker
        self._walk, self._reached = walker(data, None), 0.0
        self._found: Break | None = None

    def break_before(self, position: float) -> Break | None:
        try:
            while self._found is None and self._reached <= position:
                self._reached = next(self._walk, math.nan)
        except Break as found:
            self._found = found.with_traceback(None)
        if self._found is None or self._found.offset > position:
            return None
        if self._found.kind is Kind.CUT and position < math.inf:
            return None
        passed, self._found = self._found, None
        if position < math.inf:
            self._walk, self._reached = self._walker(self._data, int(position)), position + 1
        return passed


class _AviTable:
    """AVI packets carry no time, so after a loss only the file's own table can place them."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._entries, count = stream.index_entries, len(stream.index_entries)
        whole = count and self._entries[count - 1].timestamp + 1 >= stream.frames > 0
        self._places = range(count if whole else 0)

    def place(self, position: int) -> int | None:
        header = position - 8
        place = bisect_left(self._places, header, key=lambda place: self._entries[place].pos)
        return place if place in self._places and self._entries[place].pos == header else None

    def follows(self, earlier: int, later: int) -> bool:
        place = self.place(earlier)
        return place is not None and self.place(later) == place + 1

    def corrected(self, packet: Scanned) -> Scanned:
        if (place := self.place(packet.position)) is None:
            return packet._replace(stamp=None)
        entry = self._entries[place]
        return packet._replace(stamp=entry.timestamp, key=entry.is_keyframe, place=place)


def _describe(packet: Packet, kind: str, codec: str) -> Scanned:
    hidden = packet.is_discard or (codec == "vp8" and not memoryview(packet)[0] & 0x10)
    return Scanned(
        -1 if packet.pos is None else packet.pos,
        packet.size,
        stamp_of(packet, kind),
        packet.is_keyframe and (codec not in ("gif", "apng") or not packet.pts),
        not hidden,
        codec != "mpeg4" or packet.size > PLACEHOLDER_BYTES,
    )


def _with_other_bytes(
    container: InputContainer, stream: av.VideoStream
) -> Iterator[tuple[Packet, int]]:
    """The video's packets, each with the most that other streams can take up just before it."""
    others = 0
    for packet in container.demux():
        if packet.stream_index != stream.index:
            others += packet.size + NUT_FRAMING_BYTES
        elif packet.size:
            yield packet, others  # type: ignore[misc]
            others = 0


def _spoiled(packets: list[Scanned], cause: str) -> list[Scanned | Loss]:
    return [Loss(cause), *(packet._replace(key=False) for packet in packets)]


def scan(path: Path) -> Iterator[Scanned | Loss]:
    """Every packet that `packets_of` gives, in order, and a `Loss` wherever one begins."""
    with open_stream(path) as (container, stream), open_bytes(path) as file:
        kind, codec, data = kind_of(container), stream.codec_context.name, Bytes(file)
        table = _AviTable(stream) if kind == "avi" else None
        framing, ending, lost = None, None, False
        # A break is found at the packet after it, but most likely began in the one before.
        held: list[Scanned] = []
        last, step = None, math.inf
        try:
            for packet, others in _with_other_bytes(container, stream):
                framing = framing or _Framing(data, walker_for(kind, stream.id, packet.size))
                new = _describe(packet, kind, codec)
                elapsed = 0
                if last is not None and last.dts is not None and packet.dts is not None:
                    elapsed = packet.dts - last.dts
                gap, step = elapsed > GAP * step, elapsed if elapsed > 0 else step
                found = framing.break_before(new.position) if new.position >= 0 else None
                if kind == "nut" and gap and held:  # which has no framing that is simple to walk
                    end = held[-1].position + held[-1].size
                    found = Break(end) if new.position - end > others + NUT_FRAMING_BYTES else None
                if found and new.key and (found.kind, gap) in HARMLESS:
                    found = None
                if found and table and held and table.follows(held[-1].position, new.position):
                    found = found if found.offset >= new.position - 8 else None  # else mere filler
                if found:
                    ends_well = codec == "mjpeg" and last and ends_a_jpeg(last)
                    yield from held if ends_well else []
                    yield from _spoiled([] if ends_well else held, BROKEN)
                    held, lost = [], True
                new = table.corrected(new) if table and lost else new
                if new.position >= 0 and not (held and held[0].position == new.position):
                    yield from held
                    held = []
                # In a transport stream the flag is also set where two files were joined.
                if packet.is_corrupt and kind != "mpegts":
                    cut = new.position + new.size >= data.size
                    yield from [*held, *_spoiled([new], ENDS_EARLY if cut else BROKEN)]
                    held = []
                else:
                    held.append(new)
                last = packet
        except av.FFmpegError as error:
            ending = str(error.strerror)
        found = framing.break_before(math.inf) if framing else None
        if kind in BARE_JPEGS and last and held and b"\xff\xd9" not in bytes(last):
            found = Break(held[-1].position, Kind.CUT)
        entries = stream.index_entries
        if len(entries) and entries[-1].pos + max(entries[-1].size, 1) > data.size:
            ending = ENDS_EARLY
        if found and found.kind is not Kind.CUT:
            yield from _spoiled(held, BROKEN)
        elif found and any(max(p.position, held[0].position) + p.size > found.offset for p in held):
            yield from _spoiled(held, ENDS_EARLY)
        else:
            yield from held
            if found or ending:
                yield Loss(ENDS_EARLY if found else str(ending))
