"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cyctrack.cli.terminal import say, warn
from cyctrack.errors import InputError

if TYPE_CHECKING:
    from cyctrack.data.coordinates import Box
    from cyctrack.data.marks import Mark
    from cyctrack.io.video.source import Video as Footage
    from cyctrack.model.network import Network

Video = Annotated[Path, Argument(help="A video, a TIFF stack or a folder of images.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:N or mps. By default, a usable CUDA card or the CPU.")
]
Weights = Annotated[Path | None, Option(help="A weights file, in place of the shipped one.")]
Preset = Annotated[str, Option(help="fast, default or best.")]
Start = Annotated[int, Option(min=0, help="The first frame, counting from 0.")]
End = Annotated[int | None, Option(min=0, help="The last frame.")]
Fps = Annotated[
    float | None, Option(help="Frame rate, for a source with no timestamps or wrong ones.")
]
Resolution = Annotated[int | None, Option(help="Short side of the frame that the model sees.")]
Crop = Annotated[str | None, Option(metavar="X,Y,W,H", help="Look only at this region.")]
Points = Annotated[
    Path | None, Option(help="CSV, Fiji, napari, DeepLabCut, SLEAP, labelme or CVAT file.")
]
Point = Annotated[
    list[str] | None, Option(metavar="X,Y[,FRAME]", help="One point; may be repeated.")
]


def parse_crop(text: str | None) -> Box | None:
    if text is None:
        return None
    try:
        left, top, width, height = map(int, text.split(","))
    except ValueError:
        raise InputError(f"--crop {text}: expected X,Y,WIDTH,HEIGHT in whole pixels") from None
    return left, top, width, height


def given_marks(
    points: Path | None, point: list[str] | None, video: Footage, frame_given: bool
) -> list[Mark]:
    from cyctrack.data.marks import mark_from_option
    from cyctrack.io.points.reading import read_marks

    from_file = (
        read_marks(points, video.size, frame_given, video=video.name, tell=say) if points else []
    )
    names = {mark.name for mark in from_file if mark.name}
    if unseen := sorted(names - {mark.name for mark in from_file if mark.visible}):
        listed = ", ".join(unseen[:5]) + (", ..." if unseen[5:] else "")
        warn(f"{points}: marked only as hidden, and so not tracked: {listed}")
    return from_file + [mark_from_option(text) for text in point or []]


def load_network(weights: Path | None, device: str | None) -> Network:
    """Load the weights, and say which they are."""
    from cyctrack.model.devices import choose_device
    from cyctrack.model.weights import fingerprint, load_weights

    network = load_weights(weights, choose_device(device))
    name = f"weights {weights}" if weights else "the shipped weights"
    say(f"Using {name} ({fingerprint(network)[:8]}) on {network.device}")
    return network
