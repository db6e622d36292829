"""Toeplitz matrices, given by a column and a row."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Cache, as_parameter, map_rows
from .convolution import SlidingOperator
from .toeplitz_inverse import ToeplitzInverse
from .window import SlidingSum


class Toeplitz(SlidingOperator):
    """The matrix with first `column` and first `row`; symmetric without a row.

    As in `scipy.linalg.toeplitz`, the corner is ``column[0]`` and ``row[0]`` is ignored.
    """

    def __init__(self, column: ArrayLike, row: ArrayLike | None = None) -> None:
        self.column = as_parameter(column, "column", ndim=1)
        self.row = self.column if row is None else as_parameter(row, "row", ndim=1)
        self.out_shape, self.in_shape = self.column.shape, self.row.shape
        diagonals = np.concatenate([self.column[::-1], self.row[1:]])
        # Outer diagonals of zeros are dropped, so a banded matrix costs what its band does.
        corner = len(self.column) - 1
        used = np.append(np.flatnonzero(diagonals), corner)
        taps = diagonals[None, used.min() : used.max() + 1]
        self._sum = SlidingSum(taps, self.in_shape, self.out_shape, (int(used.min()) - corner,))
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
