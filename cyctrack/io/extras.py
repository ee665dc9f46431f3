"""The heavy libraries that only some formats need."""

import sys
from importlib.util import find_spec
from pathlib import Path

from cyctrack.errors import InputError

EXTRAS = {"sleap": ("sleap_io",), "deeplabcut": ("pandas", "tables")}
"""The modules that each extra of pyproject.toml brings."""


def require_extra(extra: str, path: Path) -> None:
    if missing := [module for module in EXTRAS[extra] if find_spec(module) is None]:
        raise InputError(
            f"{path}: needs {' and '.join(missing)}, from cyctrack's '{extra}' extra; "
            f'in cyctrack\'s folder, run: {sys.executable} -m pip install ".[{extra}]"'
        )
