"""Training settings and their YAML form. docs/training.md lists them for users."""

import math
from pathlib import Path
from typing import Literal, Self

import yaml
from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from cyctrack.errors import InputError, describe_invalid
from cyctrack.model.config import ModelConfig, Settings

RETIRED = "rough_flow", "max_roll", "sprite_agility"
"""Keys of `scenes` in stored configs and checkpoints. None of them raised any score."""


class DataConfig(Settings):
    """How footage is read."""

    frame_size: int = Field(384, ge=128, le=1024)
    """Clips are cut to squares of this side, the scale at which the tracker works."""
    clip_length: int = Field(32, ge=2, le=256)
    """Frames read from a video at a time."""
    pool: int = Field(32, ge=1, le=4096)
    """Clips in memory at once: 450 MB by default, whatever the size of the corpus."""
    refresh_every: PositiveFloat = 6
    """Steps between replacing one clip of the pool."""


class SceneConfig(Settings):
    """Known warps with pasted occluders."""

    batch: int = Field(4, ge=0, le=1024)
    """Scenes per step, of three views each. 0 switches known warps off."""
    points: int = Field(80, ge=1, le=4096)
    """Points that the point head follows between each pair of views."""
    ahead: int = Field(1, ge=1, le=64)
    """Steps whose scenes are made at once. A GPU idles unless that makes a hundred or more."""
    dense_share: float = Field(1.0, gt=0, le=1)
    """Share of the scenes that also teach the dense head."""
    sprites: int = Field(5, ge=0, le=32)
    """Foreground layers, which move on their own and cover the rest. 0 pastes no occluders."""
    sprite_radius: tuple[PositiveFloat, PositiveFloat] = (4, 55)
    """Pixels: from a speck to a body that fills half the view."""
    plain_sprites: float = Field(0.15, ge=0, le=1)
    """Share of them that are repainted in one colour, with faint texture."""
    max_shrink: float = Field(1.2, ge=1, le=4)
    """Of a background. Shrinking sharpens a poor corpus, but leaves the scale of its tracking."""
    max_shift: PositiveFloat = 24
    """Pixels that the camera moves between views, at most."""
    max_deformation: float = Field(0.28, ge=0, le=0.6)
    """Spread of the turn (radians) and of the log zoom in the far view, at most."""
    max_bend: float = Field(2.0, ge=0, le=2.5)
    """Pixels of elastic bend, at most. More would fold the image."""
    still_camera: float = Field(0.15, ge=0, le=1)
    """Share of scenes whose background does not move at all."""
    lighting: float = Field(1.0, ge=0, le=2)
    """Strength of changes in exposure, tint and shadow."""
    grain: float = Field(1.0, ge=0, le=4)
    """Fresh noise in each view, as a multiple of the footage's own."""

    @field_validator("sprite_radius")
    @classmethod
    def _check_order(cls, radii: tuple[float, float]) -> tuple[float, float]:
        if not radii[0] <= radii[1] < math.inf:
            raise ValueError("give the smallest radius first, and then a finite largest one")
        return radii

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, values: object) -> object:
        """Stored settings may hold keys that no longer mean anything."""
        if isinstance(values, dict):
            return {key: value for key, value in values.items() if key not in RETIRED}
        return values


class CycleConfig(Settings):
    """The paper's losses on real frames. A weight of 0 switches its term off."""

    every: PositiveInt = 8
    """They are applied on one step in this many."""
    batch: int = Field(1, ge=1, le=256)
    """Stretches of real video on those steps."""
    pair: NonNegativeFloat = 0.2
    """Weight of the cycle 0 → 1 → 0."""
    higher_order: NonNegativeFloat = 0.2
    """Weight of the cycles 0 → … → hops → … → 0 and 0 → … → hops → 0."""
    hops: int = Field(2, ge=2, le=32)
    max_gap: PositiveInt = 3
    """A hop spans up to this many frames."""
    census: NonNegativeFloat = 0.5
    census_octaves: int = Field(1, ge=1, le=3)
    """Census sees only a pixel or so. With nothing else to learn from, it needs coarser copies."""
    smoothness: NonNegativeFloat = 0.5
    visibility: NonNegativeFloat = 0.1
    """Weight of teaching the visibility mask from cycle closure. At 0 nothing is masked."""
    changed_view: bool = True
    """Come home to a warped, relit copy of the first frame, so that standing still fails."""
    penalty: Literal["robust", "squared"] = "robust"


