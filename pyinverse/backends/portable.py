"""Kernels in terms of SciPy, for the host's back ends where they have no better."""

from collections.abc import Sequence

from ..arrays import Array, Shape, on_host
from ..arrays.convert import scipy_for
from .config import workers

_LEAST_THREADED = 1 << 16  # Samples below which waking threads costs more than they save.


def fft_threads(x: Array) -> dict[str, int]:
    return {"workers": workers()} if x.size >= _LEAST_THREADED and on_host(x) else {}


def filter_by_library(
    grid: Shape, inputs: Sequence[Array], gains: Sequence[Array], outputs: Sequence[Array]
) -> None:
    """`Backend.filter`."""
    fft = scipy_for((inputs or outputs)[0], "fft")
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
