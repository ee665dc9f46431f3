"""Writing files so that whatever has a final name is complete, and nothing else is destroyed."""

import errno
import os
import re
import secrets
import shutil
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from cyctrack.errors import InputError

PICTURE_SUFFIXES = {".bmp", ".dpx", ".exr", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
"""In a folder that is an input, a file with one of these is a frame, or would become one."""
EXTENSION = re.compile(r"\.[a-z][a-z\d]{1,4}", re.IGNORECASE)
"""Tells `clip.avi` from `trial.1_masks`."""


def names_folder(path: Path) -> bool:
    """Whether an output that may be either is a folder rather than a file."""
    return path.is_dir() or not EXTENSION.fullmatch(path.suffix)


def _spelling(path: Path) -> str:
    """The same for all names of one file. Disks on macOS and Windows ignore case by default."""
    real = os.path.realpath(path)
    return real.casefold() if sys.platform in ("darwin", "win32") else real


def _would_change(path: Path, source: Path) -> bool:
    if source.is_dir() and path.suffix.lower() in PICTURE_SUFFIXES:
        if path.parent.exists() and path.parent.samefile(source):
            return True
        # The folder's frames may be links to files elsewhere.
        return path.exists() and _spelling(path) in map(_spelling, source.iterdir())
    return path.exists() and path.samefile(source)


def check_outputs(
    outputs: Sequence[Path], inputs: Iterable[Path | None], folders: bool = False
) -> None:
    """Refuse outputs that cannot be written, or that would change an input or one another.

    With `folders`, an output without an extension is a folder, which must be new or empty.
    """
    sources = [path for path in inputs if path and path.exists()]
    uses = Counter(map(_spelling, outputs))
    for path in outputs:
        if uses[_spelling(path)] > 1:
            raise InputError(f"{path}: is named as an output twice")
        for source in sources if path.exists() or path.suffix.lower() in PICTURE_SUFFIXES else ():
            if _would_change(path, source):
                raise InputError(f"{path}: would change the input {source}; choose another name")
        if folders and names_folder(path):
            if path.exists() and (not path.is_dir() or any(path.glob("[!.]*"))):
                raise InputError(f"{path}: already exists; name a new or empty folder")
        elif path.exists() and not path.is_file():
            raise InputError(f"{path}: is a {'folder' if path.is_dir() else 'device'}, not a file")
        folder = path if path.is_dir() else path.parent
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(f"{path}: cannot write in {folder} ({error.strerror})") from None


def numbered_names(stem: str, endings: Sequence[str]) -> Iterator[list[Path]]:
    """`STEM.ending` for each ending, then `STEM-2.ending` for each, and so on."""
    for number in count(1):
        yield [Path(f"{stem}-{number}{end}" if number > 1 else stem + end) for end in endings]


def are_free(paths: Iterable[Path]) -> bool:
    return not any(map(os.path.lexists, paths))


@contextmanager
def first_free(choices: Iterable[list[Path]]) -> Iterator[list[Path]]:
    """Yield the first set of names that no file has, and keep other runs off it meanwhile.

    Each name is claimed by making a hidden file, which only one process can do. A claim that
    outlives its run only makes later runs take the next names.
    """
    for paths in filter(are_free, choices):
        with ExitStack() as claims:
            try:
                for path in paths:
                    claim = path.with_name(f".{zlib.crc32(os.fsencode(path.name.lower())):x}.claim")
                    claim.touch(exist_ok=False)
                    claims.callback(claim.unlink, missing_ok=True)
            except FileExistsError:
                continue
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
            if are_free(paths):
                yield paths
                return


def _move_in(folder: Path, target: Path) -> None:
    """Windows cannot replace a folder, nor can any system a mount point, so it is filled."""
    children = list(folder.iterdir())
    if not are_free(target / child.name for child in children):
        raise FileExistsError(errno.EEXIST, "Another run has written there")
    for child in children:
        child.rename(target / child.name)


def _publish(temporary: Path, path: Path) -> None:
    if temporary.is_file():
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
    try:
        if temporary.is_dir() and path.is_dir():
            _move_in(temporary, path)
        else:
            temporary.replace(path)
    except OSError as error:
        # The work is whole, and only its name is taken: on Windows, by whatever has it open.
        with suppress(OSError):
            stem = temporary.with_name(path.absolute().stem)
            with first_free(numbered_names(str(stem), [path.suffix])) as (spare,):
                temporary.rename(spare)
            error.strerror = f"{error.strerror}; it was saved as {spare} instead"
        raise


def _disk_failure(error: BaseException | None) -> OSError | None:
    """The failed write behind an error. Libraries raise others while they clean up after one."""
    found = None
    while error is not None and not isinstance(error, InputError):
        if isinstance(error, OSError) and error.errno:
            found = error
        error = None if error.__suppress_context__ else error.__context__
    return found


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden name for a file or a new folder, which becomes `path` only on success."""
    beside = path if path.is_dir() else path.parent
    temporary = beside / f".{secrets.token_hex(4)}.incomplete{path.suffix}"
    try:
        yield temporary
        _publish(temporary, path)
    except Exception as error:
        cause = _disk_failure(error)
        if cause and (cause.filename is None or temporary.name in str(cause.filename)):
            raise OSError(cause.errno, cause.strerror, str(path)) from None
        raise
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        temporary.unlink(missing_ok=True)
