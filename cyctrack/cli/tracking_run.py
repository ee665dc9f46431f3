"""Running one video's tracking in the terminal, so that no way of stopping loses the work."""

import os
import re
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from cyctrack.cli.export import write_outputs
from cyctrack.cli.outputs import fresh_names
from cyctrack.cli.terminal import INTERRUPTED, deferred_interrupt, progress_bar, say
from cyctrack.data.review import summarise
from cyctrack.data.tracks import read_arrays
from cyctrack.errors import InputError

if TYPE_CHECKING:
    from cyctrack.tracking.job import TrackingJob

ENDING = ".partial.npz"
SAVE_SECONDS = 60
"""How much work a power cut or `kill -9` can cost."""


class Partial:
    """The file that holds a job's tracks so far. It never replaces another run's."""

    def __init__(self, job: "TrackingJob", stem: str, output_folder: Path) -> None:
        self.job, self.stem = job, stem
        self.folder = Path() if os.access(".", os.W_OK) else output_folder
        self.path: Path | None = None

    def resume(self) -> bool:
        """Restore the job from its latest file. False if this video has none."""
        pattern = re.escape(self.stem) + r"(-\d+)?" + re.escape(ENDING)
        paths = [path for path in self.folder.iterdir() if re.fullmatch(pattern, path.name)]
        refusals = []
        for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
            try:
                self.job.restore(read_arrays(path), str(path))
            except InputError as error:
                refusals += [error] if path.name == self.stem + ENDING else []
                continue
            self.path = path
            say(f"Resuming from {path}")
            return True
        if refusals:
            raise refusals[0]
        return False

    def save(self) -> None:
        if self.job.times:
            self.path = self.path or fresh_names(str(self.folder / self.stem), [ENDING])[0]
            self.job.result().save(self.path, self.job.snapshot())

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)


def run_and_write(job: "TrackingJob", partial: Partial, outputs: list[Path]) -> None:
    saved = time.monotonic()
    with (
        progress_bar(Path(job.video.name).name, job.progress[1]) as update,
        deferred_interrupt() as stop,
        closing(job.steps()) as steps,
    ):
        for _ in steps:
            done, total = job.progress
            update(0, completed=done, total=total, note=f"{done} frames")
            if stop.is_set() or time.monotonic() - saved > SAVE_SECONDS:
                partial.save()
                saved = time.monotonic()
                if stop.is_set():
                    say(f"Stopped. The tracks so far are in {partial.path}; add --resume to go on.")
                    raise typer.Exit(INTERRUPTED)
    if job.damage is not None:
        partial.save()
        raise InputError(f"{job.damage}; the tracks before it are in {partial.path}")
    result = job.result()
    for line in summarise(result):
        say(line)
    try:
        write_outputs(result, outputs, job.video)
    except (KeyboardInterrupt, InputError, OSError):
        with suppress(OSError):  # the disk may be full
            partial.save()
            say(f"The tracks are in {partial.path}; add --resume to write the outputs again.")
        raise
    partial.discard()
