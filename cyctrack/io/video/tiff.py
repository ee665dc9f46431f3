"""Multi-page TIFFs."""

import threading
import weakref
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from cyctrack.io.video.identity import files_digest
from cyctrack.io.video.images import UNREADABLE, tiff_colours
from cyctrack.io.video.source import check_size
from cyctrack.io.video.stacks import Stack
from cyctrack.io.video.tiff_layout import Plane, layout_of

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
"""A TIFF is known by content too: under another name, FFmpeg would give only its first page."""


class TiffStack(Stack):
    """The first three channels of a hyperstack become red, green and blue."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        # Micro-Manager's own indexes would have tifffile read the files beside this one.
        self._file = tiff = tifffile.TiffFile(path, is_mmstack=False, is_ndtiff=False)
        weakref.finalize(self, tiff.close)
        if not tiff.pages:
            raise EOFError("it has no pages")
        chain_broken = self._chain_is_broken()
        self._frames, times = layout_of(tiff, str(path))
        tiff.pages.cache = tiff.pages.useframes = False
        stored = len(self._frames)
        while stored and not all(map(self._is_there, self._frames[stored - 1])):
            stored -= 1
        # Planes that lie end to end need no pages, so they are all there or they are not.
        cut = stored < len(self._frames) or (chain_broken and not self._frames[-1][-1].after)
        super().__init__(str(path), stored, None if times is None else times[:stored], cut)

    @cached_property
    def identity(self) -> str:
        return files_digest([self.path])

    def _chain_is_broken(self) -> bool:
        """Each page points to the next, and the last to nothing. tifffile only logs a break."""
        handle, width = self._file.filehandle, self._file.tiff.offsetsize
        if self._file.is_scanimage or (offset := self._file.pages.next_page_offset) is None:
            return False
        handle.seek(offset)
        return handle.read(width) != bytes(width)

    def _is_there(self, plane: Plane) -> bool:
        try:
            page: Any = self._file.pages.get(plane.page)
            end = page.dataoffsets[-1] + page.databytecounts[-1]
            if page.is_final:
                end = page.dataoffsets[0] + (plane.after + 1) * page.nbytes
        except UNREADABLE:
            return False
        return bool(end <= self._file.filehandle.size)

    def _plane(self, plane: Plane) -> NDArray[Any]:
        page: Any = self._file.pages.get(plane.page)
        check_size(self.name, (page.imagewidth, page.imagelength))
        if not plane.after:
            return tiff_colours(page.asarray(), page)
        self._file.filehandle.seek(page.dataoffsets[0] + plane.after * page.nbytes)
        pixels = self._file.filehandle.read_array(self._file.byteorder + page.dtype.char, page.size)
        return tiff_colours(pixels.reshape(page.shape), page)

    def _read(self, index: int) -> NDArray[Any]:
        with self._lock:
            planes = [self._plane(plane) for plane in self._frames[index][:3]]
        if len(planes) == 1:
            return planes[0]
        planes = [plane.max(axis=-1) if plane.ndim == 3 else plane for plane in planes]
        return np.stack([*planes, planes[0]][:3], axis=-1)
