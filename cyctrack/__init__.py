"""Follow any point through a video. torch is imported only when something needs it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cyctrack.api import flow as flow
    from cyctrack.api import learn as learn
    from cyctrack.api import segment as segment
    from cyctrack.api import track as track
    from cyctrack.data.tracks import TrackResult as TrackResult
    from cyctrack.errors import InputError as InputError
    from cyctrack.evaluation.evaluate import evaluate as evaluate
    from cyctrack.io.exports.formats import export as export
    from cyctrack.io.video.source import DamagedVideoError as DamagedVideoError
    from cyctrack.measuring.kinematics import measure as measure
    from cyctrack.measuring.planes.job import plane as plane
    from cyctrack.model.weights import load_weights as load_weights
    from cyctrack.tracking.stream import Tracker as Tracker

__version__ = "0.1.0"

_MODULES = {
    "DamagedVideoError": "io.video.source",
    "InputError": "errors",
    "TrackResult": "data.tracks",
    "Tracker": "tracking.stream",
    "evaluate": "evaluation.evaluate",
    "export": "io.exports.formats",
    "flow": "api",
    "learn": "api",
    "load_weights": "model.weights",
    "measure": "measuring.kinematics",
    "plane": "measuring.planes.job",
    "segment": "api",
    "track": "api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'cyctrack' has no attribute '{name}'")
    return getattr(import_module(f"cyctrack.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
