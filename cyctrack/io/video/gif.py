"""GIFs that open with a picture, as Pillow writes them when it is given no duration.

FFmpeg's parser parts frames only once it has seen an extension block. It would give the first
picture of such a file and drop the others, so it is shown the file with one block put in.
"""

from io import BufferedReader, RawIOBase
from pathlib import Path

NO_DELAY = b"!\xf9\x04" + bytes(5)
"""A graphic control extension that changes nothing."""
LONGEST_HEAD = 13 + 3 * 256


def palette_bytes(flags: bytes) -> int:
    return 6 << (flags[0] & 7) if flags and flags[0] & 0x80 else 0


def first_block(head: bytes) -> int:
    """The offset just past the header and its palette."""
    return 13 + palette_bytes(head[10:11])


class MendedGif(RawIOBase):
    def __init__(self, file: BufferedReader, head: bytes) -> None:
        self._file, self._head, self._position = file, head + NO_DELAY, 0
        self._size = file.seek(0, 2) + len(NO_DELAY)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        size = self._size if size < 0 else size
        data = self._head[self._position :][:size]
        self._file.seek(max(self._position, len(self._head)) - len(NO_DELAY))
        data += self._file.read(size - len(data))
        self._position += len(data)
        return data

    def close(self) -> None:
        self._file.close()
        super().close()


def open_bytes(path: Path) -> BufferedReader | MendedGif:
    """Any video file's bytes, as FFmpeg is to see them."""
    file = path.open("rb")
    head = file.read(LONGEST_HEAD + 1)
    if head.startswith(b"GIF8") and head[(start := first_block(head)) :].startswith(b","):
        return MendedGif(file, head[:start])
    file.seek(0)
    return file
