"""Which planes of a TIFF make each frame, and when it was taken, by the file's own description."""

import json
import math
from collections import defaultdict
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile

from cyctrack.errors import InputError

SECONDS = {
    "ns": 1e-9, "nsec": 1e-9, "nanosecond": 1e-9,
    "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "\\u00b5s": 1e-6, "usec": 1e-6, "µsec": 1e-6,
    "microsecond": 1e-6, "ms": 1e-3, "msec": 1e-3, "millisecond": 1e-3,
    "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60,
    "h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400,
}  # fmt: skip
"""In each unit of time. OME has a fixed list; ImageJ takes whatever is typed."""
MOST_PLANES = 10**7
"""A description that claims more is garbled."""


class Plane(NamedTuple):
    page: int
    after: int = 0
    """How many planes after that page's data it lies, where planes have no pages of their own."""


class Layout(NamedTuple):
    frames: list[list[Plane]]
    """A plane for each channel. The last may lie past the end of a file that is cut."""
    times: NDArray[np.float64] | None = None


def _seconds(value: Any, unit: Any) -> float:
    unit = str(unit).strip().lower()
    scale = SECONDS.get(unit) or SECONDS.get(unit.removesuffix("s"), math.nan)
    try:
        return float(value) * scale
    except TypeError, ValueError:
        return math.nan


def _grouped(name: str, axes: str, shape: list[int], by_channel: bool = False) -> list[list[int]]:
    """The numbers of each frame's planes. Channels alone are frames, unless `by_channel`."""
    kept = [(axis, size) for axis, size in zip(axes, shape, strict=True) if size > 1]
    names, sizes = [axis for axis, _ in kept], [size for _, size in kept]
    if len(names) - ("C" in names) > 1 or math.prod(sizes) > MOST_PLANES:
        raise InputError(
            f"{name}: has axes {''.join(names)}YX, with {tuple(sizes)} planes; "
            "save one plane, or a projection, for each time point"
        )
    order = np.arange(math.prod(sizes)).reshape(sizes)
    if "C" in names and (len(names) > 1 or by_channel):
        order = np.moveaxis(order, names.index("C"), -1)
        return order.reshape(-1, order.shape[-1]).tolist()
    return order.reshape(-1, 1).tolist()


