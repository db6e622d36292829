"""CUDA graphs, and the matrix product that they can hold."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from ...arrays import Array, contiguous
from ..contract import LINEAR
from .launch import kernels_for, launch

# Multiply-adds in a step. With more, its launches matter less than cuBLAS's faster products, and
# CuPy refuses to call cuBLAS within a graph.
MOST_GRAPH_PRODUCTS = 5e8


class Graph:
    """Each call takes `step` once, on the current stream.

    The first runs it as it is, so that CuPy compiles its kernels. The second records it.
    """

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step
        self._has_run = False
        self._graph: Any = None
        # The graph keeps the addresses of temporaries, so no other array may be given them.
        self._pool = cupy.cuda.MemoryPool()

    def __call__(self) -> None:
        if not self._has_run:
            self._step()
            self._has_run = True
            return
        if self._graph is None:
            self._graph = self._record()
        self._graph.launch()

    def _record(self) -> Any:
        # The default stream cannot be captured.
        stream = cupy.cuda.Stream(non_blocking=True)
        with stream, cupy.cuda.using_allocator(self._pool.malloc):
            stream.begin_capture()
            try:
                self._step()
            finally:
                graph = stream.end_capture()
        return graph


def multiply(
    left: Array,
    right: Array,
    out: Array | None = None,
    bias: Array | None = None,
    activation: int = LINEAR,
) -> Array:
    """``activation(left @ right + bias)``, for two matrices."""
    if out is None:
        out = np.empty((len(left), right.shape[1]), left.dtype, like=left)
    kernels_for(out).multiply(launch(), _stored(left), _stored(right), bias, activation, out)
    return out


def _stored(matrix: Array) -> tuple[Array, bool]:
    """A contiguous array, and whether `matrix` is its transpose."""
    return (matrix.T, True) if matrix.flags.f_contiguous else (contiguous(matrix), False)
