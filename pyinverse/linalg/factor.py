"""What dense and banded Cholesky factors share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Shape,
    all_finite,
    contiguous,
    map_linear,
    new_array,
    on_host,
    require_finite,
    require_same_device,
    returned_like,
    row_slices,
)
from ..backends.contract import NOT_SYMMETRIC
from .errors import LinAlgError, member_name


class Factor(ABC):
    """The Cholesky factors of a batch of n × n matrices."""

    is_complex = False

    def __init__(self, data: Array, batch_shape: Shape, n: int, original: Any) -> None:
        self._data, self.batch_shape, self.n = data, batch_shape, n
        # An empty array remembers the kind of array, and keeps none of it alive.
        self._kind = None
        if type(original) is not np.ndarray:
            self._kind = returned_like(new_array((0,), data.dtype, data), original)

    @abstractmethod
    def _solve_rows(self, b: Array, out: Array, members: Array | None) -> bool:
        """A RowFunction in the factor's own type."""

    @abstractmethod
    def _log_diagonal(self) -> Array:
        """The logarithms of the factors' diagonals, as (count, n)."""

    def solve(self, b: ArrayLike, out: Array | None = None) -> Array:
        """Solve ``a x = b``. The arithmetic is in the factor's type, and the result in b's.

        Args:
            b: Right-hand sides of shape (..., n), whose batch broadcasts against the factors'.
            out: An array to write the result to.

        Returns:
            ``a⁻¹ b``, of shape (..., n).

        Example:
            >>> pi.linalg.cholesky([np.eye(2), 4 * np.eye(2)]).solve([4, 8])
            array([[4., 8.],
                   [1., 2.]])
        """
        if out is None and not self.batch_shape and (x := self._solve_alone(b)) is not None:
            return x
        shape = (self.n,)
        bank = self.batch_shape
        return map_linear(self.solve_rows, b, "b", shape, shape, out, bank, self.is_complex)

    def _solve_alone(self, b: ArrayLike) -> Array | None:
        """As `backends.lone` describes."""
        return None

    def solve_rows(self, b: Array, out: Array, members: Array | None) -> bool:
        """`solve` without its checks, as an `arrays.RowFunction`."""
        if not (on_host(self._data) and on_host(b)):
            require_same_device(a=self._data, b=b)
        if b.dtype == self._data.dtype:
            return not len(b) or self._solve_rows(b, out, members)
        for part in row_slices(b, 2 * self.n):
            with np.errstate(over="ignore"):
                rows = contiguous(b[part], self._data.dtype)
                solved = np.empty_like(rows)
                self._solve_rows(rows, solved, None if members is None else members[part])
                out[part] = solved
        return all_finite(out)

    def logdet(self) -> Array:
        """Compute the logarithm of each matrix's determinant.

        Returns:
            An array of shape `batch_shape`, or a number for a single matrix.

        Example:
            >>> print(pi.linalg.cholesky(np.e * np.eye(3)).logdet().round(6))
            3.0
        """
        total = 2 * self._log_diagonal().sum(axis=-1, dtype=np.float64)
        result = total.astype(self._data.dtype).reshape(self.batch_shape)
        return returned_like(result, self._kind)[()]


def require_factored(status: Array, matrices: Array, name: str, batch: Shape) -> None:
    if not (np.count_nonzero(status) if on_host(status) else status.any()):
        return
    require_finite(matrices, name)
    first = int(np.argmax(status != 0))
    culprit = member_name(name, first, batch)
    if status[first] == NOT_SYMMETRIC:
        raise LinAlgError(f"{culprit} is not symmetric. Pass both triangles, or (a + aᵀ) / 2.")
    remedy = "Use float64, or add" if matrices.itemsize == 4 else "Add"
    raise LinAlgError(
        f"{culprit} is not positive definite to working precision. "
        f"{remedy} a small multiple of its diagonal."
    )
