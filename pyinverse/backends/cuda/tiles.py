"""Correlation by the FFT tiles of csrc/cuda/tiles.cuh: the choice of one, and its tables."""

import math
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np

from ...arrays import Array, RowFunction, row_slices
from ..contract import ZERO, Correlation, Extent
from ..tiling import Tiling
from .launch import checked, kernels_for, shared_bytes


@dataclass(frozen=True)
class TilePlan:
    kind: int  # An index into the compiled tiles.
    radices: list[int]
    tiling: Tiling


def lone_length(problem: Correlation, axis: int) -> int:
    """The shortest transform that makes all the outputs along `axis` at once."""
    taps = problem.taps_shape[axis]
    outputs = problem.out_shape[axis]
    span = outputs + taps - 1
    if problem.boundary != ZERO:
        return span
    # The transform wraps round, so the zeros before the signal can also stand for those after it.
    before = -problem.offset[axis]
    after = span - before - problem.in_shape[axis]
    return max(span - max(0, min(before, after)), outputs, taps)


def best_tile(problem: Correlation, taps: Array) -> TilePlan | None:
    """Among those that hold the taps and fit the card."""
    plans = [
        plan_tile(problem, kind, tile)
        for kind, tile in enumerate(kernels_for(taps).tile_shapes())
        if tile.shared_bytes <= shared_bytes() and _serves(problem, (1, tile.rows, tile.columns))
    ]
    return min(plans, key=lambda plan: plan.tiling.nanoseconds, default=None)


def _serves(problem: Correlation, tile: Extent) -> bool:
    """Along an axis that a tile does not have, the kernel only steps from slice to slice."""
    return all(
        problem.taps_shape[axis] <= length
        and (length > 1 or (problem.offset[axis] == 0 and n == problem.out_shape[axis]))
        for axis, (length, n) in enumerate(zip(tile, problem.in_shape, strict=True))
    )


def plan_tile(problem: Correlation, kind: int, tile: Any) -> TilePlan:
    shape = (1, tile.rows, tile.columns)
    planes, rows, columns = (
        problem.out_shape[axis]
        if length >= lone_length(problem, axis)
        else length - problem.taps_shape[axis] + 1
        for axis, length in enumerate(shape)
    )
    step = (planes, rows, columns)
    count = math.prod(-(-m // s) for m, s in zip(problem.out_shape, step, strict=True))
    size = math.prod(shape)
    # For each sample, fitted to prototypes of these tiles on an H200, in float32.
    picoseconds = 2.6 + 0.2 * abs(math.log2(size / 512)) + 0.8 * (len(tile.radices) > 3)
    return TilePlan(kind, tile.radices, Tiling(True, shape, step, count * size * picoseconds / 1e3))


def tile_correlator(problem: Correlation, taps: Array, plan: TilePlan) -> RowFunction:
    _, rows, columns = plan.tiling.tile
    folded = (1, columns // 2) if rows == 1 else (rows // 2, columns)
    folded_axis = int(rows == 1)
    radices = _by_axis(plan.radices, folded[0])
    twiddles = [_twiddles(radices[axis], turns=(axis == folded_axis) / 4) for axis in range(2)]
    spectra = cupy.empty((len(taps), rows * columns), taps.dtype)
    for part in row_slices(taps, 4 * rows * columns):
        padded = np.zeros((len(taps[part]), rows, columns))
        padded[:, : taps.shape[2], : taps.shape[3]] = taps[part, 0]
        halves = padded.reshape(-1, 2, *folded)
        spectra[part] = _uploaded(_spectra(halves, folded_axis, radices), taps.dtype)
    return checked(
        kernels_for(taps).correlate_tiles,
        plan.kind,
        plan.tiling.fields(problem),
        _uploaded(np.concatenate([*twiddles[0], *twiddles[1]]), taps.dtype),
        spectra,
    )


def _by_axis(radices: list[int], rows: int) -> tuple[list[int], list[int]]:
    """The levels that split the rows, and those that split the columns."""
    count = next(k for k in range(len(radices)) if math.prod(radices[:k]) == rows)
    return radices[:count], radices[count:]


def _twiddles(radices: list[int], turns: float) -> list[Array]:
    """For one axis, whose polynomials are modulo ``xⁿ − exp(2πi turns)``.

    A level splits each modulus by its roots of that radix, and needs the powers of the first root.
    """
    angles = np.array([turns])
    tables = []
    for radix in radices:
        tables.append(np.exp(2j * np.pi * np.outer(np.arange(1, radix), angles / radix)).ravel())
        angles = np.add.outer(angles, np.arange(radix)).ravel() / radix
    return tables


def _spectra(halves: Array, folded_axis: int, radices: tuple[list[int], list[int]]) -> Array:
    """What each point is multiplied by, for (filters, real and imaginary, rows, columns) taps."""
    from scipy.fft import ifft2

    n = halves.shape[2 + folded_axis]
    quarter_turn = np.exp(0.5j * np.pi * np.arange(n) / n)
    twisted = (halves[:, 0] + 1j * halves[:, 1]) * np.expand_dims(quarter_turn, 1 - folded_axis)
    # The conjugate makes it a correlation, and ifft2's own scale serves the inverse transform.
    values = ifft2(twisted).conj()
    # On each axis, the first level gives the least significant digit of the frequency.
    digits = values.reshape(len(values), *radices[0][::-1], *radices[1][::-1])
    split = len(radices[0])
    *earlier, last = [*range(split, 0, -1), *range(digits.ndim - 1, split, -1)]
    return digits.transpose(0, last, *earlier).reshape(len(values), -1)


def _uploaded(values: Array, dtype: np.dtype[Any]) -> Array:
    """Complex numbers as pairs of `dtype`."""
    with np.errstate(over="ignore"):
        return cupy.asarray(np.ascontiguousarray(values).view(np.float64).astype(dtype))
