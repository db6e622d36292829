"""Toeplitz matrices, given by a column and a row."""

from numpy.typing import ArrayLike

from ..arrays import Array, Cache, map_linear
from .toeplitz_dense import LARGEST_DENSE_ORDER, DenseInverse
from .toeplitz_inverse import ToeplitzInverse
from .toeplitz_levinson import solved_by_levinson
from .toeplitz_product import ToeplitzProduct


class Toeplitz(ToeplitzProduct):
    """A matrix that is constant along each diagonal. It need not be square.

    Args:
        column: The first column.
        row: The first row. As in `scipy.linalg.toeplitz`, ``row[0]`` is ignored. Without a row
            the matrix is symmetric, or Hermitian.

    Example:
        >>> pi.Toeplitz([1, 2], [1, 3, 4]).to_dense()
        array([[1., 3., 4.],
               [2., 1., 3.]])
    """

    def __init__(self, column: ArrayLike, row: ArrayLike | None = None) -> None:
        super().__init__(column, row)
        self._cache = Cache()

    def solve(self, b: ArrayLike, out: Array | None = None) -> Array:
        """Solve ``T x = b`` for a square T, which need not be definite. Its factors are kept.

        Args:
            b: Right-hand sides of shape (..., n).
            out: An array to write the result to.

        Returns:
            ``T⁻¹ b``, with the shape of `b`.

        Raises:
            LinAlgError: If T is singular to working precision.

        Example:
            >>> pi.Toeplitz([2, 1]).solve([4, 5])
            array([1., 2.])
        """
        if self.in_shape != self.out_shape:
            raise ValueError(f"solve needs a square matrix, not one of shape {self.shape}.")
        shape = self.in_shape
        return map_linear(self._solve_rows, b, "b", shape, shape, out, (), self.is_complex)

    def _solve_rows(self, b: Array, out: Array, members: Array | None) -> bool:
        if solved_by_levinson(self, b, out):
            return True
        kind = DenseInverse if len(self.column) <= LARGEST_DENSE_ORDER else ToeplitzInverse
        return self._cache.get_or_make("inverse", lambda: kind(self))(b, out, members)
