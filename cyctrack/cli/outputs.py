"""Naming outputs, and checking before any work that they can be written and destroy nothing."""

import tempfile
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from itertools import count
from pathlib import Path
from typing import TypeVar

from cyctrack.cli.terminal import progress_bar, say
from cyctrack.errors import InputError

Item = TypeVar("Item")


def stem_of(video: Path) -> str:
    return video.resolve().name if video.is_dir() else video.stem


def fresh_names(stem: str, endings: Sequence[str], taken: Iterable[Path] = ()) -> list[Path]:
    """`STEM.ending` for each ending, or the first of `STEM-2`, `STEM-3`... free for them all."""
    taken = set(taken)
    for number in count(1):
        paths = [Path(f"{stem}-{number}{end}" if number > 1 else stem + end) for end in endings]
        if not any(path.exists() or path.is_symlink() or path in taken for path in paths):
            return paths
    raise AssertionError


def check_outputs(
    outputs: Sequence[Path], inputs: Iterable[Path | None], folders: bool = False
) -> None:
    """With `folders`, an output without an extension is a folder, which must be new or empty."""
    sources = [path for path in inputs if path and path.exists()]
    resolved = [path.resolve() for path in outputs]
    for path, real in zip(outputs, resolved, strict=True):
        if resolved.count(real) > 1:
            raise InputError(f"{path}: is named as an output twice")
        for source in sources:
            is_frame = source.is_dir() and real.parent == source.resolve() and path.suffix == ".png"
            if is_frame or (path.exists() and path.samefile(source)):
                raise InputError(f"{path}: would change the input {source}; choose another name")
        if folders and not path.suffix:
            if path.exists() and (not path.is_dir() or any(path.iterdir())):
                raise InputError(f"{path}: already exists; name a new or empty folder")
        elif path.is_dir():
            raise InputError(f"{path}: is a folder, not a file")
        try:
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise InputError(f"{path}: cannot write in {path.parent} ({error.strerror})") from None


def write_stream(
    items: Generator[Item, None, None],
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
