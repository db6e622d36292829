"""Toeplitz matrices, given by a column and a row."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, as_parameter
from .convolution import SlidingOperator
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

    def _dense(self) -> Array:
        from scipy.linalg import toeplitz

        return toeplitz(self.column, self.row)
