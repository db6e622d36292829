"""Regularisers and their risks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..affine import Comparison
from ..arrays import Array
from .canvas import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def regularizers(matrices: Mapping[str, Array]) -> "Figure":
    """Draw each regulariser as an image, above the real parts of its eigenvalues.

    Args:
        matrices: Square matrices, such as estimators' `M_`, by the names to give them.

    Returns:
        A Matplotlib figure.

    Example:
        >>> pi.plot.regularizers({"ridge": np.eye(4)}).savefig("regularizers.png")
    """
    figure, panels = new_figure(2, len(matrices), (4.6, 3.6))
    for (name, M), image, spectrum in zip(matrices.items(), *panels, strict=True):
        limit = np.quantile(abs(M), 0.99) or abs(M).max()
        figure.colorbar(image.imshow(M, cmap="RdBu_r", vmin=-limit, vmax=limit), extend="both")
        image.set_title(f"M, {name}")
        values = np.sort(np.linalg.eigvals(M).real)
        for chosen, colour in ((values >= 0, "C0"), (values < 0, "C3")):
            spectrum.plot(np.flatnonzero(chosen), values[chosen], ".", color=colour)
        spectrum.set_yscale("symlog", linthresh=float(np.quantile(abs(values), 0.1)) or 1)
        spectrum.set(xlabel="index", ylabel="eigenvalue", title=f"smallest {values[0]:.3g}")
    return figure


def risks(comparison: Comparison) -> "Figure":
    """Draw how far each estimator's risk lies above LMMSE's.

    Args:
        comparison: The result of `compare`.

    Returns:
        A Matplotlib figure.

    Example:
        >>> X, noise = np.random.default_rng(0).normal(size=(2, 500, 3))
        >>> pi.plot.risks(pi.compare(np.eye(3), X + noise, X)).savefig("risks.png")
    """
    figure, ((panel,),) = new_figure(1, 1, (7, 3.8))
    series = {"fitted": comparison.risks}
    series |= {"held-out": comparison.test_risks} if comparison.test_risks else {}
    places, height = np.arange(len(comparison.risks)), 0.8 / len(series)
    for k, (label, values) in enumerate(series.items()):
        excess = 100 * (np.array(list(values.values())) / values["LMMSE"] - 1)
        bars = panel.barh(places + (k + 0.5) * height - 0.4, excess, height, label=label)
        panel.bar_label(bars, [f"{risk:.4g}" for risk in values.values()], padding=3, fontsize=8)
    panel.set_yticks(places, list(comparison.risks))
    panel.set_xlabel("risk above LMMSE's (%)")
    panel.margins(x=0.15)
    panel.invert_yaxis()
    panel.legend()
    return figure
