"""Naming outputs, and writing results as they come."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from cyctrack.cli.terminal import progress_bar, say
from cyctrack.files import check_outputs, first_free, numbered_names


def stem_of(video: Path) -> str:
    return video.resolve().name if video.is_dir() else video.stem


@contextmanager
def chosen_outputs(
    out: Sequence[Path] | None,
    stem: str,
    endings: Sequence[str],
    inputs: Iterable[Path | None],
    folders: bool = False,
) -> Iterator[list[Path]]:
    """Yield the checked outputs: those named, or else default ones that no other run can take."""
    with nullcontext(list(out)) if out else first_free(numbered_names(stem, endings)) as outputs:
        check_outputs(outputs, inputs, folders)
        yield outputs


def write_stream[Item](
    items: Generator[Item],
    writers: Mapping[Path, AbstractContextManager[Callable[[Item], None]]],
    total: int | None,
) -> None:
    """Give each frame's result to every writer. What precedes damage in the video is kept."""
    from cyctrack.io.video.source import DamagedVideoError

    damage = None
    with ExitStack() as stack:
        writes = [stack.enter_context(writer) for writer in writers.values()]
        advance = stack.enter_context(progress_bar(next(iter(writers)).name, total))
        started = False
        try:
            for item in stack.enter_context(closing(items)):
                for write in writes:
                    write(item)
                started = True
                advance()
        except DamagedVideoError as error:
            if not started:
                raise
            damage = error
    for path in writers:
        say(f"Wrote {path}" + (f", up to frame {damage.frame - 1}" if damage else ""))
    if damage:
        raise damage
