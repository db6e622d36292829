"""The gradient of a sliding sum for its taps, in operations that torch can differentiate again."""

import math
import sys
from typing import Any

import numpy as np

from ..arrays import Array, Shape
from ..backends import source_index

_MOST_DIRECT_TAPS = 32  # Each costs a pass over the signals; three FFTs cost about this many.


def sources(first: int, count: int, length: int, boundary: int) -> Array:
    """The sample that stands at each of `count` places from `first`; -1 where a zero does."""
    places = np.arange(first, first + count)
    outside = (places < 0) | (places >= length)
    places[outside] = [source_index(place, length, boundary) for place in places[outside].tolist()]
    return places


def tap_gradient(
    x: Any, y: Any, bank_shape: Shape, lengths: Shape, offset: Shape, boundary: int
) -> Any:
    """``g[k] = Σ_i y[i] x[i + offset + k]``, summed over the batch to (*bank_shape, *lengths)."""
    torch = sys.modules["torch"]
    axes = tuple(range(-len(lengths), 0))
    out_shape = y.shape[axes[0] :]
    for axis in axes:
        length = x.shape[axis]
        read = sources(offset[axis], out_shape[axis] + lengths[axis] - 1, length, boundary)
        with_zero = torch.cat([x, torch.zeros_like(x.narrow(axis, 0, 1))], axis)
        x = with_zero.index_select(axis, torch.tensor(read % (length + 1), device=x.device))
    if math.prod(lengths) <= _MOST_DIRECT_TAPS:
        sums = [
            (y * x[(..., *map(slice, tap, np.add(tap, out_shape).tolist()))]).sum(axes)
            for tap in np.ndindex(*lengths)
        ]
        gradient = torch.stack(sums, -1).sum_to_size(*bank_shape, len(sums))
        return gradient.reshape(*bank_shape, *lengths)
    from scipy.fft import next_fast_len

    grid = [next_fast_len(x.shape[axis], real=True) for axis in axes]
    spectrum = torch.fft.rfftn(x, grid, axes) * torch.fft.rfftn(y, grid, axes).conj()
    spectrum = spectrum.sum_to_size(*bank_shape, *spectrum.shape[axes[0] :])
    return torch.fft.irfftn(spectrum, grid, axes)[(..., *map(slice, lengths))]
