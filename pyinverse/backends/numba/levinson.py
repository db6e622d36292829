"""Levinson's recursion, for many systems at once."""

import numpy as np

from ...arrays import Array
from ..threads import parallel_for
from .runtime import kernel


@kernel
def _levinson(columns: Array, sides: Array, begin: int, end: int) -> None:
    """Systems are innermost, so that the loops vectorise."""
    rows, width = sides.shape[:2]
    count = end - begin
    column = columns[:, begin:end].copy()
    x = sides[:, :, begin:end].astype(np.complex128)
    taps = np.zeros((width, count), np.complex128)
    taps[0] = 1
    variance = column[0].real.copy()
    step = np.empty(count, np.complex128)
    for order in range(width):
        if order:
            _scaled_misfit(column, taps, order, variance, step)
            for i in range(order // 2 + 1):
                for s in range(count):
                    low, high = taps[i, s], taps[order - i, s]
                    taps[i, s] = low + step[s] * np.conj(high)
                    taps[order - i, s] = high + step[s] * np.conj(low)
            variance *= 1 - (step.real**2 + step.imag**2)
        for row in range(rows):
            _scaled_misfit(column, x[row], order, variance, step)
            x[row, order] = 0
            for i in range(order + 1):
                for s in range(count):
                    x[row, i, s] += step[s] * np.conj(taps[order - i, s])
    for row, i, s in np.ndindex(rows, width, count):
        sides[row, i, begin + s] = x[row, i, s]


@kernel
def _scaled_misfit(column: Array, values: Array, order: int, variance: Array, out: Array) -> None:
    """``values[order]``, less the matrix's row of that order times the values before it."""
    for s in range(len(out)):
        out[s] = values[order, s]
    for i in range(order):
        for s in range(len(out)):
            out[s] -= column[order - i, s] * values[i, s]
    for s in range(len(out)):
        out[s] *= 1 / variance[s]


def levinson(columns: Array, sides: Array) -> None:
    rows, width, systems = sides.shape
    nanoseconds = 2.0 * width * width * (1 + rows)
    parallel_for(systems, nanoseconds, lambda begin, end: _levinson(columns, sides, begin, end), 16)
