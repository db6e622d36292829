"""Solves with ``Cy⁻¹`` restricted to the band of the border that crosses one axis.

The band is periodic along the other axes, so each of their frequencies has a small Hermitian
Toeplitz system of its own.
"""

from functools import partial

import numpy as np

from ....arrays import Array, contiguous, new_array, scipy_for, to_device_of
from ....backends import backend_for
from ....backends.arithmetic import copy
from ....backends.contract import spectrum_shape
from ....backends.fourier import filtered, inverse_transform, mix, transform
from ....covariances.spectra import RowMap, fast_shape
from ....operators.toeplitz_columns import durbin
from .grid import beside

# Added to the diagonal, as a share of it, so that rounding cannot make a system indefinite.
_RIDGE = 1e-11


def _generators(columns: Array) -> Array:
    """(2, rows, width), for (rows, width) first columns. The inverse is ``L₀ L₀ᵀ − L₁ L₁ᵀ``, where
    these are the first columns of the lower triangular Toeplitz matrices. That is the formula of
    Gohberg and Semencul."""
    ridged = copy(columns, out=new_array(columns.shape, float))
    ridged[:, 0] *= 1 + _RIDGE
    error_filters, variances = durbin(ridged)
    generators = new_array((2, *columns.shape), float)
    generators[1, :, 0] = 0
    np.divide(error_filters, np.sqrt(variances[:, -1:]), out=generators[0])
    generators[1, :, 1:] = generators[0, :, :0:-1]
    return generators


def toeplitz_product(columns: Array, like: Array) -> RowMap:
    """By the symmetric matrices with these (1 or rows, width) first columns."""
    rows, width = columns.shape
    grid = fast_shape((2 * width - 1,))
    lags = np.zeros((rows, *grid), columns.dtype, like=columns)
    lags[:, :width] = columns
    lags[:, grid[0] - width + 1 :] = columns[:, :0:-1]
    gains = contiguous(beside(transform(lags).real, like))
    return partial(filtered, gains=gains if rows > 1 else gains[0], grid=grid, out=(width,))


class Band:
    """The last `width` samples along `axis` of a grid. The precision has the (1 or rows, *grid)
    `lags`."""

    def __init__(self, lags: Array, axis: int, width: int, like: Array) -> None:
        self._axis = axis + 1
        self._width = width
        columns = lags.swapaxes(1, self._axis)[:, :width]
        self._solve = _line_solver(columns, like) if lags.ndim == 2 else _slab_solver(columns)

    def of(self, signals: Array) -> Array:
        """A view of the band in (rows, *grid) signals, as (rows, width, ...)."""
        return signals.swapaxes(1, self._axis)[:, -self._width :]

    def solve(self, right_side: Array) -> Array:
        """For a right side shaped like the band."""
        return self._solve(right_side)


def _line_solver(columns: Array, like: Array) -> RowMap:
    """A line's band may be as wide as a room's echo, so its inverse is applied by transforms."""
    rows, width = columns.shape
    grid = fast_shape((2 * width - 1,))
    spectra = transform(beside(_generators(columns).reshape(-1, width), like), grid)
    joined = spectra.reshape(2, rows, -1)
    transposed = np.conjugate(joined, out=new_array(joined.shape, joined.dtype, joined))
    second = joined[1].view(like.dtype)
    np.negative(second, out=second)

    def solve(right_side: Array) -> Array:
        *halves, solved = new_array((3, *right_side.shape), right_side.dtype, right_side)
        mix(grid, [right_side], list(transposed), halves)
        mix(grid, halves, list(joined), [solved])
        return solved

    return solve


def _slab_solver(lags: Array) -> RowMap:
    count, width, *along = lags.shape

    def by_system(slabs: Array) -> Array:
        """(right sides, width, systems). Rows with their own lags are systems of their own."""
        spectra = transform(contiguous(slabs).reshape(-1, *along))
        spectra = spectra.reshape(len(slabs) // count, count, width, -1).swapaxes(1, 2)
        return contiguous(spectra, spectra.dtype).reshape(len(spectra), width, -1)

    ridged = lags.astype(np.float64, order="C")
    ridged[(slice(None),) + (0,) * (ridged.ndim - 1)] *= 1 + _RIDGE
    (columns,) = by_system(ridged)

    def solve(right_side: Array) -> Array:
        sides = by_system(right_side)
        backend_for(sides).levinson(columns, sides)
        spectra = sides.reshape(len(sides), width, count, -1).swapaxes(1, 2)
        solved = inverse_transform(spectra.reshape(-1, *spectrum_shape(tuple(along))), tuple(along))
        return solved.reshape(right_side.shape)

    return solve


class ComplexBand(Band):
    """The same for the parts of complex images or volumes, which are (rows, 2, *grid). Its
    precision has the complex `lags`, on the host."""

    def __init__(self, lags: Array, axis: int, width: int, like: Array) -> None:
        from scipy.fft import fftn

        self._axis = axis + 2
        self._width = width
        columns = lags.swapaxes(0, axis)[:width].copy()
        columns.flat[0] *= 1 + _RIDGE
        spectra = fftn(columns, axes=range(1, lags.ndim)).reshape(width, -1)
        self._columns = to_device_of(np.ascontiguousarray(spectra), like)

    def of(self, signals: Array) -> Array:
        return signals.swapaxes(2, self._axis)[:, :, -self._width :]

    def solve(self, right_side: Array) -> Array:
        fft = scipy_for(right_side, "fft")
        along = tuple(range(2, right_side.ndim - 1))
        spectra = contiguous(fft.fftn(right_side[:, 0] + 1j * right_side[:, 1], axes=along))
        sides = spectra.reshape(len(spectra), self._width, -1)
        backend_for(sides).levinson(self._columns, sides)
        solved = fft.ifftn(spectra, axes=along)
        return np.stack([solved.real, solved.imag], axis=1)
