"""Solves with a square Toeplitz matrix.

The inverse's first and last columns give the whole inverse as four convolutions (the
Gohberg-Semencul formula). The recursions that find those columns can break down without a sign,
so every solution is checked by its residual, and refined or computed another way.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import (
    Array,
    Cache,
    all_finite,
    require_memory,
    row_slices,
    to_device_of,
    to_host,
)
from ..backends import backend_for
from ..linalg.cg import LinearMap, conjugate_gradients
from ..linalg.errors import LinAlgError

if TYPE_CHECKING:
    from .toeplitz import Toeplitz

_RECURSION_FIRST = 8192  # Above this order, iterating is cheaper than an O(n²) recursion.
_RECURSION_LIMIT = 1 << 18
_REFINEMENTS = 12
_EPS = float(np.finfo(np.float64).eps)


def durbin(autocovariance: Array) -> tuple[Array, Array]:
    """The top order's error filter, and each order's error variance as far as they exist."""
    lags = np.array(autocovariance, np.float64)
    error_filter, variances = np.empty_like(lags), np.empty_like(lags)
    reached = backend_for(lags).durbin(lags, error_filter, variances)
    return error_filter, variances[:reached]


def _peak(rows: Array) -> Array:
    return np.maximum(rows.max(axis=-1), -rows.min(axis=-1))


class ToeplitzInverse:
    """``T⁻¹`` as an `arrays.RowFunction`."""

    def __init__(self, matrix: "Toeplitz") -> None:
        # Unit scale keeps the products of generators within float32's range.
        self._scale = float(abs(matrix.column).sum() + abs(matrix.row[1:]).sum())
        if self._scale == 0:
            raise _singular()
        self._symmetric = np.array_equal(matrix.column[1:], matrix.row[1:])
        column, row = matrix.column / self._scale, matrix.row / self._scale
        self._matrix, self._cache = type(matrix)(column, row), Cache()
        probe = np.random.default_rng(0).standard_normal((1, len(column)))
        for approximate in self._approximations():
            self._approximate, solution = approximate, self._refined(probe, approximate)
            if solution is not None:
                break
        else:
            raise _singular()
        self._condition = float(_peak(solution)[0] / _peak(probe)[0])
        if self._condition * _EPS > 1e-2:
            raise _singular()

    def __call__(self, b: Array, out: Array, members: Array | None) -> bool:
        if not all_finite(b):
            return False
        single = b.itemsize == 4 and self._condition < 1e3
        for part in row_slices(b, 4 * b.shape[1]):
            rows = b[part] if single else b[part].astype(np.float64, copy=False)
            solution = self._refined(rows, self._approximate)
            if solution is None:
                rows = rows.astype(np.float64)
                solution = self._refined(rows, self._approximate)
            if solution is None:
                solution = self._by_elimination(rows)
            with np.errstate(over="ignore"):
                np.divide(solution, self._scale, out=out[part], casting="same_kind")
        return all_finite(out)

    def _refined(self, b: Array, approximate: LinearMap) -> Array | None:
        """A solution whose residual is of the size of rounding errors, if refining finds one."""
        tolerance, size, before = 16 * np.finfo(b.dtype).eps, _peak(b), np.inf
        try:
            x = approximate(b)
            for _ in range(_REFINEMENTS):
                residual = self._matrix(x)
                np.subtract(b, residual, out=residual)
                allowed = tolerance * (_peak(x) + size)
                excess = float((_peak(residual) / np.where(allowed > 0, allowed, 1)).max())
                if excess <= 1:
                    return x
                if not excess < before / 2:
                    break
                x, before = x + approximate(residual), excess
        except (OverflowError, ValueError):
            pass
        return None

    def _approximations(self) -> Iterator[LinearMap]:
        """From the cheapest to the surest."""
        n = len(self._matrix.column)
        routes = [self._by_iteration] if n > _RECURSION_FIRST else []
        routes += [self._by_recursion] if n <= _RECURSION_LIMIT else []
        for route in routes:
            try:
                with np.errstate(all="ignore"):
                    approximate = self._from_columns(*route())
            except (ValueError, OverflowError):  # It broke down.
                continue
            yield approximate
        yield self._by_elimination

    def _from_columns(self, first: Array, last: Array) -> LinearMap:
        triangle, zero = type(self._matrix), np.zeros(len(first))

        def lower(column: Array) -> "Toeplitz":
            # What has decayed far below rounding error only makes the transforms longer.
            return triangle(np.where(abs(column) < _EPS**1.25 * abs(column).max(), 0, column), zero)

        def shifted(column: Array) -> Array:
            return np.append(0, column[:-1])

        # Symmetry makes the two triangles of each product the same.
        left = lower(first / first[0]), lower(shifted(last) / first[0])
        right = left if self._symmetric else (lower(last[::-1]), lower(shifted(first[::-1])))
        factor = float(first[0]) if self._symmetric else 1.0

        def approximate(b: Array) -> Array:
            x = left[0](right[0].adjoint(b))
            x -= left[1](right[1].adjoint(b))
            x *= factor
            return x

        return approximate

    def _by_recursion(self) -> tuple[Array, Array]:
        column, row = self._matrix.column, self._matrix.row
        if self._symmetric:
            error_filter, variances = durbin(column)
            if len(variances) < len(column):
                raise LinAlgError
            return error_filter / variances[-1], error_filter[::-1] / variances[-1]
        from scipy.linalg import solve_toeplitz

        first, last = solve_toeplitz((column, row), self._end_units().T).T
        return first, last

    def _end_units(self) -> Array:
        units = np.zeros((2, len(self._matrix.column)))
        units[0, 0] = units[1, -1] = 1
        return units

    def _by_iteration(self) -> tuple[Array, Array]:
        import scipy.fft
        from scipy.sparse.linalg import LinearOperator, gmres

        column, row, units = self._matrix.column, self._matrix.row, self._end_units()
        n = len(column)
        # Tapered lags give a circulant that is definite wherever the matrix is.
        taper, size = 1 - np.arange(n) / n, scipy.fft.next_fast_len(n, real=True)
        circulant = np.pad(column * taper, (0, size - n))
        circulant[size - n + 1 :] += (row * taper)[:0:-1]
        gains = 1 / scipy.fft.rfft(circulant)

        def precondition(r: Array) -> Array:
            return scipy.fft.irfft(scipy.fft.rfft(r, size) * gains, size)[..., :n]

        if self._symmetric and gains.real.min() > 0:
            try:
                first = conjugate_gradients(self._matrix, units[0], precondition, 1, 1e-14, 2000).x
                return first, first[::-1]
            except LinAlgError:
                pass
        inverse = LinearOperator((n, n), precondition, dtype=np.float64)
        first, last = (
            gmres(self._matrix.to_scipy(), unit, rtol=1e-13, restart=40, maxiter=8, M=inverse)[0]
            for unit in units
        )
        return first, last

    def _by_elimination(self, b: Array) -> Array:
        from scipy.linalg import lapack

        def factorize() -> tuple[Array, Array]:
            require_memory(
                len(self._matrix.column) ** 2,
                "Fast Toeplitz solvers break down on this matrix, and a dense solve",
                "Check that it is not singular.",
            )
            factors, pivots, failed = lapack.dgetrf(self._matrix.to_dense().T, overwrite_a=True)
            if failed:
                raise _singular()
            return factors, pivots

        factors, pivots = self._cache.get_or_make("lu", factorize)
        return to_device_of(lapack.dgetrs(factors, pivots, to_host(b).T, trans=1)[0].T, b, b.dtype)


def _singular() -> LinAlgError:
    return LinAlgError(
        "The Toeplitz matrix is singular to working precision. Add to its diagonal, column[0]."
    )
