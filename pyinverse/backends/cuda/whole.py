"""Correlation by one cuFFT transform of each whole signal."""

import math

import cupy
import numpy as np

from ...arrays import Array, row_slices
from ...arrays.convert import complex_dtype
from ..contract import WRAP, ZERO, Correlation, Extent, spectrum_shape
from .fourier import invert_into, transform_into
from .launch import Signals, kernels_for, launch
from .tiles import lone_length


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
        self._grid = grid
        self._spectra = cupy.empty((len(taps), *spectrum_shape(grid)), complex_dtype(taps.dtype))
        # The inverse transform's scale goes in here, to spare it a pass over the result.
        transform_into(self._spectra, cupy.asarray(taps / math.prod(grid)), grid)
        np.conjugate(self._spectra, out=self._spectra)

    def __call__(self, signals: Signals) -> None:
        x, out, members, failed = signals
        problem = self._problem
        grid = self._grid
        kernels = kernels_for(x)
        gather = (problem.in_shape, grid, problem.offset, problem.boundary)
        scatter = (grid, problem.out_shape, (0, 0, 0), ZERO)
        for part in row_slices(x, 2 * math.prod(grid)):
            rows = x[part]
            padded = cupy.empty((len(rows), *grid), x.dtype)
            product = cupy.empty((len(rows), *self._spectra.shape[1:]), self._spectra.dtype)
            kernels.copy_window(launch(), *gather, (rows, padded, None, failed))
            transform_into(product, padded, grid)
            product *= self._spectra if members is None else self._spectra[members[part]]
            invert_into(padded, product, grid)
            kernels.copy_window(launch(), *scatter, (padded, out[part], None, failed))
