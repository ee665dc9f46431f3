"""What the names of a sequence's files say about its order and numbering."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path

from natsort import natsorted, ns

NUMBER = re.compile(r"(-?[0-9]+(?:[.,][0-9]+)?(?:e[-+][0-9]{2}(?![0-9]))?)")


def _are_decimals(fractions: set[str]) -> bool:
    """`t0.05, t0.1` are times, but `cam1.9, cam1.10` count: no one writes both 1.9 and 1.10."""
    shortest = min(map(len, fractions), default=0)
    longer = [digits for digits in fractions if len(digits) > shortest]
    return any(d.startswith("0") for d in longer) or not any(d.endswith("0") for d in longer)


def _ranks(texts: set[str]) -> dict[str, str]:
    """For the numbers at one place in like names: whole numbers in the order of their values.

    It is empty where they are only counters with marks between them, as in `well3e-01`.
    """
    mantissas = {text.partition("e")[0].replace(",", ".") for text in texts}
    fractions = {mantissa.partition(".")[2] for mantissa in mantissas} - {""}
    if len(mantissas) < 2 or not _are_decimals(fractions):
        return {}
    hyphen = all(text.startswith("-") for text in texts)  # a minus sign is not on every name
    ordered = sorted(texts, key=lambda text: (Decimal(text[hyphen:].replace(",", ".")), text))
    return {text: f"{'-' * hyphen}{rank}" for rank, text in enumerate(ordered)}


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """`frame2` before `frame10`, `t0.05` before `t0.1`, and `Img-2` before `Img-1` and `Img0`."""
    alike = defaultdict(list)
    for path in sorted(paths):
        pieces = NUMBER.split(path.stem.casefold())
        alike[tuple(pieces[::2])].append((path, pieces))
    keys: dict[Path, str] = {}
    for group in alike.values():
        for place in range(1, len(group[0][1]), 2):
            texts = {pieces[place] for _, pieces in group}
            # Plain counters stay, so that they keep their places among names of another form.
            plain = all(text.isdigit() for text in texts)
            plain |= all(text[0] == "-" and text[1:].isdigit() for text in texts)
            ranks = {} if plain else _ranks(texts)
            for _, pieces in group:
                pieces[place] = ranks.get(pieces[place], pieces[place])
        keys |= {path: "".join(pieces) for path, pieces in group}
    return natsorted(keys, key=keys.__getitem__, alg=ns.IGNORECASE)


def file_numbers(paths: Sequence[Path]) -> list[int] | None:
    """Each file's number, if the names differ in one rising whole number and nothing else."""
    names = [re.split(r"([0-9]+)", path.stem) for path in paths]
    if len({len(parts) for parts in names}) > 1 or len(names[0]) < 2:
        return None
    varying = [place for place, parts in enumerate(zip(*names, strict=True)) if len(set(parts)) > 1]
    varying = varying or [len(names[0]) - 2]
    if len(varying) > 1 or varying[0] % 2 == 0:
        return None
    numbers = [int(parts[varying[0]]) for parts in names]
    return numbers if numbers == sorted(set(numbers)) else None
