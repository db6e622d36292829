"""Signals beside their observations and estimates."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from .canvas import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def signals(
    truth: Array, observed: Array, estimates: Mapping[str, Array], delay: float = 0
) -> "Figure":
    """Draw signals with their observations and estimates, one signal to a panel.

    Args:
        truth: The true signals, as rows.
        observed: Their observations, as rows.
        estimates: Rows of estimates, by the names to give them.
        delay: How many samples earlier to draw the observations, so that they line up.

    Returns:
        A Matplotlib figure.

    Example:
        >>> X = np.eye(2, 10, 4)
        >>> Y = pi.Convolution([0.25, 0.5, 0.25], 10)(X)
        >>> pi.plot.signals(X, Y, {"none": Y[:, 1:-1]}, delay=1).savefig("signals.png")
    """
    figure, panels = new_figure(len(truth), 1, (9, 2.1), sharex=True)
    for row, panel in enumerate(panels[:, 0]):
        places = np.arange(observed.shape[1]) - delay
        panel.plot(places, observed[row], color="0.72", linewidth=0.8, label="observed")
        panel.plot(truth[row], color="black", linewidth=1.2, label="true")
        for name, estimate in estimates.items():
            panel.plot(estimate[row], linewidth=1.1, label=name)
    panels[-1, 0].set_xlabel("sample")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


def projections(points: Array) -> "Figure":
    """Draw each coordinate of a cloud of points against the next.

    Args:
        points: The points, as rows.

    Returns:
        A Matplotlib figure.

    Example:
        >>> points = np.random.default_rng(0).normal(size=(100, 3))
        >>> pi.plot.projections(points).savefig("projections.png")
    """
    count = points.shape[1] - 1
    side = math.ceil(count**0.5)
    figure, panels = new_figure(side, side, (1.4, 1.4))
    for k, panel in enumerate(panels.flat):
        panel.set_axis_off()
        if k < count:
            panel.plot(points[:, k], points[:, k + 1], ".", markersize=0.6, alpha=0.5)
            panel.set_title(f"k = {k + 1}", fontsize=7, pad=1)
    return figure
