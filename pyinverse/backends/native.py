"""The C++ kernels of one instruction set."""

from typing import Any

import _pyinverse_native
import numpy as np

from ..arrays import Array, RowFunction
from .config import workers
from .contract import Correlation
from .tiling import Costs, choose_tiling

# Below this, even asking for the CPU affinity would show in the time.
_SERIAL_NANOSECONDS = 30e3


def _costs(itemsize: int, lanes: int) -> Costs:
    spill = ((8 << 10, 0.3), (256 << 10, 0.3))
    return Costs(itemsize, lanes, 0.17, 0.7, 10.0, 0.58, spill, folds=True)


class NativeBackend:
    def __init__(self, isa: str) -> None:
        self._tables: dict[np.dtype[Any], Any] = {
            np.dtype(np.float32): _pyinverse_native.Float32Kernels(isa),
            np.dtype(np.float64): _pyinverse_native.Float64Kernels(isa),
        }

    def correlator(self, problem: Correlation, taps: Array, method: str) -> RowFunction:
        table = self._tables[taps.dtype]
        tiling = choose_tiling(problem, _costs(taps.itemsize, table.lanes), method)
        apply = table.correlator(
            taps,
            problem.in_shape,
            problem.out_shape,
            problem.offset,
            problem.boundary,
            tiling.by_fft,
            tiling.tile,
            tiling.step,
        ).apply
        serial_rows = _SERIAL_NANOSECONDS / tiling.nanoseconds

        def correlate(x: Array, out: Array, members: Array | None) -> bool:
            finite: bool = apply(x, out, members, 1 if len(x) < serial_rows else workers())
            return finite

        return correlate
