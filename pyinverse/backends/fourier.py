"""Real Fourier transforms and filters of (rows, *shape) signals on a periodic grid.

Signals that do not fill the grid lie in its corner, and are padded with zeros. Spectra and gains
are in SciPy's order. Gains are for all rows or for each, and are at the signals' precision.
Both must be those of real signals, since back ends differ in what they make of others.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array, Shape, new_array
from ..arrays.convert import is_contiguous
from .contract import spectrum_shape
from .loading import backend_for

_COMPLEX: dict[int, np.dtype[Any]] = {4: np.dtype(np.complex64), 8: np.dtype(np.complex128)}


def transform(signals: Array, grid: Shape | None = None) -> Array:
    grid = grid or signals.shape[1:]
    shape = (len(signals), *spectrum_shape(grid))
    spectra = new_array(shape, _COMPLEX[signals.itemsize], signals)
    backend_for(signals).filter(grid, [_with_whole_lines(signals)], [spectra], [])
    return spectra


def inverse_transform(spectra: Array, grid: Shape) -> Array:
    """The spectra may be real."""
    signals = new_array((len(spectra), *grid), spectra.real.dtype, spectra)
    backend_for(spectra).filter(grid, [], [_on_grid(spectra, grid)], [signals])
    return signals


def filtered(
    signals: Array, gains: Array, grid: Shape | None = None, out: Array | Shape | None = None
) -> Array:
    """`out` is an array for the corner of the result that is wanted, or a row's shape in it. It
    may be `signals` itself."""
    grid = grid or signals.shape[1:]
    if out is None or isinstance(out, tuple):
        out = new_array((len(signals), *(out or grid)), signals.dtype, signals)
    mix(grid, [signals], [gains], [out])
    return out


def mix(
    grid: Shape, inputs: Sequence[Array], gains: Sequence[Array], outputs: Sequence[Array]
) -> None:
    """Each of up to two outputs becomes a sum of up to two inputs, filtered. `gains` has those of
    each input to the first output, and then to the second."""
    backend_for(inputs[0]).filter(
        grid,
        [_with_whole_lines(signals) for signals in inputs],
        [_on_grid(own, grid) for own in gains],
        outputs,
    )


def _with_whole_lines(signals: Array) -> Array:
    is_whole = signals.strides[-1] == signals.itemsize and getattr(signals.flags, "aligned", True)
    return signals if is_whole else signals.copy()


def _on_grid(gains: Array, grid: Shape) -> Array:
    shape = spectrum_shape(grid)
    if gains.shape[-len(grid) :] != shape:
        gains = np.broadcast_to(gains, gains.shape[: -len(grid)] + shape)
    return gains if is_contiguous(gains, gains.dtype) else gains.copy()
