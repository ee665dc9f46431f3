"""Writing a result in the format that a file's name asks for."""

from collections.abc import Callable, Iterator
from pathlib import Path

from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.files import atomic_path, check_outputs
from cyctrack.io.exports import poses, tables, vfx
from cyctrack.io.exports.keyframes import NEEDS_RATE
from cyctrack.io.exports.overlay import write_overlay
from cyctrack.io.extras import require_extra
from cyctrack.io.video.opening import VideoLike, open_video
from cyctrack.io.video.source import Video

TEXT_FORMATS: dict[str, Callable[[TrackResult], Iterator[str]]] = {
    ".wide.csv": tables.wide_csv,
    ".dlc.csv": poses.deeplabcut_csv,
    ".napari.csv": tables.napari_tracks,
    ".csv": tables.long_csv,
    ".nk": vfx.nuke_script,
    ".txt": vfx.after_effects_keyframes,
    ".py": vfx.blender_script,
}
HDF5_FORMATS: dict[str, tuple[str, Callable[[TrackResult, Path, str], None]]] = {
    ".slp": ("sleap", poses.write_sleap),
    ".analysis.h5": ("sleap", poses.write_sleap),
    ".h5": ("deeplabcut", poses.write_deeplabcut_h5),
}
"""The extra that each needs, and its writer, which also takes the video's path."""
ENDINGS = (*TEXT_FORMATS, *HDF5_FORMATS, ".npz", ".mp4", ".png", ".svg", ".pdf")


def ending_of(path: Path, endings: tuple[str, ...] = ENDINGS) -> str:
    """Which of `endings` the name has, if this install can write it."""
    for ending in endings:
        if f".{path.name.lower()}".endswith(ending):
            if ending in HDF5_FORMATS:
                require_extra(HDF5_FORMATS[ending][0], path)
            return ending
    raise InputError(f"{path}: unknown kind of output; end its name in {', '.join(endings)}")


def check_exportable(path: Path, video: Video) -> None:
    """Refuse now what `export` would refuse after the tracking."""
    if ending_of(path) == ".txt" and not (video.timed or video.fps):
        raise InputError(f"{path}: {NEEDS_RATE}")


def export(
    result: TrackResult,
    path: str | Path,
    video: VideoLike | None = None,
    advance: Callable[[], None] = lambda: None,
) -> None:
    """Write `result` to `path`, unless that is the `video` or a file that it was tracked from.

    An overlay needs the video, and calls `advance` each frame. A SLEAP project links to it.
    """
    path, source = Path(path), video.name if isinstance(video, Video) else video
    ending = ending_of(path)
    check_outputs([path], result.made_from(source).inputs)
    if ending in TEXT_FORMATS:
        with (
            atomic_path(path) as temporary,
            temporary.open("w", encoding="utf-8", newline="") as file,
        ):
            file.writelines(TEXT_FORMATS[ending](result))
    elif ending in HDF5_FORMATS:
        link = str(source) if isinstance(source, str | Path) else ""
        HDF5_FORMATS[ending][1](result, path, link)
    elif ending == ".npz":
        result.save(path)
    elif ending == ".mp4":
        if video is None:
            raise InputError(f"{path}: an overlay needs the video; give it with --video")
        write_overlay(result, open_video(video), path, advance)
    else:
        from cyctrack.io.drawing.plot import write_plot  # matplotlib is slow to import

        write_plot(result, path)
