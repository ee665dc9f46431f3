"""What the names of a sequence's files say about its order and numbering."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from natsort import natsorted, ns

NUMBER = re.compile(r"([0-9]+)(?:\.([0-9]+))?")


def _are_decimals(fractions: set[str]) -> bool:
    """`t0.05, t0.1` are times, but `cam1.9, cam1.10` count: no one writes both 1.9 and 1.10."""
    shortest = min(map(len, fractions))
    longer = [digits for digits in fractions if len(digits) > shortest]
    return any(d.startswith("0") for d in longer) or not any(d.endswith("0") for d in longer)


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """`frame2` before `frame10`, and `t0.05` before `t0.1`."""
    paths = sorted(paths)
    fractions = defaultdict(set)
    for path in paths:
        for place, number in enumerate(NUMBER.finditer(path.stem)):
            if number[2]:
                fractions[place].add(number[2])
    widths = {
        place: max(map(len, found)) for place, found in fractions.items() if _are_decimals(found)
    }

    def padded(path: Path) -> str:
        places = count()

        def pad(number: re.Match[str]) -> str:
            width = widths.get(next(places))
            return f"{number[1]}.{number[2] or '':0<{width}}" if width else number[0]

        return NUMBER.sub(pad, path.stem)

    return natsorted(paths, key=padded, alg=ns.IGNORECASE)


def first_number(paths: Sequence[Path]) -> int | None:
    """The first file's number, if the names differ in one whole number and nothing else."""
    names = [re.split(r"([0-9]+)", path.stem) for path in paths]
    if len({len(parts) for parts in names}) > 1 or len(names[0]) < 2:
        return None
    varying = [place for place, parts in enumerate(zip(*names, strict=True)) if len(set(parts)) > 1]
    varying = varying or [len(names[0]) - 2]
    if len(varying) > 1 or varying[0] % 2 == 0:
        return None
    numbers = [int(parts[varying[0]]) for parts in names]
    return numbers[0] if numbers == sorted(numbers) else None
