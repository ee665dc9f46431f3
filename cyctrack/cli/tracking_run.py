"""Running one video's tracking in the terminal, so that no way of stopping loses the work."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import typer

from cyctrack.cli.export import write_outputs
from cyctrack.cli.receipts import Receipt
from cyctrack.cli.terminal import INTERRUPTED, deferred_interrupt, progress_bar, say
from cyctrack.data.review import summarise
from cyctrack.data.tracks import TrackResult, read_arrays
from cyctrack.errors import InputError
from cyctrack.files import first_free, numbered_names

if TYPE_CHECKING:
    from cyctrack.io.video.source import Video
    from cyctrack.jobs import Job

ENDING = ".partial.npz"
SAVE_SECONDS = 60
"""How much work a power cut or `kill -9` can cost."""


class Partial:
    """The file that holds a job's tracks so far. It never replaces another run's."""

    def __init__(self, job: Job, stem: str, output_folder: Path, batch: bool) -> None:
        self.job, self.stem, self.batch = job, stem, batch
        self.folder = Path() if os.access(".", os.W_OK) else output_folder
        self.path: Path | None = None

    def resume(self) -> bool:
        """Restore the job from its latest file. False if this video has none."""
        pattern = re.escape(self.stem) + r"(-\d+)?" + re.escape(ENDING)
        paths = [path for path in self.folder.iterdir() if re.fullmatch(pattern, path.name)]
        refusals = []
        for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
            # A batch's videos may share a name, so there the name proves nothing.
            is_ours = path.name == self.stem + ENDING and not self.batch
            try:
                arrays = read_arrays(path)
                is_ours |= str(arrays.get("video")) == self.job.video.identity
                self.job.restore(arrays, str(path))
            except InputError as error:
                refusals += [error] if is_ours else []
                continue
            self.path = path
            say(f"Resuming from {path}")
            return True
        if refusals:
            raise refusals[0]
        return False

    def save(self) -> None:
        result = self.job.partial_result()
        extra = self.job.snapshot() | {"video": np.array(self.job.video.identity)}
        names = numbered_names(str(self.folder / self.stem), [ENDING])
        with nullcontext([self.path]) if self.path else first_free(names) as (path,):
            result.save(path, extra)
            self.path = path

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)


class Outputs:
    """Where one video's results go: to `paths` or, if those are defaults, to the first free set.

    `spares` are the further default names, and None if the user named the outputs.
    """

    def __init__(
        self, paths: list[Path], spares: Iterator[list[Path]] | None, receipt: Receipt, batch: bool
    ) -> None:
        self.paths, self.spares, self.receipt, self.batch = paths, spares, receipt, batch
        self.written: list[Path] = []

    def resume(self) -> bool:
        """Leave out what this job has written before. True if that is everything."""
        self.written = self.receipt.written()
        if self.written and self.spares:
            stem = self.written[0].name.rsplit(".", 2)[0]
            self.paths = [Path(".".join([stem, *p.name.rsplit(".", 2)[1:]])) for p in self.paths]
        self.paths = [path for path in self.paths if path not in self.written]
        return not self.paths

    def write(self, result: TrackResult, video: Video) -> None:
        def note(path: Path) -> None:
            self.written.append(path)
            if self.batch:
                self.receipt.record(self.written)

        free = self.spares and first_free(chain([self.paths], self.spares))
        try:
            with free or nullcontext(self.paths) as paths:
                write_outputs(result, paths, video, note)
        except BaseException:
            if self.written:
                self.receipt.record(self.written)
            raise


def run_and_write(job: Job, partial: Partial, outputs: Outputs, could_learn: bool = False) -> None:
    saved = time.monotonic()
    with (
        progress_bar(Path(job.video.name).name, job.progress[1]) as update,
        deferred_interrupt() as stop,
        closing(job.steps()) as steps,
    ):
        for _ in steps:
            done, total = job.progress
            update(0, completed=done, total=total, note=getattr(job, "stage", f"{done} frames"))
            if stop.is_set() or time.monotonic() - saved > SAVE_SECONDS:
                partial.save()
                saved = time.monotonic()
                if stop.is_set():
                    say(f"Stopped. The tracks so far are in {partial.path}; add --resume to go on.")
                    raise typer.Exit(INTERRUPTED)
    if job.damage is not None:
        partial.save()
        raise InputError(f"{job.damage}; the tracks before it are in {partial.path}")
    try:
        if stop.is_set():  # after the last step
            raise KeyboardInterrupt
        result = job.result()
        for line in summarise(result, could_learn):
            say(line)
        outputs.write(result, job.video)
    except BaseException:
        with suppress(OSError, InputError):  # the disk may be full
            partial.save()
            say(f"The tracks are in {partial.path}; add --resume to write the outputs again.")
        raise
    partial.discard()
