"""A file's numbers, and what must carry through to a file made from them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..arrays import Array
from .steps import Step

# A stack's axes have tifffile's letters. Q and I are axes that the file does not name.
CHANNEL_AXES = "CS"
_UNNAMED_AXES = "QI"


@dataclass(frozen=True)
class Recording:
    """
    Attributes:
        values: Laid out as in the file, except that a picture is upright.
        layout: The format's own record of how the values were stored.
        metadata: All else that the file holds, under the words that a notice of its loss uses.
        axes: A letter for each axis of a picture.
        steps: The sampling step along each axis that has one.
        full_scale: The stored integer that stands for 1.
        companions: Other files that hold part of the values.
    """

    values: Array
    kind: Literal["array", "matlab", "table", "audio", "picture"]
    layout: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)
    axes: str = ""
    steps: dict[int, Step] = field(default_factory=dict)
    full_scale: int | None = None
    companions: list[Path] = field(default_factory=list)

    @property
    def spatial_axes(self) -> tuple[int, ...]:
        """A picture's axes of depth, height and width, in that order."""
        order = _UNNAMED_AXES + "ZYX"
        spatial = [axis for axis, letter in enumerate(self.axes) if letter in order]
        return tuple(sorted(spatial, key=lambda axis: order.index(self.axes[axis])))

    @property
    def channel_axis(self) -> int | None:
        if self.kind == "picture":
            return next((self.axes.index(c) for c in CHANNEL_AXES if c in self.axes), None)
        if self.values.ndim != 2:
            return None
        return 0 if self.kind == "array" else 1

    def signal_axes(self, ndim: int) -> tuple[int, ...] | None:
        """Where the format says which axes a signal runs along."""
        if self.kind != "picture":
            return (0,) if ndim == 1 and self.kind != "array" else None
        if len(self.spatial_axes) < ndim:
            raise ValueError(
                f"The picture's axes are {self.axes}, of which fewer than {ndim} run through "
                "space. Give a 2-D kernel, or name the axes with --axes."
            )
        return self.spatial_axes[-ndim:]

    def signals(self, ndim: int) -> Array:
        """With the signal axes last."""
        axes = self.signal_axes(ndim)
        return self.values if axes is None else np.moveaxis(self.values, axes, range(-len(axes), 0))

    def laid_out(self, signals: Array, ndim: int) -> Array:
        """The reverse of `signals`."""
        axes = self.signal_axes(ndim)
        return signals if axes is None else np.moveaxis(signals, range(-len(axes), 0), axes)
