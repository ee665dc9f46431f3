"""Pictures and their geometry. x runs right and y down, from the top-left corner at (0, 0)."""

import numpy as np
from numpy.typing import NDArray

from cyctrack.errors import InputError

Pixels = NDArray[np.uint8]
Size = tuple[int, int]
"""Width and height."""
Box = tuple[int, int, int, int]
"""Left, top, width and height."""


def check_crop(crop: Box | None, size: Size) -> Box:
    """The region to track in: `crop`, or the whole frame."""
    left, top, width, height = box = crop or (0, 0, *size)
    if not (0 <= left < left + width <= size[0] and 0 <= top < top + height <= size[1]):
        raise InputError(
            f"crop {left},{top},{width},{height} (left, top, width, height) "
            f"is not inside the {size[0]}x{size[1]} frame"
        )
    return box
