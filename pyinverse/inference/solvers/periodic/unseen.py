"""Conjugate gradients for the unseen samples that `border.py` describes.

Precisions here are relative to `unit`, which is the mean of their spectrum.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ....arrays import Array, Shape
from ....backends.arithmetic import multiply, row_dots
from ....backends.fusion import Formula
from ....covariances.spectra import RowMap
from ....linalg.cg import conjugate_gradients
from ... import tuning
from .bands import Band
from .grid import bordered

_tied_product = Formula(lambda image, free, tie, change: free * image + tie * change)
_pull = Formula(lambda image, free: -free * image)
_tied_pull = Formula(lambda pull, tie, observed, r: pull + tie * (observed - r))


@Formula
def _structure(extra: Array, unit: float) -> tuple[Array, Array, Array]:
    """Whether a sample is free, how firmly it is tied to its observation, and the inverse of the
    diagonal there."""
    relative = extra * unit
    free = relative > tuning.NEGLIGIBLE_EXTRA
    tie = free / np.maximum(relative, tuning.NEGLIGIBLE_EXTRA)
    return free, tie, free / (1 + tie)


class UnseenSamples:
    """Of rows of shape `whole`, whose corner has the (1 or rows, *shape) `extra` variances.

    The border is preconditioned by its `bands`, or else by the `covariance`, which in a wide
    border is close to the inverse.
    """

    def __init__(
        self,
        precision: RowMap,
        unit: float,
        extra: Array,
        whole: Shape,
        dtype: DTypeLike,
        bands: Sequence[Band] = (),
        covariance: RowMap | None = None,
    ) -> None:
        self._precision = precision
        self._unit = unit
        self._bands = bands
        self._covariance = covariance
        self._seen = (slice(None), *map(slice, extra.shape[1:]))
        arrays = [bordered(extra, whole, dtype, fill) for fill in (1, 0, 0)]
        _structure(extra, unit, out=tuple(own[self._seen] for own in arrays))
        self._free, self._tie, self._inverse_diagonal = arrays

    def _apply(self, change: Array) -> Array:
        image = self._precision(change)
        return _tied_product(image, self._free, self._tie, change, out=image)

    def _precondition(self, residual: Array) -> Array:
        step = multiply(residual, self._inverse_diagonal)
        for band in self._bands:
            band.of(step)[...] += band.solve(band.of(residual))
        if self._covariance is not None:
            outside = residual.copy()
            outside[self._seen] = 0
            outside = self._covariance(outside)
            outside[self._seen] = 0
            step += outside
        return step

    def correction(
        self, r: Array, observed: Array | None, iterations: int | None, share: float = 1.0
    ) -> tuple[Array, bool]:
        """What `Border.fill` adds to `r`, and whether that met this `share` of the tolerance."""
        seen = self._seen
        pull = self._precision(r)
        _pull(pull, self._free, out=pull)
        if observed is not None:
            _tied_pull(pull[seen], self._tie[seen], observed, r[seen], out=pull[seen])
        count = self._free[0].sum()
        return settled(self._apply, self._precondition, pull, count, self._unit, iterations, share)


def settled(
    apply: RowMap,
    precondition: RowMap,
    pull: Array,
    count: int,
    unit: float,
    iterations: int | None,
    share: float = 1.0,
) -> tuple[Array, bool]:
    """The solution for `count` unseen samples a row, and whether it is as good as was asked."""
    # In these units a sample's innovation has the size below, whatever the data's units.
    innovation = 1 / math.sqrt(unit)
    multiply(pull, 1 / innovation, out=pull)
    size = math.sqrt(float(row_dots(pull, pull).max() / count))
    rtol = share * tuning.BORDER_TOLERANCE / (size or 1)
    solved = conjugate_gradients(
        apply,
        pull,
        precondition,
        ndim=pull.ndim - 1,
        rtol=max(rtol, 10 * float(np.finfo(pull.dtype).eps)),
        max_iterations=iterations or tuning.CG_ITERATIONS,
    )
    return multiply(solved.x, innovation, out=solved.x), solved.converged or iterations is not None
