"""Picks a correlation's method: the direct sum, FFT tiles in shared memory, or cuFFT."""

import math
from dataclasses import replace

import _pyinverse_cuda
import cupy

from ...arrays import Array, RowFunction
from ..contract import Correlation
from ..tiling import Costs, Tiling, choose_tiling
from .launch import checked, flagged, kernels_for
from .tiles import best_tile, tile_correlator
from .whole import WholeTransform, grid_for, whole_nanoseconds

# As on the host, so few taps are always summed directly, which is exact for small integers.
_FEW_TAPS = 8
_INSTRUCTION_NANOSECONDS = 2e-4  # An estimate, for a card whose threads are all busy.


def correlator(problem: Correlation, taps: Array, method: str) -> RowFunction:
    direct = _direct_tiling(problem, taps.itemsize)
    plan = best_tile(problem, taps)
    grid = grid_for(problem)
    by_tiles = math.inf if plan is None else plan.tiling.nanoseconds
    by_fft = min(by_tiles, whole_nanoseconds(grid))
    prefers_direct = math.prod(problem.taps_shape) <= _FEW_TAPS or direct.nanoseconds < by_fft
    wants_direct = method == "direct" or (method == "auto" and prefers_direct)
    if wants_direct and direct.nanoseconds < math.inf:
        kernel = kernels_for(taps).correlate_directly
        return checked(kernel, direct.fields(problem), cupy.asarray(taps))
    if plan is not None and by_tiles == by_fft:
        return tile_correlator(problem, taps, plan)
    return flagged(WholeTransform(problem, taps, grid))


def _direct_tiling(problem: Correlation, itemsize: int) -> Tiling:
    costs = Costs(
        itemsize,
        lanes=1,
        tap=1.5 * _INSTRUCTION_NANOSECONDS,
        copy=20 * _INSTRUCTION_NANOSECONDS,
        row=0,
        butterfly=math.inf,
        spill=(),
        folds=False,
        largest_tile=0.95 * _pyinverse_cuda.SHARED_BYTES,
    )
    # Unlike the host's, this kernel does not skip taps that are zero.
    every_tap = replace(problem, used_taps=math.prod(problem.taps_shape))
    return choose_tiling(every_tap, costs, "direct")