class LongCycleConfig(Settings):
    """Long real cycles: tracks that come home teach the direct jump between their ends."""

    batch: int = Field(1, ge=0, le=1024)
    """Scenes per step that are built on such tracks. 0 switches long cycles off."""
    hops: int = Field(15, ge=2, le=255)
    """Frames out, at most, and as many back."""
    clips: int = Field(1, ge=1, le=64)
    """Clips walked at once, side by side. On a GPU sixteen take little longer than one."""
    side: int = Field(384, ge=128, le=1024)
    """The teacher sees them at this size."""
    max_gap: PositiveInt = 2
    """A hop spans up to this many frames."""
    sprites: int = Field(2, ge=0, le=16)
    """Occluders pasted over the verified tracks."""
    points: int = Field(128, ge=8, le=4096)
    """Points sent through each clip."""
    tolerance: PositiveFloat = 2.0
    """Pixels by which the way back may stray from the way out."""
    walk_every: PositiveInt = 12
    """Steps between new walks; one costs about as much as two steps."""
    memory: PositiveInt = 48
    """Walks kept to draw from."""


class TrainConfig(Settings):
    """Everything that decides a run. The defaults adapt trained weights to new footage."""

    format_version: Literal[1] = 1
    seed: int = Field(0, ge=0, lt=2**32)
    steps: PositiveInt | None = None
    """Length of the schedule. If unset, `minutes` decides."""
    minutes: PositiveFloat = 15
    crop: int = Field(128, ge=32, le=512, multiple_of=16)
    """Side in pixels of the views that the network trains on."""
    learning_rate: PositiveFloat = 7e-4
    weight_decay: NonNegativeFloat = 0.05
    dormancy: NonNegativeFloat = 0.002
    """Weight of waking the units that hardly ever fire."""
    warmup_steps: int = Field(50, ge=0)
    decay_share: float = Field(0.5, ge=0, le=1)
    """The learning rate falls linearly to zero over this last part of the run."""
    average_steps: PositiveInt = 200
    """The saved weights, and the teacher of long cycles, average about this many steps."""
    mixed_precision: bool = True
    cuda_graphs: bool = False
    """On CUDA, replay most of a step as one call. Launching it piece by piece starves the card."""
    checkpoint_seconds: PositiveFloat = 60
    checks: int = Field(5, ge=0, le=100)
    """Times that the weights are judged without labels, to keep the best. 0 keeps the last."""
    model: ModelConfig = ModelConfig()
    """The architecture, when training from scratch."""
    data: DataConfig = DataConfig()
    scenes: SceneConfig = SceneConfig()
    cycles: CycleConfig = CycleConfig()
    long_cycles: LongCycleConfig = LongCycleConfig()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        cycles = self.cycles
        if self.crop > self.data.frame_size:
            raise ValueError("crop must not exceed data.frame_size")
        if not (self.scenes.batch or cycles.pair or cycles.higher_order or cycles.census):
            raise ValueError("nothing is left to learn from: switch on scenes, cycles or census")
        return self


SCRATCH_DEFAULTS: dict[str, object] = {
    "learning_rate": 3e-3,
    "checks": 0,
    "data": {"frame_size": 256},
    "scenes": {"max_shrink": 1.5, "grain": 0},
}
"""What differs when there are no trained weights to protect, and no one kind of footage to fit."""


def load_config(path: Path | None, scratch: bool = False, **overrides: object) -> TrainConfig:
    """Read a YAML file of settings over the defaults, and `overrides` over that."""
    where = f"{path}: " if path else ""
    try:
        values = (yaml.safe_load(path.read_bytes()) if path else None) or {}
        if not isinstance(values, dict):
            raise InputError(f"{where}expected lines of `key: value`")
        for key, default in SCRATCH_DEFAULTS.items() if scratch else ():
            given = values.setdefault(key, default)
            if isinstance(given, dict) and isinstance(default, dict):
                values[key] = default | given
        return TrainConfig.model_validate(values | overrides)
    except yaml.YAMLError as error:
        raise InputError(f"{where}not valid YAML: {error}") from None
    except ValidationError as error:
        raise InputError(where + describe_invalid(error)) from None
