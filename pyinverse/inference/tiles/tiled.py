"""Signals that are too large to solve at once: one fit, and then overlapping tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Array, Shape, to_host
from ...arrays.kinds import is_distributed
from ...arrays.mapped import is_mapped
from ...progress import Progress
from ..arguments import Controls
from ..problem import group_labels
from ..result import Result
from .joining import joined, of_group
from .model import FittedModel, obstacle_to_tiles
from .records import Cuts, Records
from .sample import excerpt_places, excerpt_shape, liveliest, require_finite_tile
from .spans import Span, aligned, cut

# Samples of one signal up to which it is solved whole: if it is mapped or a Dask array, and if it
# is in memory already. The default call needs about thirty copies of what it solves.
LARGEST_STORED_SIGNAL = 1 << 22
LARGEST_SIGNAL = 1 << 25
# The side of the part that a tile gives, in 1-D, 2-D and 3-D, and how many margins it is at least.
TILE_SIDE = (1 << 20, 1024, 96)
_SIDE_TO_MARGIN = 4


def needs_tiles(Y: Array, model: FittedModel) -> bool:
    """For a `Y` with its signal axes last."""
    ndim = model.kernel.ndim
    largest = LARGEST_STORED_SIGNAL if is_distributed(Y) or is_mapped(Y) else LARGEST_SIGNAL
    is_large = math.prod(Y.shape[-ndim:]) > largest
    return is_large and obstacle_to_tiles(model.request, model.mode, ndim) is None


@dataclass(frozen=True, eq=False)
class _Fit:
    """One group's."""

    model: FittedModel
    result: Result  # Without its arrays.
    has_std: bool
    # What stands for the estimate and its standard deviation in a tile that is all gap.
    level: Any
    spread: float


def solve_in_tiles(
    Y: Array, factors: dict[str, Array], model: FittedModel, controls: Controls
) -> Result | None:
    """None if the fit gives a model that cannot solve tiles."""
    records = _records(Y, factors, model.kernel.ndim)
    groups = model.request.groups
    count = records.count
    labels = np.arange(count) if groups is None else group_labels(groups, records.batch_shape)
    fits = _fits(records, model, labels)
    if fits is None:
        return None
    margins = np.max([fit.model.margins for fit in fits], axis=0).tolist()
    ndim = len(margins)
    cuts = [
        cut(length, aligned(max(TILE_SIDE[ndim - 1], _SIDE_TO_MARGIN * margin), ndim), margin)
        for length, margin in zip(records.shape, margins, strict=True)
    ]
    by_row = [fits[label] for label in labels]
    tiles = math.prod(map(len, cuts))
    unsettled: list[int] = []
    with controls.report("tiles", count * tiles) as report:
        x = _assembled(records, by_row, cuts, "x", unsettled, report, controls.out)
    result = joined([fit.result for fit in fits], [1] * len(fits), model.request, labels)
    find_std = partial(_assembled, records, by_row, cuts, "std", [], Progress("", None), None)
    return replace(
        result,
        x=x,
        converged=result.converged and not unsettled,
        diagnostics=result.diagnostics | {"tiles": tiles, "overlap": tuple(margins)},
        std_source=find_std if all(fit.has_std for fit in fits) else None,
        reason=f"{result.reason} It is fitted on excerpts, and solved in {tiles} tiles a signal.",
    )


def _records(Y: Array, factors: dict[str, Array], ndim: int) -> Records:
    if not is_distributed(Y):
        return Records(Y, factors, ndim)
    from .distributed import DaskRecords

    return DaskRecords(Y, factors, ndim)


def _fits(records: Records, model: FittedModel, labels: Array) -> list[_Fit] | None:
    has_weights = bool(records.names)
    size = excerpt_shape(model.kernel.shape, records.shape, has_weights)
    sides = np.maximum(size, TILE_SIDE[len(size) - 1]).tolist()
    cuts = [cut(length, side, 0) for length, side in zip(records.shape, sides, strict=True)]
    scores = records.scores(partial(_score, records.batch_shape, model.axes, size), cuts)
    if np.isneginf(scores[..., 0].max(axis=1)).any():
        raise ValueError("Every observation needs at least one sample that is not missing.")
    fits = []
    for group in range(labels.max() + 1):
        rows = np.flatnonzero(labels == group)
        excerpts = [
            records.read(
                int(rows[member]), [slice(a, a + n) for a, n in zip(at, size, strict=True)]
            )
            for member, at in excerpt_places(scores[rows], records.shape, size, has_weights)
        ]
        own = replace(model, request=of_group(model.request, int(rows[0]), len(labels)))
        result = own.solved(np.stack([y for y, _ in excerpts]), excerpts[0][1])
        fitted = own.fitted(result)
        if fitted.obstacle is not None:
            return None
        calibration = result.calibration and result.calibration.for_rows(0, 1)
        bare = replace(result, x=None, std_source=None, posterior=None, calibration=calibration)
        has_std = result.std_source is not None
        fits.append(_Fit(fitted, bare, has_std, result.x.mean(), float(result.x.std())))
    return fits


def _score(
    batch_shape: Shape,
    axes: Shape,
    size: Shape,
    row: int,
    spans: Sequence[Span],
    y: Array,
    weights: Array | None,
) -> Array:
    def place(index: Shape) -> str:
        """In the caller's axes."""
        inner = {axis: span.first + at for axis, span, at in zip(axes, spans, index, strict=True)}
        batch = iter(np.unravel_index(row, batch_shape))
        every = range(-len(batch_shape) - len(axes), 0)
        return f"Y[{', '.join(str(inner[a] if a in inner else next(batch)) for a in every)}]"

    values = to_host(y)
    require_finite_tile(values, weights, place)
    return np.add(liveliest(values, weights, size), [0, *(span.first for span in spans)])


def _assembled(
    records: Records,
    by_row: list[_Fit],
    cuts: Cuts,
    name: str,
    unsettled: list[int],
    report: Progress,
    out: Array | None,
) -> Array:
    """The attribute `name` of all the tiles' results."""
    model = by_row[0].model
    parts = [[model.given_by(span, axis) for span in own] for axis, own in enumerate(cuts)]
    dtype = model.dtype_for(records.Y)
    dtype = dtype if name == "x" else np.finfo(dtype).dtype
    solve = partial(_tile, by_row, name, unsettled, report)
    return records.signals(solve, cuts, parts, dtype, out)


def _tile(
    by_row: list[_Fit],
    name: str,
    unsettled: list[int],
    report: Progress,
    row: int,
    spans: Sequence[Span],
    y: Array,
    weights: Array | None,
) -> Array:
    fit = by_row[row]
    if weights is not None and not weights.any():
        shape = tuple(np.add(y.shape, fit.model.kernel.shape) - 1)
        values = np.zeros(shape, y.real.dtype, like=y) + (fit.level if name == "x" else fit.spread)
    else:
        result = fit.model.solved(y, weights)
        values = getattr(result, name)
        if not result.converged:
            unsettled.append(row)
    report.step()
    return fit.model.cropped(values, spans)
