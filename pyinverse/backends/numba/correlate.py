"""Tiled correlation: directly in Numba, or by SciPy's FFT between Numba's copies."""

import math
from typing import Any

import numpy as np
import scipy.fft

from ...arrays import Array, new_array
from .. import contract
from ..contract import ZERO, Correlation, Extent
from ..threads import parallel_for
from ..tiling import Costs, choose_tiling
from .runtime import kernel

_SPECTRA_BYTES = 24 << 20
_TAPS_A_PASS = 8

source_index = kernel(contract.source_index)


def _costs(itemsize: int) -> Costs:
    spill = ((8 << 10, 1.5), (1 << 20, 10.0))
    return Costs(itemsize, 32 // itemsize, 0.4, 2.0, 40.0, 2.2, spill, folds=False)


@kernel
def _locate(item: int, shape: Any, step: Extent) -> tuple[int, Extent]:
    """The signal that tile number `item` belongs to, and the corner of its outputs."""
    item, t2 = divmod(item, -(-shape[3] // step[2]))
    item, t1 = divmod(item, -(-shape[2] // step[1]))
    signal, t0 = divmod(item, -(-shape[1] // step[0]))
    return signal, (t0 * step[0], t1 * step[1], t2 * step[2])


@kernel
def _copy(source: Array, target: Array) -> bool:
    finite = True
    for i in range(len(target)):
        target[i] = source[i]
        finite &= source[i] - source[i] == 0
    return finite


@kernel
def _gather(x: Array, corner: Extent, offset: Extent, boundary: int, tile: Array) -> bool:
    finite = True
    first, width, length = corner[2] + offset[2], tile.shape[2], x.shape[2]
    begin = min(max(-first, 0), width)
    end = max(min(length - first, width), begin)
    for r0 in range(tile.shape[0]):
        i0 = source_index(corner[0] + offset[0] + r0, x.shape[0], boundary)
        for r1 in range(tile.shape[1]):
            i1 = source_index(corner[1] + offset[1] + r1, x.shape[1], boundary)
            target = tile[r0, r1]
            if i0 < 0 or i1 < 0:
                target[:] = 0
                continue
            row = x[i0, i1]
            finite &= _copy(row[first + begin :], target[begin:end])
            for low, high in ((0, begin), (end, width)):
                if boundary == ZERO:
                    target[low:high] = 0
                else:
                    for c in range(low, high):
                        target[c] = row[source_index(first + c, length, boundary)]
    return finite


@kernel
def _add_taps(total: Array, x: Array, at: Array, w: Array) -> None:
    """Adds _TAPS_A_PASS taps in one pass, so that `total` is stored once for all of them."""
    x0, x1, x2, x3 = x[at[0] :], x[at[1] :], x[at[2] :], x[at[3] :]
    x4, x5, x6, x7 = x[at[4] :], x[at[5] :], x[at[6] :], x[at[7] :]
    w0, w1, w2, w3, w4, w5, w6, w7 = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]
    for i in range(len(total)):
        low = total[i] + w0 * x0[i] + w1 * x1[i] + w2 * x2[i] + w3 * x3[i]
        total[i] = low + (w4 * x4[i] + w5 * x5[i] + w6 * x6[i] + w7 * x7[i])


@kernel
def _correlate_directly(
    x: Array,
    out: Array,
    members: Array,
    taps: tuple[Array, Array],
    geometry: tuple[Extent, Extent, Extent],
    boundary: int,
    begin: int,
    end: int,
) -> bool:
    places, weights = taps
    offset, shape, step = geometry
    # Sums run on to a whole number of vectors, past the end of their row.
    total = np.empty(-(-step[2] // 32) * 32, x.dtype)
    flat = np.zeros(shape[0] * shape[1] * shape[2] + 32, x.dtype)
    tile = flat[:-32].reshape(shape)
    finite = True
    for item in range(begin, end):
        signal, corner = _locate(item, out.shape, step)
        finite &= _gather(x[signal], corner, offset, boundary, tile)
        own = weights[members[signal] if len(members) else 0]
        for r0 in range(min(step[0], out.shape[1] - corner[0])):
            for r1 in range(min(step[1], out.shape[2] - corner[1])):
                total[:] = 0
                start = flat[(r0 * shape[1] + r1) * shape[2] :]
                for k in range(0, len(places), _TAPS_A_PASS):
                    _add_taps(total, start, places[k:], own[k:])
                row = out[signal, corner[0] + r0, corner[1] + r1]
                finite &= _copy(total, row[corner[2] : corner[2] + step[2]])
    return finite


@kernel
def _gather_tiles(
    x: Array, shape: Any, offset: Extent, step: Extent, boundary: int, begin: int, tiles: Array
) -> bool:
    finite = True
    for t in range(len(tiles)):
        signal, corner = _locate(begin + t, shape, step)
        finite &= _gather(x[signal], corner, offset, boundary, tiles[t])
    return finite


@kernel
def _scatter_tiles(tiles: Array, step: Extent, begin: int, out: Array) -> bool:
    finite = True
    for t in range(len(tiles)):
        signal, corner = _locate(begin + t, out.shape, step)
        for r0 in range(min(step[0], out.shape[1] - corner[0])):
            for r1 in range(min(step[1], out.shape[2] - corner[1])):
                row = out[signal, corner[0] + r0, corner[1] + r1]
                finite &= _copy(tiles[t, r0, r1], row[corner[2] : corner[2] + step[2]])
    return finite


class Correlator:
    def __init__(self, problem: Correlation, taps: Array, method: str) -> None:
        self._problem, self._taps = problem, taps
        self._tiling = tiling = choose_tiling(problem, _costs(taps.itemsize), method)
        self._tiles = math.prod(
            -(-n // s) for n, s in zip(problem.out_shape, tiling.step, strict=True)
        )
        self._axes = [axis + 1 for axis in range(3) if axis == 2 or tiling.tile[axis] > 1]
        self._spectra = None
        if not tiling.by_fft:
            used = np.nonzero(taps.any(axis=0))
            padding = -len(used[0]) % _TAPS_A_PASS
            places = np.pad(np.ravel_multi_index(used, tiling.tile), (0, padding))
            weights = np.pad(taps[:, used[0], used[1], used[2]], ((0, 0), (0, padding)))
            self._used_taps = places, np.ascontiguousarray(weights)
        elif len(taps) == 1 or len(taps) * math.prod(tiling.tile) * taps.itemsize < _SPECTRA_BYTES:
            self._spectra = self._spectra_of(taps)

    def __call__(self, x: Array, out: Array, members: Array | None) -> bool:
        problem, tiling = self._problem, self._tiling
        x, out = x.reshape(-1, *problem.in_shape), out.reshape(-1, *problem.out_shape)
        if tiling.by_fft and len(x) * self._tiles == 1 and len(self._axes) > 1:
            return self._by_slices(x, out, members)
        chosen = np.empty(0, np.int64) if members is None else members

        def task(begin: int, end: int) -> bool:
            if tiling.by_fft:
                return self._by_fft(x, out, members, begin, end)
            geometry = problem.offset, tiling.tile, tiling.step
            return _correlate_directly(
                x, out, chosen, self._used_taps, geometry, problem.boundary, begin, end
            )

        # SciPy vectorises across lines, so it needs several at once.
        lines = tiling.by_fft and len(self._axes) == 1 and tiling.tile[2] * x.itemsize < 1 << 20
        unit = 16 // x.itemsize if lines else 1
        return all(parallel_for(len(x) * self._tiles, tiling.nanoseconds / self._tiles, task, unit))

    def _lengths(self) -> list[int]:
        return [self._tiling.tile[axis - 1] for axis in self._axes]

    def _spectra_of(self, taps: Array) -> Array:
        return np.conj(scipy.fft.rfftn(taps, self._lengths(), self._axes))

    def _by_fft(self, x: Array, out: Array, members: Array | None, begin: int, end: int) -> bool:
        problem, step = self._problem, self._tiling.step
        tiles = np.empty((end - begin, *self._tiling.tile), x.dtype)
        if not _gather_tiles(x, out.shape, problem.offset, step, problem.boundary, begin, tiles):
            return False
        which = slice(None) if members is None else members[np.arange(begin, end) // self._tiles]
        product = scipy.fft.rfftn(tiles, axes=self._axes)
        _multiply(product, self._spectra_for(which))
        return _scatter_tiles(self._inverse(product, self._axes), step, begin, out)

    def _inverse(self, product: Array, axes: list[int]) -> Array:
        """It overwrites the `product`, of which `irfftn` would make a copy."""
        product = scipy.fft.ifftn(product, axes=axes[:-1], overwrite_x=True)
        return scipy.fft.irfft(product, self._tiling.tile[2])

    def _spectra_for(self, which: Any) -> Array:
        spectra = self._spectra
        return self._spectra_of(self._taps[which]) if spectra is None else spectra[which]

    def _by_slices(self, x: Array, out: Array, members: Array | None) -> bool:
        """A lone tile's threads share its planes, or its rows, and then the lines across those."""
        problem, tile = self._problem, self._tiling.tile
        across, *within = self._axes
        shape = (1, tile[1] if across == 1 else 1, tile[2])
        spectra = self._spectra_for(slice(None) if members is None else members)
        product = new_array((tile[across - 1], *shape[:2], shape[2] // 2 + 1), spectra.dtype)
        lines, gains = product.reshape(len(product), -1), spectra.reshape(len(product), -1)

        def forward(begin: int, end: int) -> bool:
            slices = np.empty((end - begin, *shape), x.dtype)
            geometry = (1, *tile), problem.offset, shape, problem.boundary
            finite = _gather_tiles(x, *geometry, begin, slices)
            product[begin:end] = scipy.fft.rfftn(slices, axes=within)
            return finite

        def filter_lines(begin: int, end: int) -> None:
            own = scipy.fft.fft(lines[:, begin:end], axis=0)
            _multiply(own, gains[:, begin:end])
            lines[:, begin:end] = scipy.fft.ifft(own, axis=0, overwrite_x=True)

        def backward(begin: int, end: int) -> bool:
            return _scatter_tiles(self._inverse(product[begin:end], within), shape, begin, out)

        each_pass = self._tiling.nanoseconds / 3
        if not all(parallel_for(len(product), each_pass / len(product), forward)):
            return False
        parallel_for(lines.shape[1], each_pass / lines.shape[1], filter_lines)
        return all(parallel_for(out.shape[across], each_pass / len(product), backward))


def _multiply(product: Array, spectra: Array) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        product *= spectra
