"""Figures that belong to no window and to no global state."""

from typing import TYPE_CHECKING, Any

from ..extras import require_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(
    rows: int, columns: int, size: tuple[float, float], **shared: Any
) -> "tuple[Figure, Any]":
    """A figure of panels, each `size` inches, and its 2-D array of axes."""
    figure: Figure = require_extra("matplotlib.figure", "plot").Figure(
        figsize=(columns * size[0], rows * size[1]), layout="constrained"
    )
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)
