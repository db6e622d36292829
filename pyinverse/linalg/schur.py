"""One general Sylvester equation, by real Schur forms and a recursive blocked solve."""

import functools
from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import Array
from ..backends.lone import largest_magnitude
from .errors import LinAlgError

_BLOCK = 48


@functools.cache
def _routine(name: str, dtype: np.dtype[Any]) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


def _unsorted(real: float, imaginary: float) -> None:
    """LAPACK's wrapper wants a way to choose eigenvalues, which it does not call."""


class SchurForm(NamedTuple):
    """``basis @ triangle @ basisᵀ``, with 2 × 2 diagonal blocks for complex pairs."""

    triangle: Array
    basis: Array

    @classmethod
    def of(cls, matrix: Array) -> Self:
        gees = _routine("gees", matrix.dtype)
        # A small matrix is not worth asking LAPACK for its best workspace.
        small = len(matrix) <= _BLOCK
        room = 64 * len(matrix) if small else int(gees(_unsorted, matrix, lwork=-1)[-2][0])
        triangle, _, _, _, basis, _, failed = gees(_unsorted, matrix, lwork=room)
        if failed:
            raise LinAlgError("The QR algorithm found no Schur form of a coefficient.")
        return cls(triangle, basis)

    def transposed(self) -> Self:
        """Reversing the basis makes the transposed triangle an upper one again."""
        return type(self)(self.triangle.T[::-1, ::-1].copy(), self.basis[:, ::-1].copy())


def solve_by_schur(a: SchurForm, b: SchurForm, q: Array) -> tuple[Array, float]:
    """X, and an upper bound on the reciprocal of the equation's condition number."""
    x = a.basis.T.dot(q).dot(b.basis)
    size = largest_magnitude(x)
    if not _substitute(a.triangle, b.triangle, x):
        return x, 0.0
    # Defective coefficients can be singular together although their eigenvalues look apart.
    scale = max(largest_magnitude(a.triangle.T), largest_magnitude(b.triangle.T))
    solved_size = largest_magnitude(x)
    separation = size / solved_size / scale if solved_size else 1.0
    return a.basis.dot(x).dot(b.basis.T), separation


def _middle(triangle: Array) -> int:
    middle = len(triangle) // 2
    return middle + 1 if triangle[middle, middle - 1] else middle


def _substitute(a: Array, b: Array, x: Array) -> bool:
    """In place. Nearly all the work is in matrix products, where LAPACK's trsyl has none."""
    if max(x.shape) <= _BLOCK:
        solution, scale, perturbed = _routine("trsyl", x.dtype)(a, b, x)
        x[...] = solution if scale == 1 else solution / scale
        return not perturbed
    if len(a) >= len(b):
        k = _middle(a)
        regular = _substitute(a[k:, k:], b, x[k:])
        x[:k] -= a[:k, k:] @ x[k:]
        return regular and _substitute(a[:k, :k], b, x[:k])
    k = _middle(b)
    regular = _substitute(a, b[:k, :k], x[:, :k])
    x[:, k:] -= x[:, :k] @ b[:k, k:]
    return regular and _substitute(a, b[k:, k:], x[:, k:])
