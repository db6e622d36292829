"""Kernels in terms of the arrays' own library, for the back ends that have no better."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array, Shape, on_host, scipy_for
from .config import workers
from .contract import OPERATIONS, Program

_LEAST_THREADED = 1 << 16  # Samples below which waking threads costs more than they save.


def fft_threads(x: Array) -> dict[str, int]:
    return {"workers": workers()} if x.size >= _LEAST_THREADED and on_host(x) else {}


def filter_by_library(
    grid: Shape, inputs: Sequence[Array], gains: Sequence[Array], outputs: Sequence[Array]
) -> None:
    """`Backend.filter`."""
    fft = scipy_for(gains[0], "fft")
    axes = tuple(range(-len(grid), 0))
    spectra = [fft.rfftn(signals, grid, axes, **fft_threads(signals)) for signals in inputs]
    if not outputs:
        gains[0][...] = spectra[0]
    for number, out in enumerate(outputs):
        own = gains[number * len(inputs) :]
        total = spectra[0] * own[0] if inputs else own[0]
        if len(inputs) > 1:
            total += spectra[1] * own[1]
        whole = fft.irfftn(total, grid, axes, overwrite_x=bool(inputs), **fft_threads(out))
        out[...] = whole[(slice(None), *map(slice, out.shape[1:]))]


def run_program(program: Program, operands: Sequence[Array | float]) -> list[Array]:
    """The registers after it, for operands that are plain numbers or of one type."""
    registers = [*operands, *[0.0] * (program.registers - len(operands))]
    first: Array = operands[0]
    with np.errstate(all="ignore"):
        for at in range(0, len(program.code), 5):
            operation, target, *sources = program.code[at : at + 5]
            function = getattr(np, OPERATIONS[operation])
            result = function(
                *(registers[source] for source in sources[: getattr(function, "nin", 3)])
            )
            registers[target] = result.astype(first.dtype, copy=False)
    return registers
