"""Correlation: in shared memory where a tile fits it, and otherwise by cuFFT."""

import math

import _pyinverse_cuda
import cupy
import numpy as np

from ...arrays import Array, RowFunction, all_finite, row_slices, scipy_for
from ..contract import ZERO, Correlation, source_index
from ..tiling import Costs, choose_tiling
from .launch import checked, kernels_for, launch


def _costs(itemsize: int) -> Costs:
    """Counts of instructions, not measured times: only their ratios matter."""
    room = _pyinverse_cuda.SHARED_BYTES * 0.95
    return Costs(itemsize, 1, 1.5, 20.0, 0.0, 9.0, (), folds=True, largest_tile=room)


def correlator(problem: Correlation, taps: Array, method: str) -> RowFunction:
    tiling, kernels = choose_tiling(problem, _costs(taps.itemsize), method), kernels_for(taps)
    on_device = cupy.asarray(taps)
    # Where a tile is mostly overlap, one transform of the whole signal does less work.
    overlap = math.prod(tiling.tile) / math.prod(tiling.step)
    if tiling.nanoseconds == math.inf or (
        tiling.by_fft and overlap > 4 and tiling.step != problem.out_shape
    ):
        return _WholeTransform(problem, on_device)
    if not tiling.by_fft:
        return checked(kernels.correlate_directly, tiling.fields(problem), on_device)
    plan = kernels.FftPlan(tiling.fields(problem))
    twiddles, spectra = (
        cupy.asarray(plan.twiddles()),
        cupy.empty((len(taps), *tiling.tile), taps.dtype),
    )
    plan.to_spectra(launch(), twiddles, on_device, spectra)
    return checked(plan.correlate, twiddles, spectra)


class _WholeTransform:
    def __init__(self, problem: Correlation, taps: Array) -> None:
        from scipy.fft import next_fast_len

        self._problem, self._sources = problem, []
        spans = np.add(problem.out_shape, problem.taps_shape) - 1
        for n, start, span in zip(problem.in_shape, problem.offset, spans.tolist(), strict=True):
            places = np.arange(start, start + span)
            outside = (places < 0) | (places >= n)
            places[outside] = [
                source_index(p, n, problem.boundary) for p in places[outside].tolist()
            ]
            self._sources.append(cupy.asarray(places))
        self._grid = tuple(int(next_fast_len(span, real=True)) for span in spans.tolist())
        self._spectra = scipy_for(taps, "fft").rfftn(taps, self._grid, (1, 2, 3)).conj()

    def __call__(self, x: Array, out: Array, members: Array | None) -> bool:
        problem, fft = self._problem, scipy_for(x, "fft")
        x, out = x.reshape(-1, *problem.in_shape), out.reshape(-1, *problem.out_shape)
        for part in row_slices(x, 3 * math.prod(self._grid)):
            window = x[part]
            for axis, sources in enumerate(self._sources, 1):
                window = np.take(window, sources, axis)
                if problem.boundary == ZERO:
                    window *= (sources >= 0).reshape(-1, *[1] * (3 - axis))
            product = fft.rfftn(window, self._grid, (1, 2, 3))
            product *= self._spectra if members is None else self._spectra[members[part]]
            out[part] = fft.irfftn(product, self._grid, (1, 2, 3))[
                (slice(None), *map(slice, problem.out_shape))
            ]
        return all_finite(out)
