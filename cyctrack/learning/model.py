"""What has been learned of some named points, and its file."""

import json
import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, ValidationError
from safetensors import SafetensorError, safe_open

from cyctrack.data.coordinates import Box, Size, check_crop
from cyctrack.data.marks import MAX_MARKS, MAX_NAME_LENGTH
from cyctrack.errors import InputError, describe_invalid
from cyctrack.files import check_outputs
from cyctrack.learning.detector import Detector
from cyctrack.learning.habits import Habits
from cyctrack.learning.limits import MAX_LEARNED
from cyctrack.model.config import ModelConfig, Settings
from cyctrack.model.network import Network
from cyctrack.model.weights import fingerprint, read_tensors, write_tensors
from cyctrack.tracking.presets import get_preset
from cyctrack.tracking.views import Framing

KIND = "learned model"
LAYOUT_VERSION = 1
MIN_RESOLUTION = 16


def holds_model(path: Path) -> bool:
    """Whether a file says that it is a learned model, and not the tracker's weights alone."""
    unreadable = OSError, SafetensorError, LookupError, TypeError, ValueError
    with suppress(*unreadable), safe_open(path, "pt") as file:
        return bool(json.loads(file.metadata()["cyctrack"])["kind"] == KIND)
    return False


def side_of(framing: Framing) -> float:
    """The side of a square with the whole frame's area, in working pixels."""
    return math.sqrt(math.prod(framing.size) / float(framing.scale.prod()))


def framing_at(side: float, size: Size, crop: Box | None) -> Framing:
    """The framing for which `side_of` gives `side`."""
    short = min(check_crop(crop, size)[2:]) * side / math.sqrt(math.prod(size))
    return Framing(get_preset("default"), size, max(round(short), MIN_RESOLUTION), crop)


class _Header(Settings):
    kind: str
    format_version: int
    layout_version: int
    model: ModelConfig
    ids: list[Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]] = Field(
        min_length=1, max_length=MAX_LEARNED
    )
    marks: list[Annotated[int, Field(ge=0, le=MAX_MARKS)]]
    side: float = Field(gt=0, lt=1e6)


@dataclass(frozen=True, eq=False)
class PointModel:
    """Finds its points in any video like those that it learned from, with or without marks."""

    ids: list[str]
    detector: Detector = field(repr=False)
    habits: Habits = field(repr=False)
    marks: NDArray[np.int64] = field(repr=False)
    """(N,): how many marks each point was learned from; 1 if they could not check one another."""
    side: float
    """The scale at which it sees a video, as `side_of` gives it."""
    network: Network = field(repr=False)
    """The tracker's, which follows any marks that a video has."""
    inputs: tuple[Path, ...] = field(default=(), repr=False)
    """The files that it was learned from, which saving it never replaces."""

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the detector, for telling whether stored results came from it."""
        return fingerprint(cast(Network, self.detector))

    def made_from(self, *inputs: object) -> Self:
        """A copy that protects those of `inputs` that are paths."""
        paths = (Path(given) for given in inputs if isinstance(given, str | os.PathLike))
        return replace(self, inputs=tuple(path.absolute() for path in paths))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, which `--weights` and `weights=` take."""
        check_outputs([Path(path)], self.inputs)
        parts = {"detector": self.detector, "network": self.network}
        tensors = torch.nn.ModuleDict(parts).state_dict()
        for name, values in self.habits._asdict().items():
            tensors[f"habits.{name}"] = torch.tensor(values)
        details = {"model": self.network.config.model_dump(), "ids": self.ids, "side": self.side}
        details["marks"] = self.marks.tolist()
        write_tensors(Path(path), tensors, KIND, layout_version=LAYOUT_VERSION, **details)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: torch.device | None = None) -> Self:
        tensors, details = read_tensors(Path(path), KIND)
        if details.get("layout_version") != LAYOUT_VERSION:
            raise InputError(f"{path}: is from a newer cyctrack; upgrade to read it")
        try:
            header = _Header.model_validate(details)
            habits = Habits._make(tensors.pop(f"habits.{name}").numpy() for name in Habits._fields)
            detector, network = Detector(header.model, len(header.ids)), Network(header.model)
            parts = torch.nn.ModuleDict({"detector": detector, "network": network})
            parts.load_state_dict(tensors)
        except ValidationError as error:
            raise InputError(f"{path}: bad description: {describe_invalid(error)}") from None
        except KeyError, RuntimeError, TypeError:
            raise InputError(f"{path}: its tensors do not fit the model that it states") from None
        finite = all(tensor.isfinite().all() for tensor in tensors.values())
        if not (
            finite and habits.suit(len(set(header.ids))) and len(header.marks) == len(habits.step)
        ):
            raise InputError(f"{path}: is damaged: some of its numbers are impossible")
        parts.to(device).eval().requires_grad_(False)
        return cls(header.ids, detector, habits, np.array(header.marks), header.side, network)
