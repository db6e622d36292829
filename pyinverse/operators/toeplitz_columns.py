"""Ways to the first and last columns of a Toeplitz matrix's inverse. Any may break down."""

from typing import Any

import numpy as np

from ..arrays import Array, new_array
from ..backends import backend_for
from ..linalg.cg import conjugate_gradients
from ..linalg.errors import LinAlgError
from .toeplitz_product import ToeplitzProduct

RECURSION_FIRST = 8192  # Above this order, iterating is cheaper than an O(n²) recursion.


def durbin(autocovariance: Array) -> tuple[Array, Array]:
    """The top order's error filter, and each order's error variance as far as they exist."""
    lags = np.ascontiguousarray(autocovariance, np.float64)
    error_filter, variances = new_array((2, *lags.shape), float)
    reached = backend_for(lags).durbin(lags, error_filter, variances)
    return error_filter, variances[..., :reached]


def by_recursion(matrix: ToeplitzProduct) -> tuple[Array, Array]:
    column, row = matrix.column, matrix.row
    if matrix.is_symmetric:
        error_filter, variances = durbin(column)
        if len(variances) < len(column):
            raise LinAlgError
        return error_filter / variances[-1], error_filter[::-1] / variances[-1]
    from scipy.linalg import solve_toeplitz

    first, last = solve_toeplitz((column, row), _end_units(matrix).T).T
    return first, last


def by_leading_block(matrix: ToeplitzProduct) -> tuple[Array, Array]:
    """A definite band's inverse decays, and a short block then has the same first column."""
    column = matrix.column
    size = max(1024, 2 * (len(column) - int(np.argmax(column[::-1] != 0))))
    while matrix.is_symmetric and 4 * size <= len(column):
        route = by_recursion if size <= RECURSION_FIRST else by_iteration
        first = route(ToeplitzProduct(column[:size]))[0]
        if abs(first[size * 3 // 4 :]).max() < 1e-13 * abs(first[0]):
            first = np.pad(first, (0, len(column) - size))
            return first, first[::-1]
        size *= 3
    raise LinAlgError


def _end_units(matrix: ToeplitzProduct) -> Array:
    units = np.zeros((2, len(matrix.column)), matrix.dtype)
    units[0, 0] = units[1, -1] = 1
    return units


def by_iteration(matrix: ToeplitzProduct) -> tuple[Array, Array]:
    import scipy.fft
    from scipy.sparse.linalg import LinearOperator, gmres

    column, row, units = matrix.column, matrix.row, _end_units(matrix)
    n = len(column)
    # Tapered lags give a circulant that is definite wherever the matrix is.
    taper, size = 1 - np.arange(n) / n, scipy.fft.next_fast_len(n, real=True)
    circulant = np.pad(column * taper, (0, size - n))
    circulant[size - n + 1 :] += (row * taper)[:0:-1]
    forward: Any = scipy.fft.fft if matrix.is_complex else scipy.fft.rfft
    backward: Any = scipy.fft.ifft if matrix.is_complex else scipy.fft.irfft
    gains = 1 / forward(circulant)

    def precondition(r: Array) -> Array:
        return backward(forward(r, size) * gains, size)[..., :n]

    if matrix.is_symmetric and gains.real.min() > 0:
        try:
            first = conjugate_gradients(matrix, units[0], precondition, 1, 1e-14, 2000).x
            return first, first[::-1]
        except LinAlgError:
            pass
    inverse = LinearOperator((n, n), precondition, dtype=matrix.dtype)
    first, last = (
        gmres(matrix.to_scipy(), unit, rtol=1e-13, restart=40, maxiter=8, M=inverse)[0]
        for unit in units
    )
    return first, last
