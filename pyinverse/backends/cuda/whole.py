"""Correlation by one cuFFT transform of each whole signal."""

import math

import cupy
import numpy as np

from ...arrays import Array, contiguous, row_slices, scipy_for
from ..contract import WRAP, ZERO, Correlation, Extent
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
        first = next((axis for axis in range(2) if grid[axis] > 1), 2)
        self._lengths = grid[first:]
        self._axes = tuple(range(1, 1 + len(self._lengths)))
        # The inverse transform's scale goes in here, to spare it a pass over the result.
        on_device = cupy.asarray(taps.reshape(len(taps), *taps.shape[1 + first :]))
        fft = scipy_for(on_device, "fft")
        self._spectra = fft.rfftn(on_device, self._lengths, self._axes, norm="forward").conj()

    def __call__(self, signals: Signals) -> None:
        x, out, members, failed = signals
        problem = self._problem
        fft = scipy_for(x, "fft")
        copy_window = kernels_for(x).copy_window
        gather = (problem.in_shape, self._grid, problem.offset, problem.boundary)
        scatter = (self._grid, problem.out_shape, (0, 0, 0), ZERO)
        for part in row_slices(x, 3 * math.prod(self._grid)):
            padded = np.empty((len(x[part]), *self._lengths), x.dtype, like=x)
            copy_window(launch(), *gather, (x[part], padded, None, failed))
            product = fft.rfftn(padded, axes=self._axes)
            del padded
            product *= self._spectra if members is None else self._spectra[members[part]]
            result = fft.irfftn(product, self._lengths, self._axes, "forward", overwrite_x=True)
            copy_window(launch(), *scatter, (contiguous(result), out[part], None, failed))
