"""Scoring carried masks on one video, and packing them where the labels are withheld."""

import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from statistics import fmean

import numpy as np

from cyctrack.data.coordinates import Pixels
from cyctrack.evaluation.journal import Journal, Row, digest
from cyctrack.evaluation.mask_data import MaskVideo
from cyctrack.evaluation.mask_metrics import boundary, boundary_accuracy, region_similarity
from cyctrack.files import atomic_path
from cyctrack.io.exports.mask_files import Segmented
from cyctrack.io.exports.movie import movie_writer
from cyctrack.io.masks import Mask, read_mask, tint, write_mask
from cyctrack.io.video.source import Video
from cyctrack.io.video.stacks import ImageFolder

Segmenter = Callable[[Video, dict[int, Pixels]], Iterator[Segmented]]


def mask_means(objects: list[dict[str, float]]) -> dict[str, float]:
    j, f = (fmean(scores[name] for scores in objects) for name in "jf")
    return {"j_and_f": (j + f) / 2, "j": j, "f": f}


def score_masks(
    video: MaskVideo, segmenter: Segmenter, journal: Journal, comparison: Path | None = None
) -> Row:
    """J and F in percent for each object. Without labels, `predictions` names a folder of masks."""
    wanted = {video.annotation(frame) for frames in video.objects.values() for frame in frames}
    labelled = all(path.is_file() for path in wanted) and any(
        frames[1:] for frames in video.objects.values()
    )
    files = [*video.frames, *sorted(path for path in wanted if path.is_file())]
    key = digest(chain([video.name, video.objects], (path.read_bytes() for path in files)))

    def compute() -> Row:
        footage, given = ImageFolder(video.name, video.frames), video.given()
        scores: defaultdict[int, list[tuple[float, float]]] = defaultdict(list)
        (journal.folder / key).mkdir(exist_ok=True)
        with ExitStack() as stack:
            write = (
                stack.enter_context(movie_writer(comparison, footage.size)) if comparison else None
            )
            # Before its first mask a video has no objects, by the benchmark's rules.
            nothing = np.zeros(footage.size[::-1], np.uint8)
            empty = (Segmented(frame, nothing, False) for frame in footage.frames(0, min(given)))
            for frame, labels, _ in chain(empty, segmenter(footage, given)):
                stem, truth = video.frames[frame.index].stem, nothing
                if not labelled:
                    write_mask(Mask(labels), journal.folder / key / f"{stem}.png")
                elif video.annotation(stem).is_file():
                    truth = read_mask(video.annotation(stem), footage.size).labels
                for label, frames in video.objects.items() if labelled else ():
                    if stem in frames[1:]:
                        regions = truth == label, labels == label
                        scores[label].append(
                            (region_similarity(*regions), boundary_accuracy(*regions))
                        )
                if write:
                    write(
                        np.where(boundary(truth)[..., None], 255, tint(frame.rgb(), Mask(labels))),
                        np.nan,
                    )
        if not labelled:
            return {"predictions": key}
        means = {
            str(label): 100 * np.mean(pairs, axis=0) for label, pairs in sorted(scores.items())
        }
        objects = {label: {"j": float(j), "f": float(f)} for label, (j, f) in means.items()}
        return {**mask_means(list(objects.values())), "objects": objects}

    return journal.row([key], compute, not comparison or comparison.exists())


def write_submission(rows: list[Row], journal: Journal, path: Path) -> None:
    """Zip the unscored videos' masks as `Annotations/VIDEO/FRAME.png`."""
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for row in rows:
            for mask in sorted((journal.folder / row.pop("predictions")).iterdir()):
                archive.write(mask, f"Annotations/{row['video']}/{mask.name}")
