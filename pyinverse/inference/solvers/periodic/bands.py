"""Solves with ``Cy⁻¹`` restricted to the band of the border that crosses one axis.

The band is periodic along the other axes, so each of their frequencies has a small Hermitian
Toeplitz system of its own. The Gohberg-Semencul formula applies their inverses as convolutions.
"""

import numpy as np

from ....arrays import Array, scipy_for, to_device_of
from ....covariances.spectra import RowMap, circulant, fast_shape, spectrum_on
from ....operators.toeplitz_columns import durbin

# Added to the diagonal, as a share of it, so that rounding cannot make a system indefinite.
_RIDGE = 1e-11


def _error_filters(columns: Array) -> tuple[Array, Array]:
    """Durbin's recursion on (width, ...) first columns, for all systems at once."""
    if columns.ndim == 1:
        error_filter, variances = durbin(columns)
        return error_filter, variances[-1]
    filters = np.zeros_like(columns)
    filters[0] = 1
    variance = columns[0].real.copy()
    for order in range(1, len(columns)):
        reflection = -np.einsum("i...,i...->...", filters[:order], columns[order:0:-1]) / variance
        filters[1 : order + 1] += reflection * filters[order - 1 :: -1].conj()
        variance *= 1 - (reflection.real**2 + reflection.imag**2)
    return filters, variance


def toeplitz_inverse(column: Array) -> Array:
    """Dense, by Trench's recursion: each entry is the one above and left of it, plus two terms."""
    width = len(column)
    forward, variance = _error_filters(np.append(column[0] * (1 + _RIDGE), column[1:]))
    generators = np.stack([forward, np.append(0, forward[:0:-1])])
    # With rows this much longer, a reshape turns the diagonals into columns.
    terms = np.zeros(width * (2 * width + 1))
    square = terms[: 2 * width * width].reshape(width, -1)[:, :width]
    square[...] = generators.T @ (generators * [[1 / variance], [-1 / variance]])
    diagonals = terms.reshape(width, -1)[:, :width]
    np.cumsum(diagonals, axis=0, out=diagonals)
    upper = np.triu(square, 1)
    return np.asarray(upper + upper.T + np.diag(square.diagonal()))


def toeplitz_product(column: Array) -> RowMap:
    """By the symmetric matrix with this first column."""
    grid = fast_shape((2 * len(column) - 1,))
    return circulant(spectrum_on(np.append(column[:0:-1], column), grid), grid, column.shape)


class Band:
    """The last `width` samples along `axis` of the grid on which `lags` are the precision's."""

    def __init__(self, lags: Array, axis: int, width: int, like: Array) -> None:
        from scipy.fft import fft, next_fast_len, rfft, rfftn

        self._axis = axis + 1
        self._width = width
        self._size = next_fast_len(2 * width - 1, real=True)
        columns = np.array(lags.swapaxes(0, axis)[:width])
        columns.flat[0] *= 1 + _RIDGE
        if lags.ndim > 1:
            columns = rfftn(columns, axes=tuple(range(1, lags.ndim)))
        filters, variance = _error_filters(columns)
        generators = np.zeros((2, 1, *filters.shape), filters.dtype)
        generators[0, 0] = filters
        generators[1, 0, 1:] = filters[:0:-1].conj()
        generators /= np.sqrt(variance)
        spectra = fft(generators, self._size, 2) if lags.ndim > 1 else rfft(generators, self._size)
        self._generators = to_device_of(spectra, like, np.result_type(like.dtype, np.complex64))

    def of(self, signals: Array) -> Array:
        """A view of the band in (rows, *grid) signals, as (rows, width, ...)."""
        return signals.swapaxes(1, self._axis)[:, -self._width :]

    def solve(self, right_side: Array) -> Array:
        """For a right side shaped like the band."""
        fft = scipy_for(right_side, "fft")
        along = tuple(range(2, right_side.ndim))
        forward, inverse = (fft.fft, fft.ifft) if along else (fft.rfft, fft.irfft)
        lines = fft.rfftn(right_side, axes=along) if along else right_side
        halves = inverse(self._generators.conj() * forward(lines, self._size, 1), self._size, 2)
        both = self._generators * forward(halves[:, :, : self._width], self._size, 2)
        solved = inverse(both[0] - both[1], self._size, 1)[:, : self._width]
        return fft.irfftn(solved, right_side.shape[2:], along) if along else solved
