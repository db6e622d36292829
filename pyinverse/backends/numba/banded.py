"""Banded Cholesky factors, and solves that sweep a group of signals at once."""

import numpy as np

from ...arrays import Array
from ..contract import FACTORED, NOT_DEFINITE, pivot_floor
from ..threads import parallel_for
from .runtime import kernel

_GROUP = 32


@kernel
def _factor_band(band: Array, floor: float) -> int:
    n, width = band.shape
    for j in range(n):
        column = band[j]
        diagonal = column[0]
        for k in range(1, min(width, j + 1)):
            earlier = band[j - k, k:]
            weight = earlier[0]
            for i in range(width - k):
                column[i] -= weight * earlier[i]
        if not column[0] > floor * abs(diagonal):
            return NOT_DEFINITE
        inverse = 1 / np.sqrt(column[0])
        column *= inverse
        column[0] = inverse
    return FACTORED


@kernel
def _factor_bands(band: Array, status: Array, floor: float, begin: int, end: int) -> None:
    for c in range(begin, end):
        status[c] = _factor_band(band[c], floor)


@kernel
def _sweep(band: Array, source: Array, out: Array, forward: bool) -> bool:
    """One triangular solve. `recent` is a ring of the last samples, with a column for each row."""
    (n, width), rows, finite = band.shape, len(source), True
    ring = 64
    while ring < width + 16:
        ring *= 2
    recent, last = np.zeros((ring, rows), band.dtype), ring - 1
    for done in range(0, n, 16):
        steps = range(done, min(done + 16, n))
        for r in range(rows):
            for step in steps:
                recent[step & last, r] = source[r, step if forward else n - 1 - step]
        for step in steps:
            i, total = step if forward else n - 1 - step, recent[step & last]
            for k in range(min(step, width - 1), 0, -1):
                weight, earlier = band[i - k if forward else i, k], recent[(step - k) & last]
                for r in range(rows):
                    total[r] -= weight * earlier[r]
            for r in range(rows):
                total[r] *= band[i, 0]
                finite &= total[r] - total[r] == 0
        for r in range(rows):
            for step in steps:
                out[r, step if forward else n - 1 - step] = recent[step & last, r]
    return finite


@kernel
def _solve_rows(band: Array, b: Array, out: Array, members: Array, begin: int, end: int) -> bool:
    finite, group = True, 1 if len(members) else _GROUP
    for first in range(begin, end, group):
        factor, rows = band[members[first] if len(members) else 0], slice(first, first + group)
        _sweep(factor, b[rows], out[rows], True)
        finite &= _sweep(factor, out[rows], out[rows], False)
    return finite


def factorize(band: Array, status: Array) -> None:
    count, n, width = band.shape
    floor = pivot_floor(band, width)
    parallel_for(
        count, n * width * width, lambda begin, end: _factor_bands(band, status, floor, begin, end)
    )


def solve(band: Array, b: Array, out: Array, members: Array | None) -> bool:
    chosen = np.empty(0, np.int64) if members is None else members

    def task(begin: int, end: int) -> bool:
        return _solve_rows(band, b, out, chosen, begin, end)

    return all(parallel_for(len(b), band[0].size, task, _GROUP if members is None else 1))
