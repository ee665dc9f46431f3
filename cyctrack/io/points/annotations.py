"""The files of labelme and CVAT."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from cyctrack.data.coordinates import Size
from cyctrack.data.marks import Mark, check_mark_count
from cyctrack.errors import InputError
from cyctrack.io.points.cells import heading

NUMBERED_PICTURE = re.compile(r"(?:^|frame|img)[-_ .]?0*[1-9]\d*\.\w+$", re.IGNORECASE)
VALUES_PER_MARK = 2
"""The fewest that JSON needs. Counting them bounds the memory that parsing it takes."""


def check_size(path: Path, width: object, height: object, size: Size) -> None:
    if width and height and (float(str(width)), float(str(height))) != tuple(size):
        raise InputError(
            f"{path}: was labelled on a {width}x{height} picture, "
            f"but the video is {size[0]}x{size[1]}"
        )


class _Namer:
    """These tools label classes, so a repeated label is another point: cell, cell-2, cell-3."""

    def __init__(self) -> None:
        self.uses: Counter[str] = Counter()

    def __call__(self, label: str) -> str:
        self.uses[label] += 1
        return label if self.uses[label] == 1 else self(f"{label}-{self.uses[label]}")


def read_labelme(path: Path, size: Size, frame_given: bool) -> Iterator[Mark]:
    text = path.read_text(encoding="utf-8-sig")
    check_mark_count(text.count(",") // VALUES_PER_MARK, path)
    document, name = json.loads(text), _Namer()
    check_size(path, document.get("imageWidth"), document.get("imageHeight"), size)
    picture = re.split(r"[/\\]", document.get("imagePath") or "")[-1]
    if NUMBERED_PICTURE.search(picture) and not frame_given:
        raise InputError(
            f"{path}: was labelled on '{picture}', and tools number frames differently; "
            "say which frame that is, counting from 0, with --frame"
        )
    for number, shape in enumerate(document["shapes"], 1):
        # A shape with one vertex is a point, whatever it is called.
        if heading(shape.get("shape_type") or "") == "points" or len(shape["points"]) == 1:
            for x, y in shape["points"]:
                yield Mark(
                    f"{path} shape {number}",
                    float(x),
                    float(y),
                    None,
                    name(str(shape["label"] or "point")),
                )


def _shapes(path: Path, size: Size) -> Iterator[tuple[ElementTree.Element, ElementTree.Element]]:
    """Each shape with the track or image that owns it, forgotten once it has been used."""
    parents: list[ElementTree.Element] = []
    tasks = set()
    with path.open("rb") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if event == "start":
                parents.append(element)
                continue
            parents.pop()
            if element.tag == "original_size":
                check_size(path, element.findtext("width"), element.findtext("height"), size)
            elif element.tag in ("track", "image") and parents:
                check_size(path, element.get("width"), element.get("height"), size)
            elif parents and parents[-1].tag in ("track", "image"):
                tasks.add(parents[-1].get("task_id"))
                if len(tasks) > 1:
                    raise InputError(f"{path}: labels several videos; export one task")
                yield parents[-1], element
            if parents and parents[-1].tag not in ("skeleton", "original_size"):
                parents[-1].remove(element)


def read_cvat(path: Path, size: Size) -> Iterator[Mark]:
    """A keyframe that is occluded, or outside the picture, says that its point is hidden."""
    name, current = _Namer(), None
    for owner, shape in _shapes(path, size):
        if owner is not current:
            current, names = owner, dict[object, str]()
        for points in shape.iter("points"):
            # Positions between keyframes are CVAT's straight-line guesses, not the user's.
            if points.get("keyframe") == "0":
                continue
            tracked = owner.tag == "track"
            frame = int(shape.attrib["frame"] if tracked else owner.attrib["id"])
            label = points.get("label") or owner.get("label") or "point"
            visible = "1" not in (points.get("outside"), points.get("occluded"))
            check_mark_count(points.attrib["points"].count(";"), path)
            for index, pair in enumerate(points.attrib["points"].split(";")):
                if not tracked or (label, index) not in names:
                    names[label, index] = name(label)
                x, y = map(float, pair.split(","))
                where = f"{path} {owner.tag} {owner.get('id')} frame {frame}"
                yield Mark(where, x, y, frame, names[label, index], visible)
