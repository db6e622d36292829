"""The CUDA kernels. CuPy supplies the memory, the stream and the large transforms."""

from typing import Any

import numpy as np

from ...arrays import Array, contiguous, to_device_of
from ..contract import Layer, SlidingBlocks, Sweep, WhittleFit, weight_count
from .correlate import correlator
from .launch import checked, kernels_for, launch


class CudaBackend:
    correlator = staticmethod(correlator)

    def cholesky(self, a: Array, factor: Array, status: Array) -> None:
        kernels_for(a).cholesky(launch(), a, factor, status)

    def cholesky_solve(self, factor: Array, b: Array, out: Array, members: Array | None) -> bool:
        return checked(kernels_for(b).cholesky_solve, factor)(b, out, members)

    def band_cholesky(self, band: Array, status: Array) -> None:
        kernels_for(band).band_cholesky(launch(), band, status)

    def band_solve(self, band: Array, b: Array, out: Array, members: Array | None) -> bool:
        return checked(kernels_for(b).band_solve, band)(b, out, members)

    def eigh(self, a: Array, values: Array, vectors: Array) -> None:
        values[...], columns = np.linalg.eigh(a)
        vectors[...] = columns.swapaxes(1, 2)

    def divide_by_sums(self, q: Array, left: Array, right: Array, smallest: Array) -> None:
        by_column = np.empty_like(right)
        kernels_for(q).divide_by_sums(launch(), q, left, right, by_column)
        smallest[...] = by_column.min(axis=1)

    def durbin(self, autocovariance: Array, error_filter: Array, variances: Array) -> int:
        raise TypeError("The Levinson-Durbin recursion is serial, and runs on the host.")

    def whittle(self, fit: WhittleFit) -> None:
        raise TypeError("A Whittle fit is small and serial, and runs on the host.")

    def shrink_blocks(
        self, x: Array, pilot: Array | None, out: Array, blocks: SlidingBlocks
    ) -> None:
        on_device = blocks._replace(
            matrices=tuple(to_device_of(matrix, x, np.float64) for matrix in blocks.matrices),
            variances=to_device_of(blocks.variances, x, np.float64),
        )
        kernels_for(x).shrink_blocks(launch(), x, pilot, out, on_device)

    def propose(self, position: Array, *arguments: Any) -> None:
        kernels_for(position).propose(launch(), position, *arguments)

    def accept(self, gradient: Array, *arguments: Any) -> None:
        kernels_for(gradient).accept(launch(), gradient, *arguments)

    def sweep(self, sweep: Sweep) -> None:
        layers = tuple(Layer(contiguous(w.T), b, code) for w, b, code in sweep.layers)
        record = sweep.record and (contiguous(sweep.record[0].T), *sweep.record[1:])
        kernels_for(sweep.tallies).sweep(launch(), sweep._replace(layers=layers, record=record))

    def fuses(self, widths: list[int], chains: int) -> bool:
        """Each chain reads all the weights itself, and must fit a block's shared memory."""
        return weight_count(widths) < 100_000 and widths[0] <= 320 and max(widths) <= 1024
