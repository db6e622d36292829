"""Products with a Toeplitz matrix."""

import sys
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, as_parameter
from ..backends.contract import ZERO
from .convolution import SlidingOperator
from .learnable import ParametricOperator
from .tap_gradient import tap_gradient
from .window import SlidingSum


def _trimmed(values: Array) -> Array:
    return values[: np.flatnonzero(values).max(initial=0) + 1]


class ToeplitzProduct(SlidingOperator, ParametricOperator):
    """`Toeplitz` without its `solve`, which is built on these products."""

    _parameter_names = ("column", "row")

    def __init__(self, column: ArrayLike, row: ArrayLike | None = None) -> None:
        self.column = as_parameter(column, "column", 1, allows_complex=True)
        self.row = self.column if row is None else as_parameter(row, "row", 1, allows_complex=True)
        self.is_complex = "c" in (self.column.dtype.kind, self.row.dtype.kind)
        if self.is_complex:
            self.row = (self.row.conj() if row is None else self.row).astype(complex)
            self.column = self.column.astype(complex)
        self.out_shape, self.in_shape = self.column.shape, self.row.shape
        # Only for real matrices, whose recursion is a kernel.
        is_mirrored = row is None or np.array_equal(self.column[1:], self.row[1:])
        self.is_symmetric = is_mirrored and not self.is_complex

    @cached_property
    def _sum(self) -> SlidingSum:  # type: ignore[override]
        """Outer diagonals of zeros are dropped, so a banded matrix costs what its band does."""
        below, above = _trimmed(self.column), _trimmed(self.row)
        taps = np.concatenate([below[::-1], above[1:]])[None]
        return SlidingSum(taps, self.in_shape, self.out_shape, (1 - len(below),))

    def _dense(self) -> Array:
        from scipy.linalg import toeplitz

        return toeplitz(self.column, self.row)

    def _parameter_gradients(self, x: Any, y: Any) -> dict[str, Any]:
        m, n = self.shape
        diagonals = tap_gradient(x, y, (), (m + n - 1,), (1 - m,), ZERO)
        of_column = diagonals[:m].flip(0)
        of_row = sys.modules["torch"].nn.functional.pad(diagonals[m:], (1, 0))
        if self.row is self.column:
            return {"column": of_column + of_row}
        return {"column": of_column, "row": of_row}
