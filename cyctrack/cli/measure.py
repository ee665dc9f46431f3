"""`cyctrack measure`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cyctrack.cli import options
from cyctrack.cli.outputs import chosen_outputs
from cyctrack.cli.terminal import say
from cyctrack.files import are_free, numbered_names

if TYPE_CHECKING:
    from cyctrack.measuring.measurements import Measurements

DEFAULT_OUTPUTS = (".motion.csv", ".motion.summary.csv", ".motion.png")
OUT_HELP = (
    "What to write, by extension: .csv (a row per frame, with its summary and units beside it), "
    ".summary.csv, or plots: .png .svg .pdf. May be repeated."
)
SCALE_HELP = "Two places in the picture and the length between them, as in 100,200,500,200,1.5m."
PLANE_HELP = "The corners of a rectangle seen at an angle, in order, and its sides with their unit."
KNOWN_HELP = "A place on a plane and where it truly is, as in 310,80,2m,0m. Give four or more."
AXIS_HELP = "A place in the picture on the positive x axis, or that axis's tilt."
ANGLE_HELP = "The angle at B, or with two ids the direction from A to B. May be repeated."
REFERENCE_HELP = "Points that stand still, by which a moving camera is taken out."
FRAME_HELP = "With --reference, the frame on which places in the picture were read."
SMOOTH_HELP = "The smoothing's cutoff, or 0 for none. By default, chosen from each track."
MAX_LISTED = 12


def measure(
    tracks: Annotated[Path, Argument(help="An NPZ file from `cyctrack track`.")],
    out: Annotated[list[Path] | None, Option(help=OUT_HELP)] = None,
    scale: Annotated[str | None, Option(metavar="X1,Y1,X2,Y2,LENGTH", help=SCALE_HELP)] = None,
    plane: Annotated[str | None, Option(metavar="X1,Y1,..,Y4,W,H", help=PLANE_HELP)] = None,
    known: Annotated[list[str] | None, Option(metavar="X,Y,TRUE_X,TRUE_Y", help=KNOWN_HELP)] = None,
    origin: Annotated[str | None, Option(metavar="X,Y", help="The place that is (0, 0).")] = None,
    axis: Annotated[str | None, Option(metavar="X,Y|DEGREES", help=AXIS_HELP)] = None,
    unit: Annotated[str | None, Option(help="The unit to report in, such as cm.")] = None,
    distance: Annotated[
        list[str] | None, Option(metavar="A,B", help="Between two points. May be repeated.")
    ] = None,
    angle: Annotated[list[str] | None, Option(metavar="A,B[,C]", help=ANGLE_HELP)] = None,
    turns: Annotated[
        bool, Option("--turns", help="Give angles a sign, and count whole turns.")
    ] = False,
    reference: Annotated[list[str] | None, Option(metavar="A,B,...", help=REFERENCE_HELP)] = None,
    frame: Annotated[int | None, Option(min=0, help=FRAME_HELP)] = None,
    smooth: Annotated[float | None, Option(metavar="HZ", help=SMOOTH_HELP)] = None,
    min_confidence: Annotated[float, Option(help="Treat less sure frames as hidden.")] = 0,
    fps: options.Fps = None,
) -> None:
    """Turn tracks into positions, speeds, distances and angles, in real units."""
    from cyctrack.io.exports.formats import ending_of
    from cyctrack.measuring import kinematics
    from cyctrack.measuring.measurements import ENDINGS

    endings = {path: ending_of(path, ENDINGS) for path in out or []}
    named = [*(out or []), *_summary_beside(endings)]
    stem = tracks.stem.removesuffix(".tracks")
    with chosen_outputs(named, stem, DEFAULT_OUTPUTS, [tracks]) as outputs:
        measured = kinematics.measure(
            tracks,
            scale=scale,
            plane=plane,
            known=known or (),
            origin=origin,
            axis=axis,
            unit=unit,
            distances=distance or (),
            angles=angle or (),
            turns=turns,
            reference=",".join(reference or ()),
            frame=frame,
            smooth=smooth,
            min_confidence=min_confidence,
            fps=fps,
        )
        _report(measured)
        for path in outputs:
            measured.save(path)
            say(f"Wrote {path}")


def _summary_beside(endings: dict[Path, str]) -> list[Path]:
    """A table's headers have no units, so its summary goes with it, replacing only a summary."""
    from cyctrack.measuring.measurements import SUMMARY, is_summary

    tables = [path for path, ending in endings.items() if ending == ".csv"]
    if not tables or SUMMARY in endings.values():
        return []
    names = numbered_names(str(tables[0].with_suffix("")), [SUMMARY])
    return next(paths for paths in names if are_free(paths) or is_summary(paths[0]))


def _report(measured: Measurements) -> None:
    unit, count = measured.unit, len(measured.ids)
    say(
        f"Measured {count} points over {len(measured.frames)} frames. Lengths are in {unit}, "
        f"speeds in {unit}/s, accelerations in {unit}/s^2, times in s and angles in degrees."
    )
    rows = zip(*(column[:MAX_LISTED] for column in measured.summary().values()), strict=True)
    for name, share, _, length, speed, fastest, *_, cutoff in rows:
        line = f"  {name}: tracked on {int(100 * share)}% of frames"
        if length:
            line += f"; path {length:.4g} {unit} at {speed:.4g} {unit}/s, at most {fastest:.4g}; "
            line += f"smoothed at {cutoff:.3g} Hz" if cutoff else "not smoothed"
        say(line)
    if count > MAX_LISTED:
        say(f"  and {count - MAX_LISTED} more")
    for note in measured.notes:
        say(note)
