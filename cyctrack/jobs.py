"""Setting a job up, for the command line and the library alike.

A request is checked without torch, so that a mistake is reported at once.
"""

from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from cyctrack.data.coordinates import Box, check_crop
from cyctrack.data.marks import Mark, Queries, grid_marks
from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.io.video.requests import check_request
from cyctrack.io.video.source import DamagedVideoError, Video
from cyctrack.learning.limits import check_learnable
from cyctrack.tracking.presets import Preset

if TYPE_CHECKING:
    from cyctrack.learning.footage import Footage
    from cyctrack.learning.model import PointModel
    from cyctrack.learning.study import Study
    from cyctrack.model.network import Network

type Weights = "Network | PointModel"
"""The tracker's alone, or those with a detector that has learned some points."""


class Job(Protocol):
    """Tracking one video, in steps that can be watched, stopped and resumed."""

    @property
    def video(self) -> Video: ...
    @property
    def damage(self) -> DamagedVideoError | None: ...
    @property
    def progress(self) -> tuple[int, int]: ...
    def steps(self) -> Generator[None]: ...
    def result(self) -> TrackResult: ...
    def partial_result(self) -> TrackResult: ...
    def snapshot(self) -> dict[str, NDArray[Any]]: ...
    def restore(self, arrays: Mapping[str, NDArray[Any]], name: str) -> None: ...


def load(weights: str | Path | Weights | None, device: str | None) -> Weights:
    """What `weights` names. What is already loaded stays on its device."""
    from cyctrack.learning.model import PointModel, holds_model
    from cyctrack.model.devices import choose_device
    from cyctrack.model.weights import as_network

    if isinstance(weights, PointModel):
        return weights
    if isinstance(weights, str | Path) and holds_model(Path(weights)):
        return PointModel.load(weights, choose_device(device))
    return as_network(weights, device)


def parts_of(weights: Weights) -> tuple[Network, PointModel | None]:
    from cyctrack.learning.model import PointModel

    return (weights.network, weights) if isinstance(weights, PointModel) else (weights, None)


@dataclass(frozen=True)
class Options:
    """All that decides the tracks, but for the video, the marks and the weights."""

    preset: Preset
    start: int = 0
    end: int | None = None
    frame: int | None = None
    """That of marks which state none. By default, `start`."""
    resolution: int | None = None
    crop: Box | None = None
    learn: bool = False
    seed: int = 0
    auto: int | None = None
    """How many points to choose and keep alive, in place of marks."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise InputError(f"seed {self.seed} is out of range: from 0 to {2**32 - 1}")
        if self.auto is not None and (self.learn or self.frame is not None):
            raise InputError("--auto chooses points as it goes, so it takes no --learn or --frame")


class Request:
    """One video and its marks, with a `grid` x `grid` of points more, inside the (H, W) `mask`."""

    def __init__(
        self,
        video: Video,
        options: Options,
        marks: Iterable[Mark] | None,
        grid: int | None = None,
        mask: NDArray[Any] | None = None,
    ) -> None:
        self.video, self.options, self.grid, self.mask = video, options, grid, mask
        if options.auto is not None and (marks is not None or grid is not None):
            raise InputError("--auto chooses its own points; track other points in another run")
        self.queries: Queries | None = None
        """None if there are no marks, which only a learned model can do without."""
        start, box = options.start, check_crop(options.crop, video.size)
        if grid is not None:
            if grid != int(grid) or grid < 1:
                raise InputError(f"grid must be a whole number from 1 up, not {grid}")
            marks = [*(marks or []), *grid_marks(grid, box, mask)]
        if marks is not None:
            frame = start if options.frame is None else options.frame
            self.queries = Queries.from_marks(marks, frame)
            check_learnable(len(self.queries.ids) if options.learn else 0)
            check_request(video, self.queries, start, options.end, options.crop)

    def _marks(self) -> Queries:
        if self.queries is None:
            other = "" if self.options.learn else ", a grid, or a learned model as the weights"
            raise InputError(f"{self.video.name}: there is nothing to track; give points{other}")
        return self.queries

    def _footage(self, side: float | None) -> Footage:
        """As a detector that has learned at the scale `side` sees it, unless the user sets one."""
        from cyctrack.learning.footage import Footage
        from cyctrack.learning.model import framing_at
        from cyctrack.tracking.views import Framing

        options, size = self.options, self.video.size
        if side and options.resolution is None:
            framing = framing_at(side, size, options.crop)
        else:
            framing = Framing(options.preset, size, options.resolution, options.crop)
        return Footage(self.video, framing, options.start, options.end)

    def job(self, weights: Weights) -> Job:
        from cyctrack.tracking.workspace import Workspace

        (network, model), options, workspace = parts_of(weights), self.options, None
        if model and self.grid:
            raise InputError("a learned model finds its own points; track a grid without it")
        if options.auto is not None:
            from cyctrack.tracking.auto import AutoJob

            if model:
                raise InputError("a learned model finds its own points; use --auto without it")
            return AutoJob(
                self.video,
                options.auto,
                network,
                options.preset,
                mask=self.mask,
                start=options.start,
                end=options.end,
                resolution=options.resolution,
                crop=options.crop,
            )
        if self.queries or options.learn or not model:
            workspace = Workspace(
                self.video,
                self._marks(),
                network,
                options.preset,
                start=options.start,
                end=options.end,
                resolution=options.resolution,
                crop=options.crop,
            )
            if not (model or options.learn):
                return workspace

        from cyctrack.learning.finder import Finder
        from cyctrack.learning.learner import Learner

        if model and not options.learn:
            return Finder(model, self._footage(model.side), workspace)
        assert workspace
        return Learner(workspace, model, options.seed)


def study(requests: Sequence[Request], weights: Weights) -> Study:
    """The job that learns one model from all the videos, at the first one's scale."""
    from cyctrack.learning.model import side_of
    from cyctrack.learning.study import Study

    (network, base), options = parts_of(weights), requests[0].options
    side = base.side if base else side_of(requests[0]._footage(None).framing)
    sources = [(request._footage(side), request._marks()) for request in requests]
    return Study(sources, network, options.preset, base, options.seed)
