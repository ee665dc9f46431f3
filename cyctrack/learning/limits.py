"""How many points can be learned. It is apart from the model so that refusing needs no torch."""

from cyctrack.errors import InputError

MAX_LEARNED = 64
"""Points in one model: several animals' parts. Each adds to the cost of every frame."""


def check_learnable(points: int) -> None:
    if points > MAX_LEARNED:
        raise InputError(
            f"{points:,} points are past the limit of {MAX_LEARNED} that can be learned; "
            "track them without learning, or learn them in parts"
        )
