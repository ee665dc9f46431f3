"""`cyctrack learn`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cyctrack.cli import options
from cyctrack.cli.outputs import chosen_outputs, stem_of
from cyctrack.cli.terminal import as_typed, progress_bar, say
from cyctrack.cli.track import Seed, load_weights, points_for
from cyctrack.errors import InputError

ENDING = ".safetensors"


def learn(
    videos: Annotated[list[Path], Argument(help="Videos that have marks.")],
    points: Annotated[Path, Option(help="The marks. {name} stands for the video's name.")],
    out: Annotated[Path | None, Option(help="The model to write, as NAME.safetensors.")] = None,
    frame: Annotated[int | None, Option(min=0, help="The frame of points that state none.")] = None,
    start: options.Start = 0,
    end: options.End = None,
    crop: options.Crop = None,
    resolution: options.Resolution = None,
    preset: options.Preset = "default",
    seed: Seed = 0,
    weights: Annotated[
        Path | None, Option(help="A model to refine, or weights in place of the shipped ones.")
    ] = None,
    device: options.Device = None,
) -> None:
    """Learn the marked points, so that `track --weights` finds them in videos without marks."""
    from cyctrack.io.video.opening import open_video
    from cyctrack.jobs import Options, Request, study
    from cyctrack.tracking.presets import get_preset

    if out and out.suffix != ENDING:
        raise InputError(f"{out}: a model's name must end in {ENDING}")
    if len(videos) > 1 and "{name}" not in str(points) and points.suffix.lower() != ".slp":
        raise InputError(
            "each video needs marks of its own: put {name} in --points, as in "
            "--points '{name}.points.csv', or give a SLEAP project"
        )
    box, files = options.parse_crop(crop), [points_for(points, video) for video in videos]
    chosen = Options(get_preset(preset), start, end, frame, resolution, box, True, seed)
    named, inputs = [out] if out else None, [*videos, *files, weights]
    with chosen_outputs(named, stem_of(videos[0]), [f".model{ENDING}"], inputs) as (path,):
        requests = []
        for video, file in zip(map(open_video, videos), files, strict=True):
            marks = options.given_marks(file, None, video, frame is not None)
            requests.append(Request(video, chosen, marks))
        job = study(requests, load_weights(weights, device))
        with progress_bar(path.name, job.progress[1]) as update, closing(job.steps()) as steps:
            for _ in steps:
                update(0, completed=job.progress[0], note=job.stage)
        job.model.save(path)
    say(f"Wrote {path}, which knows {', '.join(job.model.ids)}. To find them in other videos:")
    say("  " + as_typed("cyctrack", "track", "VIDEO", "--weights", path))
