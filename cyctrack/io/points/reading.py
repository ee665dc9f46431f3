"""Point files of every supported kind, recognised by their content."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from cyctrack.data.coordinates import Size
from cyctrack.data.marks import Mark
from cyctrack.errors import InputError
from cyctrack.io.points.tables import read_table

MAX_FILE_BYTES = 256 * 2**20
NUMBERED_PICTURE = re.compile(r"(?:^|frame|img)[-_ .]?0*[1-9]\d*\.\w+$", re.IGNORECASE)


def read_marks(path: Path, size: Size, frame_given: bool = False) -> list[Mark]:
    """Read a point file meant for frames of `size`.

    `frame_given` says that the user has named the frame of marks that state none.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such points file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: a points file may have {MAX_FILE_BYTES >> 20} MB at most")
    not_text = InputError(f'{path}: its text encoding is not UTF-8; save it as "CSV UTF-8"')
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    start = text.lstrip()[:1]
    try:
        if start == "{":
            marks = list(_labelme(text, path, size, frame_given))
        elif start == "<":
            marks = list(_cvat(text, path, size))
        else:
            marks = read_table(text, str(path))
    except InputError:
        raise
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
        SyntaxError,
    ) as error:
        kind = "labelme JSON" if start == "{" else "CVAT XML"
        raise InputError(f"{path}: not valid {kind} ({type(error).__name__}: {error})") from None
    if not marks:
        raise InputError(f"{path}: has no points")
    return marks


def _check_size(path: Path, width: object, height: object, size: Size) -> None:
    if width and height and (str(width), str(height)) != tuple(map(str, size)):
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


def _labelme(text: str, path: Path, size: Size, frame_given: bool) -> Iterator[Mark]:
    document, name = json.loads(text), _Namer()
    _check_size(path, document.get("imageWidth"), document.get("imageHeight"), size)
    picture = re.split(r"[/\\]", document.get("imagePath") or "")[-1]
    if NUMBERED_PICTURE.search(picture) and not frame_given:
        raise InputError(
            f"{path}: was labelled on '{picture}', and tools number frames differently; "
            "say which frame that is, counting from 0, with --frame"
        )
    for number, shape in enumerate(document["shapes"], 1):
        if shape.get("shape_type") in ("point", "points"):
            for x, y in shape["points"]:
                yield Mark(
                    f"{path} shape {number}", float(x), float(y), None, name(str(shape["label"]))
                )


def _cvat(text: str, path: Path, size: Size) -> Iterator[Mark]:
    root, name = ElementTree.fromstring(text), _Namer()
    stated = (root.findtext(f".//original_size/{side}") for side in ("width", "height"))
    _check_size(path, next(stated), next(stated), size)
    for owner in [*root.iter("track"), *root.iter("image")]:
        _check_size(path, owner.get("width"), owner.get("height"), size)
        names: dict[object, str] = {}
        for shape in owner:
            # Positions between keyframes are CVAT's straight-line guesses, not the user's.
            for points in shape.iter("points"):
                if points.get("outside") == "1" or points.get("keyframe") == "0":
                    continue
                tracked = owner.tag == "track"
                frame = int(shape.attrib["frame"] if tracked else owner.attrib["id"])
                label = points.get("label") or owner.get("label") or "point"
                for index, pair in enumerate(points.attrib["points"].split(";")):
                    if not tracked or (label, index) not in names:
                        names[label, index] = name(label)
                    x, y = map(float, pair.split(","))
                    where = f"{path} {owner.tag} {owner.get('id')} frame {frame}"
                    yield Mark(where, x, y, frame, names[label, index])
