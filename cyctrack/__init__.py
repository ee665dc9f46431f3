"""Follow any point through a video. torch is imported only when something needs it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cyctrack.api import flow as flow
    from cyctrack.api import segment as segment
    from cyctrack.api import track as track
    from cyctrack.errors import InputError as InputError
    from cyctrack.io.exports import export as export
    from cyctrack.io.source import DamagedVideoError as DamagedVideoError
    from cyctrack.io.tracks import TrackResult as TrackResult
    from cyctrack.model.weights import load_weights as load_weights
    from cyctrack.tracking.stream import Tracker as Tracker

__version__ = "0.1.0"

_MODULES = {
    "DamagedVideoError": "io.source",
    "InputError": "errors",
    "TrackResult": "io.tracks",
    "Tracker": "tracking.stream",
    "export": "io.exports",
    "flow": "api",
    "load_weights": "model.weights",
    "segment": "api",
    "track": "api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'cyctrack' has no attribute '{name}'")
    return getattr(import_module(f"cyctrack.{_MODULES[name]}"), name)
