"""The C++ kernels of one instruction set."""

import functools
from collections.abc import Sequence
from typing import Any

import _pyinverse_native
import numpy as np

from ..arrays import Array, RowFunction, Shape
from .config import workers
from .contract import Correlation, Operand, Program, SlidingBlocks, Sweep, WhittleFit
from .lone import LoneMap
from .portable import filter_by_library
from .tiling import Costs, choose_tiling, choose_tiling_or_lanes

# Below this, even asking for the CPU affinity would show in the time.
_SERIAL_NANOSECONDS = 30e3
_SERIAL_WHITTLE_CELLS = 2000
_SERIAL_ELEMENTS = 1 << 14
_KEPT_GRIDS = 32  # A long signal's tables are an eighth of its size.
_FLOAT64 = np.dtype(np.float64)


@functools.cache
def _costs(itemsize: int, lanes: int) -> Costs:
    # The last ends the rise from where the tiles and their spectrum leave the last-level cache.
    spill = ((8 << 10, 0.25), (128 << 10, 0.3), (2 << 20, 1.2), (4 << 20, 3.6), (32 << 20, -4.8))
    return Costs(
        itemsize=itemsize,
        lanes=lanes,
        tap=0.14,
        copy=0.7,
        row=9.0,
        butterfly=0.4,
        spill=spill,
        folds=True,
        odd_factor=0.35,
        spare_two=0.5,
        fft_tile=50.0,
    )


@functools.lru_cache(maxsize=_KEPT_GRIDS)
def _fourier(table: Any, grid: Shape) -> Any:
    """None unless the lengths are 7-smooth, and the last is even."""
    if grid[-1] % 2 or any(210**32 % length for length in grid):
        return None
    return table.fourier((1,) * (3 - len(grid)) + grid)


def _workers_for(array: Array) -> int:
    return 1 if array.size < _SERIAL_ELEMENTS else workers()


def _workers_for_rows(rows: Array) -> int:
    return 1 if len(rows) == 1 else workers()


class _Correlator:
    def __init__(self, kernel: Any, serial_rows: float) -> None:
        self._kernel = kernel
        self._serial_rows = serial_rows

    def __call__(self, x: Array, out: Array, members: Array | None) -> bool:
        threads = 1 if len(x) < self._serial_rows else workers()
        finite: bool = self._kernel.apply(x, out, members, threads)
        return finite

    def lone(self, in_shape: Shape, out_shape: Shape) -> LoneMap | None:
        return self._kernel.lone(in_shape, out_shape) if self._serial_rows > 1 else None


class NativeBackend:
    def __init__(self, isa: str) -> None:
        self._tables: dict[np.dtype[Any], Any] = {
            np.dtype(np.float32): _pyinverse_native.Float32Kernels(isa),
            np.dtype(np.float64): _pyinverse_native.Float64Kernels(isa),
        }

    def correlator(self, problem: Correlation, taps: Array, method: str) -> RowFunction:
        table = self._tables[taps.dtype]
        choose = choose_tiling_or_lanes if len(taps) == 1 else choose_tiling
        tiling = choose(problem, _costs(taps.itemsize, table.lanes), method)
        kernel = table.correlator(tiling.fields(problem), taps, tiling.by_lanes)
        return _Correlator(kernel, serial_rows=_SERIAL_NANOSECONDS / tiling.nanoseconds)

    def cholesky(self, a: Array, factor: Array, status: Array) -> None:
        self._tables[a.dtype].cholesky(a, factor, status, _workers_for_rows(a))

    def cholesky_solve(self, factor: Array, b: Array, out: Array, members: Array | None) -> bool:
        return bool(
            self._tables[b.dtype].cholesky_solve(factor, b, out, members, _workers_for_rows(b))
        )

    def band_cholesky(self, band: Array, status: Array) -> None:
        self._tables[band.dtype].band_cholesky(band, status, _workers_for_rows(band))

    def band_solve(self, band: Array, b: Array, out: Array, members: Array | None) -> bool:
        return bool(self._tables[b.dtype].band_solve(band, b, out, members, _workers_for_rows(b)))

    def eigh(self, a: Array, values: Array, vectors: Array) -> None:
        self._tables[a.dtype].eigh(a, values, vectors, workers())

    def divide_by_sums(self, q: Array, left: Array, right: Array, smallest: Array) -> None:
        self._tables[q.dtype].divide_by_sums(q, left, right, smallest, _workers_for(q))

    def durbin(
        self,
        autocovariance: Array,
        error_filter: Array,
        variances: Array,
        sides: Array | None = None,
    ) -> int:
        table = self._tables[variances.dtype]
        threads = _workers_for(variances)
        return int(table.durbin(autocovariance, error_filter, variances, sides, threads))

    def levinson(self, columns: Array, sides: Array) -> None:
        self._tables[sides.real.dtype].levinson(columns, sides, workers())

    def filter(
        self, grid: Shape, inputs: Sequence[Array], gains: Sequence[Array], outputs: Sequence[Array]
    ) -> None:
        signals = (outputs or inputs)[0]
        fourier = _fourier(self._tables[signals.dtype], grid)
        if fourier is None:
            filter_by_library(grid, inputs, gains, outputs)
        else:
            fourier.filter(inputs, gains, outputs, _workers_for(signals if outputs else gains[0]))

    def elementwise(
        self,
        program: Program,
        operands: tuple[Operand, ...],
        outputs: tuple[Array, ...],
        totals: Array | None,
    ) -> None:
        first: Array = operands[0]
        table = self._tables[first.dtype]
        table.elementwise(program, operands, outputs, totals, _workers_for(first))

    def whittle(self, fit: WhittleFit) -> None:
        serial = len(fit.levels) == 1 or fit.power.size < _SERIAL_WHITTLE_CELLS
        self._tables[_FLOAT64].whittle(*fit, 1 if serial else workers())

    def shrink_blocks(
        self, x: Array, pilot: Array | None, out: Array, blocks: SlidingBlocks
    ) -> None:
        self._tables[x.dtype].shrink_blocks(x, pilot, out, blocks, workers())

    def propose(self, position: Array, *arguments: Any) -> None:
        self._tables[position.dtype].propose(position, *arguments, workers())

    def accept(self, gradient: Array, *arguments: Any) -> None:
        self._tables[gradient.dtype].accept(gradient, *arguments, workers())

    def sweep(self, sweep: Sweep) -> None:
        self._tables[sweep.tallies.dtype].sweep(sweep, workers())

    def fuses(self, widths: list[int], chains: int) -> bool:
        return True
