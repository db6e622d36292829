"""Solves with a square Toeplitz matrix.

The inverse's first and last columns give the whole inverse as four convolutions (the
Gohberg-Semencul formula). The recursions that find those columns can break down without a sign,
so every solution is checked by its residual, and refined or computed another way.
"""

from collections.abc import Iterator

import numpy as np

from ..arrays import (
    Array,
    Cache,
    all_finite,
    on_host,
    row_slices,
    to_device_of,
    to_host,
)
from ..backends.fusion import Formula, Largest, Total
from ..linalg.cg import LinearMap
from ..linalg.errors import LinAlgError
from .convolution import SlidingOperator
from .toeplitz_columns import RECURSION_FIRST, by_iteration, by_leading_block, by_recursion
from .toeplitz_dense import DenseInverse, singular_error
from .toeplitz_product import ToeplitzProduct
from .window import SlidingSum

_RECURSION_LIMIT = 1 << 18
_REFINEMENTS = 12
_EPS = float(np.finfo(np.float64).eps)


_peak_and_zero = Formula(lambda rows: (Total(0 * rows), Largest(abs(rows))))


def _peak(rows: Array) -> Array:
    """Of each row. It is not finite unless the row is."""
    if rows.dtype.kind == "c" or not on_host(rows):
        return abs(rows).max(axis=-1)
    zero, peak = _peak_and_zero(rows)
    return peak + zero


def _is_finite(rows: Array) -> bool:
    return all_finite(rows if rows.dtype.kind == "c" or not on_host(rows) else _peak(rows))


class _Triangle(SlidingOperator):
    """The lower triangular Toeplitz matrix whose first column is `taps` after `delay` zeros."""

    def __init__(self, taps: Array, delay: int, n: int) -> None:
        self.in_shape = self.out_shape = (n,)
        if delay >= n:
            taps, delay = np.zeros(1, taps.dtype), 0
        self.is_complex = taps.dtype.kind == "c"
        self._sum = SlidingSum(taps[None, ::-1], (n,), (n,), (1 - len(taps) - delay,))


class ToeplitzInverse:
    """``T⁻¹`` as an `arrays.RowFunction`."""

    def __init__(self, matrix: ToeplitzProduct) -> None:
        # Unit scale keeps the products of generators within float32's range.
        self._scale = float(abs(matrix.column).sum() + abs(matrix.row[1:]).sum())
        if self._scale == 0:
            raise singular_error()
        column = matrix.column / self._scale
        row = None if matrix.is_symmetric else matrix.row / self._scale
        self._matrix, self._cache = ToeplitzProduct(column, row), Cache()
        probe = np.random.default_rng(0).standard_normal((1, len(column)))
        probe = probe.astype(matrix.dtype)
        for approximate in self._approximations():
            self._approximate, solution = approximate, self._refined(probe, approximate)
            if solution is not None:
                break
        else:
            raise singular_error()
        self._condition = float(_peak(solution)[0] / _peak(probe)[0])
        if self._condition * _EPS > 1e-2:
            raise singular_error()

    def __call__(self, b: Array, out: Array, members: Array | None) -> bool:
        if not _is_finite(b):
            return False
        double = self._matrix.dtype
        single = b.itemsize < double.itemsize and self._condition < 1e3
        for part in row_slices(b, 4 * b.shape[1]):
            rows = b[part] if single else b[part].astype(double, copy=False)
            solution = self._refined(rows, self._approximate)
            if solution is None:
                rows = rows.astype(double)
                solution = self._refined(rows, self._approximate)
            if solution is None:
                solution = self._by_elimination(rows)
            with np.errstate(over="ignore"):
                np.divide(solution, self._scale, out=out[part], casting="same_kind")
        return _is_finite(out)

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
        routes = [by_leading_block, by_iteration] if n > RECURSION_FIRST else []
        routes += [by_recursion] if n <= _RECURSION_LIMIT else []
        for route in routes:
            try:
                with np.errstate(all="ignore"):
                    approximate = self._from_columns(*route(self._matrix))
            except (ValueError, OverflowError):  # It broke down.
                continue
            yield approximate
        yield self._by_elimination

    def _from_columns(self, first: Array, last: Array) -> LinearMap:
        def lower(column: Array, shift: int = 0, scale: complex = 1) -> "_Triangle":
            # What has decayed far below rounding error only makes the transforms longer.
            used = np.flatnonzero(abs(column) > _EPS**1.25 * abs(column).max())
            start, stop = int(used.min(initial=len(column) - 1)), int(used.max(initial=0)) + 1
            return _Triangle(column[start:stop] / scale, start + shift, len(column))

        # Symmetry makes the two triangles of each product the same.
        symmetric, corner = self._matrix.is_symmetric, first[0].item()
        if not corner or not all_finite(first) or not all_finite(last):
            raise LinAlgError
        left = lower(first, 0, corner), lower(last, 1, corner)
        right = left if symmetric else (lower(last[::-1].conj()), lower(first[::-1].conj(), 1))
        factor = corner if symmetric else 1.0

        def approximate(b: Array) -> Array:
            x = left[0](right[0].adjoint(b))
            x -= left[1](right[1].adjoint(b))
            x *= factor
            return x

        return approximate

    def _by_elimination(self, b: Array) -> Array:
        factor = self._cache.get_or_make("lu", lambda: DenseInverse(self._matrix))
        return to_device_of(factor.solved(to_host(b)), b, b.dtype)
