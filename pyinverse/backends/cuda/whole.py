"""Correlation by one cuFFT transform of each whole signal, or of each plane of a volume."""

import math

import cupy
import numpy as np

from ...arrays import Array, row_slices
from ...arrays.convert import complex_dtype
from ..contract import WRAP, ZERO, Correlation, Extent, spectrum_shape
from .fourier import invert_into, transform_into
from .launch import Signals, kernels_for, launch
from .tiles import lone_length

# Up to this many taps, a direct sum across planes is quicker than two more passes of cuFFT.
_MOST_SUMMED_PLANES = 48


def grid_for(problem: Correlation) -> Extent:
    planes, rows, columns = (_length(problem, axis) for axis in range(3))
    return planes, rows, columns


def _length(problem: Correlation, axis: int) -> int:
    from scipy.fft import next_fast_len

    n = problem.in_shape[axis]
    holds_all = max(problem.taps_shape[axis], problem.out_shape[axis]) <= n
    if problem.boundary == WRAP and holds_all and next_fast_len(n, real=True) == n:
        return n  # The transform's own period continues the signal.
    return int(next_fast_len(lone_length(problem, axis), real=True))


def whole_nanoseconds(grid: Extent) -> float:
    """From CuPy's transforms on an H200, in float32."""
    return math.prod(grid) * 0.012 * (1 + sum(length > 1 for length in grid))


class WholeTransform:
    """One kernel pads and continues the signals, and another crops and checks the result."""

    def __init__(self, problem: Correlation, taps: Array, grid: Extent) -> None:
        self._problem = problem
        self._by_planes = grid[0] > 1 and problem.taps_shape[0] <= _MOST_SUMMED_PLANES
        self._grid = (1, *grid[1:]) if self._by_planes else grid
        # The inverse transform's scale goes in here, to spare it a pass over the result.
        self._spectra = self._transform(cupy.asarray(taps / math.prod(self._grid)))
        np.conjugate(self._spectra, out=self._spectra)

    def __call__(self, signals: Signals) -> None:
        x, out, members, failed = signals
        problem = self._problem
        kernels = kernels_for(x)
        padded_shape = self._shape_of(problem.in_shape)
        result_shape = self._shape_of(problem.out_shape)
        offset = (0, *problem.offset[1:]) if self._by_planes else problem.offset
        gather = (problem.in_shape, padded_shape, offset, problem.boundary)
        scatter = (result_shape, problem.out_shape, (0, 0, 0), ZERO)
        for part in row_slices(x, math.prod(padded_shape) + math.prod(result_shape)):
            rows = x[part]
            padded = cupy.empty((len(rows), *padded_shape), x.dtype)
            kernels.copy_window(launch(), *gather, (rows, padded, None, failed))
            spectra = self._transform(padded)
            del padded
            spectra = self._product(spectra, None if members is None else members[part], failed)
            result = cupy.empty((len(rows), *result_shape), x.dtype)
            invert_into(self._pieces(result), self._pieces(spectra), self._grid)
            kernels.copy_window(launch(), *scatter, (result, out[part], None, failed))

    def _shape_of(self, shape: Extent) -> Extent:
        """With the transformed axes padded."""
        return (shape[0], *self._grid[1:]) if self._by_planes else self._grid

    def _pieces(self, volumes: Array) -> Array:
        """A row for each transform."""
        return volumes.reshape(-1, 1, *volumes.shape[2:]) if self._by_planes else volumes

    def _transform(self, volumes: Array) -> Array:
        shape = spectrum_shape(self._shape_of(volumes.shape[1:]))
        spectra = cupy.empty((len(volumes), *shape), complex_dtype(volumes.dtype))
        transform_into(self._pieces(spectra), self._pieces(volumes), self._grid)
        return spectra

    def _product(self, spectra: Array, members: Array | None, failed: Array) -> Array:
        if not self._by_planes:
            spectra *= self._spectra if members is None else self._spectra[members]
            return spectra
        problem = self._problem
        summed = cupy.empty((len(spectra), problem.out_shape[0], *spectra.shape[2:]), spectra.dtype)
        gains = _real_planes(self._spectra)
        signals = (_real_planes(spectra), _real_planes(summed), members, failed)
        kernels_for(gains).sum_planes(launch(), gains, problem.offset[0], problem.boundary, signals)
        return summed


def _real_planes(spectra: Array) -> Array:
    return spectra.reshape(*spectra.shape[:2], -1).view(f"f{spectra.itemsize // 2}")