def _ome(tiff: TiffFile, name: str) -> Layout | None:
    """Only this file's planes: its description may cover other files' positions too."""
    root = ElementTree.fromstring(tiff.ome_metadata or "<OME/>")
    files = {uuid.text: uuid.get("FileName") for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    ours = {uuid for uuid in files if uuid == root.get("UUID") or len(files) == 1}
    ours = ours or {uuid for uuid, file in files.items() if file == tiff.filename}
    if files and not ours:
        raise InputError(f"{name}: is one of an OME set that does not list it; restore its name")
    images = []
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        axes = pixels.attrib["DimensionOrder"][:1:-1]
        samples = max(
            (int(c.get("SamplesPerPixel", 1)) for c in pixels.iterfind("{*}Channel")), default=1
        )
        sizes = [
            max(int(pixels.attrib[f"Size{a}"]) // (samples if a == "C" else 1), 1) for a in axes
        ]
        pages = {}
        for data in pixels.iterfind("{*}TiffData"):
            if (uuid := data.find("{*}UUID")) is None or uuid.text in ours:
                first = int(
                    np.ravel_multi_index([int(data.get(f"First{a}", 0)) for a in axes], sizes)
                )
                rest = 1 if "IFD" in data.attrib else len(tiff.pages)
                count = int(data.get("PlaneCount") or data.get("NumPlanes") or rest) or rest
                for plane in range(first, min(first + count, math.prod(sizes), MOST_PLANES)):
                    place = dict(zip(axes, map(int, np.unravel_index(plane, sizes)), strict=True))
                    pages[place["T"], place["Z"], place["C"]] = (
                        int(data.get("IFD", 0)) + plane - first
                    )
        images += [(pixels, pages)] * bool(pages)
    stacks = [image for image in images if len(image[1]) > 1]  # beside labels and overviews
    if len(stacks or images) > 1:
        raise InputError(
            f"{name}: holds {len(stacks or images)} OME positions or series; save each as a file"
        )
    if not images:
        return None
    pixels, pages = (stacks or images)[0]
    values = [sorted({place[axis] for place in pages}) for axis in range(3)]
    order = _grouped(name, "TZC", [len(axis) for axis in values])
    places = [(t, z, c) for t in values[0] for z in values[1] for c in values[2]]
    frames = [[places[plane] for plane in frame] for frame in order]
    frames = [frame for frame in frames if all(place in pages for place in frame)]
    taken = {
        tuple(int(plane.get(f"The{axis}", 0)) for axis in "TZC"): _seconds(
            plane.get("DeltaT"), plane.get("DeltaTUnit", "s")
        )
        for plane in pixels.iterfind("{*}Plane")
    }
    times = np.array([taken.get(frame[0], math.nan) for frame in frames])
    if not (np.diff(times) > 0).all():
        interval = _seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
        times = np.array([frame[0][0] * interval for frame in frames])
    return Layout([[Plane(pages[place]) for place in frame] for frame in frames], times)


def _imagej(tiff: TiffFile, name: str) -> Layout | None:
    """Its planes lie end to end, and a file that is over 4 GB, or cut, lists only the first."""
    said, first, listed = tiff.imagej_metadata or {}, tiff.pages.first, len(tiff.pages)
    if said.get("order", "czt").lower() not in ("czt", "default"):
        return None
    channels = 1 if first.samplesperpixel == said.get("channels") else said.get("channels", 1)
    shape = [said.get("frames", 1), said.get("slices", 1), channels]
    if math.prod(shape) == 1 and first.samplesperpixel == 1:
        shape[0] = said.get("images", 1)
    if listed > math.prod(shape):
        if tiff.pages[-1].shape != first.shape:
            return None
        shape[shape[1] > 1 >= shape[0]] *= listed // math.prod(shape)  # stacks joined end to end
    end_to_end = first.is_final and listed < math.prod(shape)
    if end_to_end and listed > 1:
        end_to_end = tiff.pages[1].dataoffsets[0] == first.dataoffsets[0] + first.nbytes
    frames = [
        [Plane(0, plane) if end_to_end else Plane(plane) for plane in frame]
        for frame in _grouped(name, "TZC", shape)
    ]
    return Layout(frames)


def _plain(tiff: TiffFile) -> Layout:
    """Every page in order, less thumbnails: those marked so, or a smaller first or last page."""
    pages: list[Any] = [tiff.pages.get(page) for page in range(len(tiff.pages))]
    pages = [page for page in pages if not page.is_reduced] or pages
    for end, inner in (0, 1), (-1, -2):
        if len(pages) > 1 and 2 * pages[end].size <= pages[inner].size:
            del pages[end]
    return Layout([[Plane(page.index)] for page in pages])


def _in_series(tiff: TiffFile, name: str) -> Layout:
    """Each write to a file makes a series, so a stack written in blocks has several."""
    if tiff.series[0].kind == "generic":
        return _plain(tiff)
    frames: list[list[Plane]] = []
    planes_of: dict[int, int] = defaultdict(int)
    for series in tiff.series:
        planes_of[series.keyframe.size] += series.size
    main = max(planes_of, key=lambda size: planes_of[size])
    chosen = [
        series
        for series in tiff.series
        if not series.keyframe.is_reduced
        and not (
            series.size == series.keyframe.size <= main // 2
            and series in (tiff.series[0], tiff.series[-1])
        )
    ]
    for series in chosen:
        key, shape = series.keyframe, list(series.shape)
        axes, size = series.axes, series.size
        if series.kind == "shaped" and (said := key.shaped_description or "").startswith("{"):
            # Of a series that is cut short, tifffile keeps only the first page.
            stated = json.loads(said)
            if math.prod(stated["shape"]) > size:
                shape, size = stated["shape"], math.prod(stated["shape"])
                axes = stated.get("axes", "Q" * len(shape))
        while math.prod(shape) > size // key.size:
            shape.pop()
        axes = axes[: len(shape)]
        if len(chosen) > 1 and "Z" in axes and shape[axes.index("Z")] > 1:
            axes, shape = "T" + axes, [len(chosen), *shape]
        order = _grouped(name, axes, shape, by_channel=len(chosen) > 1)
        if size == series.size and series.dataoffset is not None:
            frames += [[Plane(key.index, plane) for plane in frame] for frame in order]
        elif series.kind in ("shaped", "uniform"):
            frames += [[Plane(key.index + plane) for plane in frame] for frame in order]
        else:
            frames += [[Plane(series[plane].index) for plane in frame] for frame in order]  # type: ignore[union-attr]
    stk = tiff.stk_metadata or {}
    if stk.get("DatetimeCreated") is not None and len(stk["DatetimeCreated"]) == len(frames):
        return Layout(
            frames, (stk["DatetimeCreated"] - stk["DatetimeCreated"][0]) / np.timedelta64(1, "s")
        )
    return Layout(frames)


def layout_of(tiff: TiffFile, name: str) -> Layout:
    layout = _ome(tiff, name) if tiff.is_ome else None
    tiff.is_ome = False  # or tifffile would open the other files that it names
    layout = layout or (_imagej(tiff, name) if tiff.is_imagej else None) or _in_series(tiff, name)
    if tiff.is_imagej and (layout.times is None or np.isnan(layout.times).any()):
        said = tiff.imagej_metadata or {}
        interval = _seconds(said.get("finterval"), said.get("tunit", "s"))
        return layout._replace(times=np.arange(len(layout.frames), dtype=np.float64) * interval)
    return layout
