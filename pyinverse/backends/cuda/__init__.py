"""The CUDA kernels. CuPy supplies the memory, the stream and the large transforms."""

from typing import Any

import numpy as np

from ...arrays import Array
from ..contract import WhittleFit
from .banded import band_solve
from .correlate import correlator
from .fourier import filter_by_plans
from .launch import checked, kernels_for, launch
from .periodic import elementwise, levinson
from .shrink import shrink_blocks
from .sweep import sweep

_LONGEST_FUSED_CHAIN = 320


class CudaBackend:
    correlator = staticmethod(correlator)
    band_solve = staticmethod(band_solve)
    sweep = staticmethod(sweep)
    filter = staticmethod(filter_by_plans)
    elementwise = staticmethod(elementwise)
    levinson = staticmethod(levinson)
    shrink_blocks = staticmethod(shrink_blocks)

    def cholesky(self, a: Array, factor: Array, status: Array) -> None:
        kernels_for(a).cholesky(launch(), a, factor, status)

    def cholesky_solve(self, factor: Array, b: Array, out: Array, members: Array | None) -> bool:
        return checked(kernels_for(b).cholesky_solve, factor)(b, out, members)

    def band_cholesky(self, band: Array, status: Array) -> None:
        kernels_for(band).band_cholesky(launch(), band, status)

    def eigh(self, a: Array, values: Array, vectors: Array) -> None:
        values[...], columns = np.linalg.eigh(a)
        vectors[...] = columns.swapaxes(1, 2)

    def divide_by_sums(self, q: Array, left: Array, right: Array, smallest: Array) -> None:
        by_column = np.empty_like(right)
        kernels_for(q).divide_by_sums(launch(), q, left, right, by_column)
        smallest[...] = by_column.min(axis=1)

    def durbin(
        self,
        autocovariance: Array,
        error_filter: Array,
        variances: Array,
        sides: Array | None = None,
    ) -> int:
        raise TypeError("The Levinson-Durbin recursion is serial, and runs on the host.")

    def whittle(self, fit: WhittleFit) -> None:
        raise TypeError("A Whittle fit is small and serial, and runs on the host.")

    def propose(self, position: Array, *arguments: Any) -> None:
        kernels_for(position).propose(launch(), position, *arguments)

    def accept(self, gradient: Array, *arguments: Any) -> None:
        kernels_for(gradient).accept(launch(), gradient, *arguments)

    def fuses(self, widths: list[int], chains: int) -> bool:
        """Any network will do, but each chain reads the whole n × n readout for itself."""
        return widths[0] <= _LONGEST_FUSED_CHAIN
