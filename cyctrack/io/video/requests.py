"""Checking marks and a range of frames against a video, before any work is done."""

from cyctrack.data.coordinates import Box, check_crop
from cyctrack.data.marks import Queries, check_samples
from cyctrack.errors import InputError
from cyctrack.io.video.source import DamagedVideoError, Video


def check_request(
    video: Video, queries: Queries, start: int, end: int | None, crop: Box | None
) -> None:
    """Refuse what can be known to fail before any frame is tracked."""
    queries.check_inside(video.size, check_crop(crop, video.size))
    video.check_range(start, end)
    for row in (int(queries.frame.argmin()), last := int(queries.frame.argmax())):
        video.check_range(start, end, int(queries.frame[row]), f"{queries.where[row]}: ")
    check_samples(len(queries.ids), video.expected_frames(start, end) or 0)
    # A header that doubts the last mark is checked by decoding, which is far quicker than tracking.
    if queries.frame[last] >= (video.length or video.expected_length or 1):
        try:
            video.frame(int(queries.frame[last]))
        except DamagedVideoError:
            pass  # tracking keeps what comes before the damage
        except InputError as error:
            raise InputError(f"{queries.where[last]}: {error}") from None
