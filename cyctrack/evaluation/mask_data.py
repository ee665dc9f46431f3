"""The DAVIS-2017 and YouTube-VOS layouts."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cyctrack.data.coordinates import Pixels
from cyctrack.errors import InputError
from cyctrack.io.masks import read_mask
from cyctrack.io.video.names import in_natural_order


class MaskVideo(NamedTuple):
    name: str
    frames: list[Path]
    annotations: Path
    """The folder of `FRAME.png` files."""
    objects: dict[int, list[str]]
    """For each label, the frames that count: the one whose mask is given, then those to score."""

    def annotation(self, frame: str) -> Path:
        return self.annotations / f"{frame}.png"

    def given(self) -> dict[int, Pixels]:
        """The masks that a method may see, by frame index: each object on its first frame alone."""
        stems, masks = [frame.stem for frame in self.frames], {}
        for first in {frames[0] for frames in self.objects.values()}:
            if first not in stems:
                raise InputError(f"{self.name}: has a mask for frame {first}, but no such picture")
            labels = read_mask(self.annotation(first)).labels
            starting = [label for label, frames in self.objects.items() if frames[0] == first]
            masks[stems.index(first)] = labels * np.isin(labels, starting)
        return masks


def _frames(folder: Path) -> list[Path]:
    return in_natural_order(folder.glob("[!.]*.jpg"))


def _safe_name(name: str, source: Path) -> str:
    if name != Path(name).name or name in ("", ".."):
        raise InputError(f"{source}: '{name}' is not a plain name")
    return name


def davis(data: Path) -> Iterator[MaskVideo]:
    """The validation videos. The last frame is not scored."""
    for listing in sorted(data.glob("**/ImageSets/2017/val.txt"))[:1]:
        root = listing.parents[2]
        for name in listing.read_text("utf-8").split():
            frames = _frames(root / "JPEGImages/480p" / _safe_name(name, listing))
            annotations, objects = root / "Annotations/480p" / name, {}
            if frames:
                labels = np.unique(read_mask(annotations / f"{frames[0].stem}.png").labels)
                objects = {
                    int(label): [frame.stem for frame in frames[:-1] or frames]
                    for label in labels
                    if label
                }
            yield MaskVideo(name, frames, annotations, objects)


def youtube_vos(data: Path) -> Iterator[MaskVideo]:
    """The split whose folder is `data`, or else the `valid` or only split under it."""
    splits = sorted(data.glob("*/meta.json"))
    preferred = [path for path in (data / "meta.json", data / "valid/meta.json") if path.is_file()]
    if len(splits) > 1 and not preferred:
        raise InputError(f"{data}: has several splits; give --data the folder of one")
    for meta in (preferred or splits)[:1]:
        try:
            videos = {
                name: {
                    int(label): [item["frames"][0], *item["frames"][1:]]
                    for label, item in video["objects"].items()
                }
                for name, video in json.loads(meta.read_bytes())["videos"].items()
            }
        except LookupError, TypeError, ValueError, AttributeError:
            raise InputError(
                f"{meta}: expected videos, each with objects, each with frames"
            ) from None
        for name, objects in videos.items():
            frames = _frames(meta.parent / "JPEGImages" / _safe_name(name, meta))
            yield MaskVideo(name, frames, meta.parent / "Annotations" / name, objects)
