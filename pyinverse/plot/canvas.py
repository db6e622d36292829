"""Figures that belong to no window and to no global state."""

from typing import TYPE_CHECKING, Any

from ..extras import require_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure


BAND_STDS = 1.96  # The half-width of a 95% band.


def blank_figure(width: float, height: float) -> "Figure":
    """Its size is in inches."""
    figure: Figure = require_extra("matplotlib.figure", "plot").Figure(
        figsize=(width, height), layout="constrained"
    )
    return figure


def new_figure(
    rows: int, columns: int, size: tuple[float, float], **shared: Any
) -> "tuple[Figure, Any]":
    """A figure of panels, each `size` inches, and its 2-D array of axes."""
    figure = blank_figure(columns * size[0], rows * size[1])
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)
