"""A file's numbers, and what must carry through to a file made from them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array


@dataclass(frozen=True)
class Options:
    key: str | None = None  # Which array of an NPZ or MAT file.
    decimal: str | None = None  # A table's decimal sign, where it is ambiguous.
    time_column: str | None = None  # A name, a number from 1, or "none".
    clip: bool = False  # Whether an integer format may cut off what it cannot hold.


@dataclass(frozen=True)
class Recording:
    """`values` is laid out as in the file; `details` belongs to the format that read it."""

    values: Array
    kind: str  # "array", "table", "audio" or "image"
    details: dict[str, Any] = field(default_factory=dict)

    def signal_axes(self, ndim: int) -> tuple[int, ...] | None:
        """Where the format says which axes a signal runs along."""
        if self.kind == "image":
            spatial = tuple(a for a in range(self.values.ndim) if a != self.details["channel_axis"])
            return spatial[-ndim:]
        return (0,) if ndim == 1 and (self.kind != "array" or "variable" in self.details) else None

    def signals(self, ndim: int) -> Array:
        """With the signal axes last."""
        axes = self.signal_axes(ndim)
        return self.values if axes is None else np.moveaxis(self.values, axes, range(-len(axes), 0))

    def laid_out(self, signals: Array, ndim: int) -> Array:
        """The reverse of `signals`."""
        axes = self.signal_axes(ndim)
        return signals if axes is None else np.moveaxis(signals, range(-len(axes), 0), axes)
