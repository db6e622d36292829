"""The option --plot."""

import math
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import files
from ..arrays import Array, Shape
from ..extras import require_extra
from ..inference import Result
from ..plot.overviews import MOST_SIGNALS, View, draw, views_of

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
_DOTS_AN_INCH = 110
_TITLE_COLUMNS = 160


class Picture:
    """Collects the first few signals from the parts' results, and draws them."""

    def __init__(self, path: Path) -> None:
        """Raises now what would otherwise come after all the work."""
        if path.suffix.lower() not in PLOT_SUFFIXES:
            raise ValueError(f"--plot {path} must end in one of {', '.join(PLOT_SUFFIXES)}.")
        require_extra("matplotlib", "plot")
        self.path = path
        self._views: list[View] = []
        self._count = 0

    def add(self, result: Result, observed: Array, weights: Array | None, axes: Shape) -> None:
        count = observed.size // math.prod(observed.shape[axis] for axis in axes)
        self._count += count
        rows = range(min(count, MOST_SIGNALS - len(self._views)))
        if rows:
            seen = observed if weights is None else np.ma.masked_array(observed, weights == 0)
            self._views += views_of(result, seen, axes, rows)

    def save(self, draft: Path, data: files.Recording, axes: Shape, summary: list[str]) -> None:
        views = [replace(v, name=n) for v, n in zip(self._views, self._names(data), strict=False)]
        step = data.steps.get(axes[0] % data.values.ndim)
        if step is None or len(axes) > 1:
            figure = draw(views)
        else:
            figure = draw(views, abs(step.size), step.unit or "axis units")
        lines = [wrapped for line in summary for wrapped in textwrap.wrap(line, _TITLE_COLUMNS)]
        figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=10, parse_math=False)
        figure.savefig(draft, dpi=_DOTS_AN_INCH)

    def _names(self, data: files.Recording) -> list[str]:
        names = data.layout.names if isinstance(data.layout, files.Table) else None
        if names and len(names) == self._count:
            return names
        if self._count == 1:
            return [""]
        return [f"signal {k + 1} of {self._count}" for k in range(len(self._views))]
