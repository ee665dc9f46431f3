"""The architecture's description, stored in every weights file."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

STRIDES = (2, 4, 8, 16)
"""Pixels per cell on each level of the feature pyramid."""

DENSE_LEVEL = 2
"""The level whose cells the dense head updates."""

Width = Annotated[int, Field(ge=4, le=1024)]


class Settings(BaseModel):
    """Immutable settings that refuse unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelConfig(Settings):
    """Layer sizes. The bounds keep a damaged weights file from asking for all the memory."""

    widths: tuple[Width, Width, Width, Width] = (32, 48, 80, 128)
    """Encoder channels at each stride. Multiples of 16 suit CPU vector units."""
    coarse_blocks: int = Field(2, ge=0, le=8)
    """Residual blocks at stride 16, where context is cheapest."""
    feature_channels: Width = 32
    """Channels that are matched. Equal on all levels, so that one gather serves them all."""
    radius: int = Field(3, ge=1, le=6)
    """A lookup spans 2 * radius + 1 cells each way: 48 pixels of reach at stride 16."""
    patch_size: int = Field(9, ge=3, le=21)
    """Side of the pixel patch that the Gauss-Newton step aligns."""
    dense_width: Width = 64
    """Hidden channels of the dense head's GRU."""
    point_width: Width = 256
    """Hidden units of the point head."""
