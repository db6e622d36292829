"""Toeplitz matrices, given by a column and a row."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Cache, as_parameter, map_rows
from .convolution import SlidingOperator
from .toeplitz_inverse import ToeplitzInverse
from .window import SlidingSum


def _trimmed(values: Array) -> Array:
    return values[: np.flatnonzero(values).max(initial=0) + 1]


class Toeplitz(SlidingOperator):
    """The matrix with first `column` and first `row`; symmetric without a row.

    As in `scipy.linalg.toeplitz`, the corner is ``column[0]`` and ``row[0]`` is ignored.
    """

    def __init__(self, column: ArrayLike, row: ArrayLike | None = None) -> None:
        self.column = as_parameter(column, "column", ndim=1)
        self.row = self.column if row is None else as_parameter(row, "row", ndim=1)
        self.out_shape, self.in_shape = self.column.shape, self.row.shape
        self.is_symmetric = row is None or np.array_equal(self.column[1:], self.row[1:])
        # Outer diagonals of zeros are dropped, so a banded matrix costs what its band does.
        below, above = _trimmed(self.column), _trimmed(self.row)
        taps = np.concatenate([below[::-1], above[1:]])[None]
        self._sum = SlidingSum(taps, self.in_shape, self.out_shape, (1 - len(below),))
        self._cache = Cache()

    def solve(self, b: ArrayLike, out: Any = None) -> Array:
        """``T⁻¹ b`` for each signal in `b`. The first call factors T, which need not be definite.

        Raises:
            LinAlgError: If T is singular to working precision.
        """
        if self.in_shape != self.out_shape:
            raise ValueError(f"solve needs a square matrix, not one of shape {self.shape}.")
        inverse = self._cache.get_or_make("inverse", lambda: ToeplitzInverse(self))
        return map_rows(inverse, b, "b", self.in_shape, self.in_shape, out)

    def _dense(self) -> Array:
        from scipy.linalg import toeplitz

        return toeplitz(self.column, self.row)
