"""The kernels in Numba: serial, without the GIL, under a thread pool."""

from ...arrays import Array, RowFunction
from ..contract import Correlation
from .correlate import Correlator


class NumbaBackend:
    def correlator(self, problem: Correlation, taps: Array, method: str) -> RowFunction:
        return Correlator(problem, taps, method)
