"""What `measure` returns, and its files."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.files import check_outputs
from cyctrack.io.exports.columns import write_columns
from cyctrack.io.exports.formats import ending_of
from cyctrack.measuring.units import Floats

SUMMARY = ".summary.csv"
ENDINGS = (SUMMARY, ".csv", ".png", ".svg", ".pdf")


def is_summary(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.readline(100).startswith(b"id,share_tracked,")
    return False


@dataclass(frozen=True, eq=False)
class Measurements:
    """N points over T frames, in `unit`, seconds and degrees. What is not known is NaN."""

    ids: list[str]
    frames: NDArray[np.int64]
    """(T,)."""
    times: Floats
    """(T,) seconds."""
    unit: str
    """Of length: "px" without a calibration, and then y points down."""
    position: Floats
    """(N, T, 2), smoothed."""
    velocity: Floats
    """(N, T, 2)."""
    acceleration: Floats
    """(N, T, 2)."""
    cutoff: Floats
    """(N,) Hz at which each point's smoothing halves an oscillation; infinite for none."""
    distances: dict[tuple[str, ...], Floats]
    """(T,) for each pair of ids."""
    angles: dict[tuple[str, ...], Floats]
    """(T,) for each two or three ids."""
    notes: list[str]
    """What a reader of these numbers should know."""
    inputs: tuple[Path, ...] = field(default=(), repr=False)
    """The files that saving never replaces."""

    @property
    def speed(self) -> Floats:
        """(N, T)."""
        return np.hypot(self.velocity[..., 0], self.velocity[..., 1])

    def columns(self) -> dict[str, NDArray[Any]]:
        """The CSV's columns, (T,) each, as `pandas.DataFrame` takes them."""
        table: dict[str, NDArray[Any]] = {"frame": self.frames, "time": self.times}
        for name, position, velocity, speed, acceleration in zip(
            self.ids, self.position, self.velocity, self.speed, self.acceleration, strict=True
        ):
            keys = (f"{name}_{key}" for key in ("x", "y", "vx", "vy", "speed", "ax", "ay"))
            table.update(zip(keys, (*position.T, *velocity.T, speed, *acceleration.T), strict=True))
        for ending, series in (
            (f"distance_{self.unit}", self.distances),
            ("angle_deg", self.angles),
        ):
            for ids, values in series.items():
                key = f"{'-'.join(ids)}_{ending}"
                while key in table:  # a-b with c, and a with b-c
                    key += "_"
                table[key] = values
        return table

    def summary(self) -> dict[str, NDArray[Any]]:
        """Columns with a row for each point. Nothing is counted across a hidden stretch."""
        steps = np.linalg.norm(np.diff(self.position, axis=1), axis=-1)
        length, duration = np.nansum(steps, 1), np.isfinite(steps) @ np.diff(self.times)
        medians = np.ma.median(np.ma.masked_invalid(self.acceleration), axis=1).filled(np.nan)
        unit = self.unit
        return {
            "id": np.array(self.ids),
            "share_tracked": np.isfinite(self.position[..., 0]).mean(1),
            "time_tracked (s)": duration,
            f"path_length ({unit})": length,
            f"mean_speed ({unit}/s)": length / np.where(duration > 0, duration, np.nan),
            f"max_speed ({unit}/s)": np.fmax.reduce(self.speed, 1),
            f"median_ax ({unit}/s^2)": medians[:, 0],
            f"median_ay ({unit}/s^2)": medians[:, 1],
            "smoothing (Hz)": np.where(np.isfinite(self.cutoff), self.cutoff, 0),
        }

    def save(self, path: str | Path) -> None:
        """Write the table (.csv), the summary (.summary.csv) or plots (.png, .svg, .pdf)."""
        ending = ending_of(path := Path(path), ENDINGS)
        check_outputs([path], self.inputs)
        if ending.endswith(".csv"):
            write_columns(self.summary() if ending == SUMMARY else self.columns(), path)
        else:
            from cyctrack.io.drawing.motion import write_motion_plot  # matplotlib is slow to import

            write_motion_plot(self, path)
