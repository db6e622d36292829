"""One general Sylvester equation, by real Schur forms and a recursive blocked solve."""

from dataclasses import dataclass
from typing import Any, Self

from ..arrays import Array

_BLOCK = 48


@dataclass(frozen=True)
class SchurForm:
    """``basis @ triangle @ basisᵀ``, with 2 × 2 diagonal blocks for complex pairs."""

    triangle: Array
    basis: Array

    @classmethod
    def of(cls, matrix: Array) -> Self:
        from scipy.linalg import schur

        triangle, basis = schur(matrix, check_finite=False)
        return cls(triangle, basis)

    def transposed(self) -> Self:
        """Reversing the basis makes the transposed triangle an upper one again."""
        return type(self)(self.triangle.T[::-1, ::-1].copy(), self.basis[:, ::-1].copy())


def solve_by_schur(a: SchurForm, b: SchurForm, q: Array) -> tuple[Array, float]:
    """X, and an upper bound on the reciprocal of the equation's condition number."""
    x = a.basis.T @ q @ b.basis
    size = abs(x).max()
    if not _substitute(a.triangle, b.triangle, x):
        return x, 0.0
    # Defective coefficients can be singular together although their eigenvalues look apart.
    scale = max(abs(a.triangle).max(), abs(b.triangle).max())
    separation = float(size / abs(x).max() / scale) if size else 1.0
    return a.basis @ x @ b.basis.T, separation


def _middle(triangle: Array) -> int:
    middle = len(triangle) // 2
    return middle + 1 if triangle[middle, middle - 1] else middle


def _substitute(a: Array, b: Array, x: Array) -> bool:
    """In place. Nearly all the work is in matrix products, where LAPACK's trsyl has none."""
    if max(x.shape) <= _BLOCK:
        from scipy.linalg import get_lapack_funcs

        trsyl: Any = get_lapack_funcs("trsyl", (x,))
        solution, scale, perturbed = trsyl(a, b, x)
        x[...] = solution / scale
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
