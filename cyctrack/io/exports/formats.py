"""Writing a result in the format that a file's name asks for."""

from collections.abc import Callable, Iterator
from pathlib import Path

from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.files import atomic_path
from cyctrack.io.exports import tables, vfx
from cyctrack.io.exports.overlay import write_overlay
from cyctrack.io.video.opening import VideoLike, open_video
from cyctrack.io.video.source import Video

TEXT_FORMATS: dict[str, Callable[[TrackResult], Iterator[str]]] = {
    ".wide.csv": tables.wide_csv,
    ".dlc.csv": tables.deeplabcut_csv,
    ".csv": tables.long_csv,
    ".nk": vfx.nuke_script,
    ".txt": vfx.after_effects_keyframes,
    ".py": vfx.blender_script,
}
ENDINGS = (*TEXT_FORMATS, ".npz", ".mp4", ".png", ".svg", ".pdf")


def ending_of(path: Path, endings: tuple[str, ...] = ENDINGS) -> str:
    """Which of `endings` the name has."""
    for ending in endings:
        if f".{path.name.lower()}".endswith(ending):
            return ending
    raise InputError(f"{path}: unknown kind of output; end its name in {', '.join(endings)}")


def check_exportable(path: Path, video: Video) -> None:
    """Refuse now what `export` would refuse after the tracking."""
    if ending_of(path) == ".txt" and not (video.timed or video.fps):
        raise InputError(f"{path}: {vfx.NEEDS_RATE}")


def export(
    result: TrackResult,
    path: str | Path,
    video: VideoLike | None = None,
    advance: Callable[[], None] = lambda: None,
) -> None:
    """Write `result` to `path`. An overlay needs the `video`, and calls `advance` each frame."""
    path = Path(path)
    ending = ending_of(path)
    if ending in TEXT_FORMATS:
        with (
            atomic_path(path) as temporary,
            temporary.open("w", encoding="utf-8", newline="") as file,
        ):
            file.writelines(TEXT_FORMATS[ending](result))
    elif ending == ".npz":
        result.save(path)
    elif ending == ".mp4":
        if video is None:
            raise InputError(f"{path}: an overlay needs the video; give it with --video")
        write_overlay(result, open_video(video), path, advance)
    else:
        from cyctrack.io.drawing.figures import write_plot  # matplotlib is slow to import

        write_plot(result, path)
