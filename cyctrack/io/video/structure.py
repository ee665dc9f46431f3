"""Following a container's own framing, to find where it is broken.

FFmpeg skips what it cannot parse and carries on without a word. A gap in the timestamps proves
nothing, since variable-rate files are full of them, but a break in the framing does.

A walker yields the offset up to which all is sound, and raises `Break` where it is not. It begins
at the start of the file or, after a break, at `resume`: the position FFmpeg gives for a packet.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial
from io import BufferedReader

import numpy as np

from cyctrack.io.video.gif import MendedGif, first_block, palette_bytes


class Kind(Enum):
    GARBAGE = auto()
    CUT = auto()
    SEAM = auto()
    """A transport stream's counter jumps between two pictures: a loss, or two files joined."""
    RESTART = auto()
    """The same, but to zero, as at the start of a file."""


class Break(Exception):
    def __init__(self, offset: int, kind: Kind = Kind.GARBAGE) -> None:
        self.offset, self.kind = offset, kind


class Bytes:
    def __init__(self, file: BufferedReader | MendedGif) -> None:
        self._file, self.size = file, file.seek(0, 2)

    def at(self, offset: int, count: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(count)


Walker = Callable[[Bytes, int | None], Iterator[int]]
TAG = re.compile(rb"[\w ]{4}")
"""The four-letter name of an AVI chunk or an MP4 box."""


def _chain(
    data: Bytes, offset: int, end: int, length_at: Callable[[int], int | None]
) -> Iterator[int]:
    """Walk units that each state their length. `length_at` gives None for what is no unit."""
    while offset < end:
        if offset >= data.size:
            raise Break(offset, Kind.CUT)
        if not (length := length_at(offset)):
            raise Break(offset)
        if offset + length > data.size:
            raise Break(
                offset, Kind.CUT if offset + length <= end or end == data.size else Kind.GARBAGE
            )
        offset += length
        yield offset


SEGMENT, CLUSTER, BLOCK, SIMPLE_BLOCK = 0x18538067, 0x1F43B675, 0xA1, 0xA3
GROUP = 0xA0
MATROSKA_ELEMENTS = {
    0x1A45DFA3, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367,
    0xEC, 0xBF, 0xE7, 0x5854, 0xA7, 0xAB, 0xAF, BLOCK, SIMPLE_BLOCK,
    0xA2, 0x75A1, 0x9B, 0xFA, 0xFB, 0xFD, 0xA4, 0x75A2, 0x8E, 0xC8,
}  # fmt: skip
"""Everything else that may stand in a segment, a cluster or a block group."""


def _element(head: bytes) -> tuple[int, int, int | None]:
    """An EBML element's ID (0 if it has none), its header's length, and its size if stated."""
    head = head.ljust(13, b"\0")
    split = 9 - head[0].bit_length()
    if split > 4 or not head[split]:
        return 0, 0, None
    width = 9 - head[split].bit_length()
    unknown = 2 ** (7 * width) - 1
    size = int.from_bytes(head[split : split + width]) & unknown
    return int.from_bytes(head[:split]), split + width, None if size == unknown else size


def _matroska(data: Bytes, resume: int | None) -> Iterator[int]:
    def length_at(offset: int) -> int | None:
        head = data.at(offset, 13)
        name, header, size = _element(head)
        if name in (SEGMENT, CLUSTER, GROUP):
            return header
        no_track = name in (BLOCK, SIMPLE_BLOCK) and head[header : header + 1] == b"\0"
        return None if name not in MATROSKA_ELEMENTS or size is None or no_track else header + size

    segment = length_at(0) or 0
    name, header, size = _element(data.at(segment, 13))
    end = segment + header + size if name == SEGMENT and size else data.size
    if resume is None:
        return _chain(data, 0, end, length_at)
    blocks = (  # a packet's position is just past its block's header
        resume - back
        for back in range(2, 10)
        if _element(data.at(resume - back, 13))[:2] in ((BLOCK, back), (SIMPLE_BLOCK, back))
    )
    return _chain(data, next(blocks, resume), end, length_at)


def _avi(data: Bytes, resume: int | None) -> Iterator[int]:
    def length_at(offset: int) -> int | None:
        head = data.at(offset, 12)
        if head[:4] == b"RIFF" or (head[:4] == b"LIST" and head[8:] in (b"movi", b"rec ")):
            return 12
        length = 8 + int.from_bytes(head[4:8], "little")
        if length % 2 and not TAG.match(data.at(offset + length, 4)):  # not every writer pads
            length += offset + length < data.size
        return length if TAG.match(head) else None

    end = 0
    while (head := data.at(end, 8))[:4] == b"RIFF":  # a large file has several parts
        size = int.from_bytes(head[4:], "little")
        end = end + 8 + size if 0 < size < 2**32 - 1 else data.size
    return _chain(data, 0 if resume is None else resume - 8, end, length_at)


def _mp4(data: Bytes, resume: int | None) -> Iterator[int]:
    """Only fragments need a walk: an ordinary MP4 has one table of all its frames."""
    names = set()

    def length_at(offset: int) -> int | None:
        head = data.at(offset, 16)
        names.add(head[4:8])
        size = int.from_bytes(head[:4])
        size = int.from_bytes(head[8:]) if size == 1 else size or data.size - offset
        return size if TAG.match(head[4:8]) else None

    try:
        yield from _chain(data, 0, data.size if resume is None else 0, length_at)
    except Break:
        if b"moof" in names and b"mfra" not in names:
            raise


def _flv(data: Bytes, resume: int | None) -> Iterator[int]:
    def length_at(offset: int) -> int | None:
        head = data.at(offset, 11)
        is_tag = head[0] & 0x1F in (8, 9, 15, 18) and head[8:] == bytes(3)
        return 15 + int.from_bytes(head[1:4]) if is_tag else None

    return _chain(data, resume or int.from_bytes(data.at(5, 4)) + 4, data.size, length_at)


def _program_stream(data: Bytes, resume: int | None) -> Iterator[int]:
    def length_at(offset: int) -> int | None:
        head = data.at(offset, 32)
        if head[:3] != b"\0\0\1" or len(head) < 4:  # Video CDs pad with 20 zeros
            return len(head) if offset + len(head) == data.size else max(head.find(b"\0\0\1"), 0)
        if head[3] == 0xBA and len(head) > 13:
            return 14 + (head[13] & 7) if head[4] >> 6 == 1 else 12
        return 4 if head[3] == 0xB9 else 6 + int.from_bytes(head[4:6])

    start = resume or max(data.at(0, 2**16).find(b"\0\0\1\xba"), 0)
    try:
        yield from _chain(data, start, data.size, length_at)
    except Break as found:  # some discs fill the rest of their last sector
        if found.kind is Kind.CUT or data.size - found.offset > 2324:
            raise


def _mxf(data: Bytes, resume: int | None) -> Iterator[int]:
    key = b"\x06\x0e\x2b\x34"

    def length_at(offset: int) -> int | None:
        head = data.at(offset, 25)
        if head[:4] != key or len(head) < 17:
            return None
        width = max(head[16] - 0x80, 0)
        return 17 + width + (int.from_bytes(head[17 : 17 + width]) if width else head[16])

    return _chain(data, resume or max(data.at(0, 2**16).find(key), 0), data.size, length_at)


MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
"""Ogg's checksum is zlib's with the bits of each byte in the other order."""


def _ogg(data: Bytes, resume: int | None) -> Iterator[int]:
    def length_at(offset: int) -> int | None:
        head = data.at(offset, 27 + 255)
        if head[:4] != b"OggS" or len(head) < 27:
            return None
        length = 27 + head[26] + sum(head[27 : 27 + head[26]])
        page = head[:22] + bytes(4) + data.at(offset + 26, length - 26)
        checksum = zlib.crc32(page.translate(MIRRORED), 2**32 - 1) ^ 2**32 - 1
        sound = checksum.to_bytes(4).translate(MIRRORED) == head[22:26]
        return length if sound or len(page) < length else None

    return _chain(data, resume or 0, data.size, length_at)


def _asf(data: Bytes, resume: int | None) -> Iterator[int]:
    """Its packets have one size, and begin alike."""
    header = int.from_bytes(data.at(16, 8), "little")
    properties = data.at(0, min(header, 2**20)).partition(bytes.fromhex("a1dcab8c47a9cf11"))[2]
    size = int.from_bytes(properties[84:88], "little")
    count, first = int.from_bytes(data.at(header + 40, 8), "little"), header + 50
    if not size or data.at(first, 3) != b"\x82\0\0":
        return iter(())
    end = first + size * (count or (data.size - first) // size - 1)
    return _chain(data, resume or first, end, lambda at: size * (data.at(at, 3) == b"\x82\0\0"))


def _gif(data: Bytes, resume: int | None) -> Iterator[int]:
    def length_at(offset: int) -> int | None:
        head = data.at(offset, 10)
        if head[:1] not in b"!,":
            return (
                data.size - offset
                if head[:1] == b";"
                else int(head[:2] in (b"\0!", b"\0,", b"\0;"))
            )
        end = offset + (2 if head[:1] == b"!" else 11 + palette_bytes(head[9:]))
        while (count := data.at(end, 1)) not in b"\0":
            end += 1 + count[0]
        return end + 1 - offset

    return _chain(data, first_block(data.at(0, 13)), data.size if resume is None else 0, length_at)


def _png(data: Bytes, resume: int | None) -> Iterator[int]:
    ended = False

    def length_at(offset: int) -> int | None:
        nonlocal ended
        head = data.at(offset, 8)
        ended = head[4:] == b"IEND"
        if ended:
            return data.size - offset
        return 12 + int.from_bytes(head[:4]) if TAG.match(head[4:]) else None

    if resume is None:
        yield from _chain(data, 8, data.size, length_at)
        if not ended:
            raise Break(data.size, Kind.CUT)


def _y4m(data: Bytes, resume: int | None, frame_bytes: int) -> Iterator[int]:
    def length_at(offset: int) -> int | None:
        head = data.at(offset, 256)
        return head.find(b"\n") + 1 + frame_bytes if head[:5] == b"FRAME" else None

    start = data.at(0, 256).find(b"\n") + 1
    return _chain(data, start, data.size if resume is None else 0, length_at)


UNITS_AT_ONCE = 4096
SYNC = 0x47


def _transport_stream(data: Bytes, resume: int | None, stream_id: int) -> Iterator[int]:
    """Units of one size, each with a sync byte, and a counter that runs through the video's."""
    head = data.at(resume or 0, 2**13)
    layouts = (
        ((resume or 0) + skip, size)
        for skip in range(min(len(head), 2**12))
        for size in (188, 192, 204)
        if set(head[skip::size][:5]) == {SYNC}
    )
    offset, size = next(layouts, (data.size, 188))
    previous = np.empty(0, np.uint8)
    while offset < data.size:
        chunk = data.at(offset, size * UNITS_AT_ONCE)
        padded = np.frombuffer(chunk.ljust(-(-len(chunk) // size) * size, b"\0"), np.uint8)
        units = padded.reshape(-1, size)[: (len(chunk) + size - 188) // size]
        if not len(units):
            raise Break(offset)
        ids = (units[:, 1].astype(int) & 0x1F) << 8 | units[:, 2]
        ours = np.flatnonzero((ids == stream_id) & (units[:, 3] & 0x10 > 0))
        counters = units[ours, 3] & 15
        steps = np.diff(counters, prepend=previous if len(previous) else counters[:1]) & 15
        announced = (units[ours, 3] & 0x20 > 0) & (units[ours, 4] > 0) & (units[ours, 5] > 127)
        garbage = units[:, 0] != SYNC
        garbage[ours] |= units[ours, 1] > 127  # the receiver's own error flag
        for unit in sorted([*np.flatnonzero(garbage)[:1], *ours[(steps > 1) & ~announced][:1]]):
            kind = Kind.SEAM if units[unit, 3] & 15 else Kind.RESTART
            begins_picture = not garbage[unit] and units[unit, 1] & 0x40
            start = offset + int(unit) * size - (4 if size == 192 else 0)
            raise Break(start, kind if begins_picture else Kind.GARBAGE)
        previous = counters[-1:] if len(ours) else previous
        offset += size * len(units)
        yield offset - size


def walker_for(kind: str, stream_id: int, first_size: int) -> Walker:
    """For a kind of container, given its video stream's ID and its first packet's size."""
    walkers: dict[str, Walker] = {
        "apng": _png,
        "asf": _asf,
        "avi": _avi,
        "flv": _flv,
        "gif": _gif,
        "matroska": _matroska,
        "mov": _mp4,
        "mpeg": _program_stream,
        "mpegts": partial(_transport_stream, stream_id=stream_id),
        "mxf": _mxf,
        "ogg": _ogg,
        "yuv4mpegpipe": partial(_y4m, frame_bytes=first_size),
    }
    return walkers.get(kind, lambda data, resume: iter(()))
