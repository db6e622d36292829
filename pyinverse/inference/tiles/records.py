"""Long records with their weights, read and mapped tile by tile wherever they are stored."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from ...arrays import Array, Shape, as_array, contiguous
from ...arrays.kinds import is_distributed
from ...arrays.mapped import empty_beside, release
from ..geometry import weight_product
from .spans import Span

# f(signal's number, tile's spans, its observations, its weights)
type TileFunction = Callable[[int, Sequence[Span], Array, Array | None], Any]
type Cuts = list[list[Span]]  # For each signal axis.


def tile_of(names: Sequence[str], y: Any, *factors: Any) -> tuple[Array, Array | None]:
    """Checked observations and weights, from the same piece of Y and of each factor."""
    weights = weight_product(dict(zip(names, factors, strict=True)))
    observed = contiguous(as_array(y, "Y", allows_complex=True))
    return observed, None if weights is None else np.broadcast_to(weights, observed.shape)


class Records:
    """In this process. `Y` has its `ndim` signal axes last, and each factor broadcasts to it."""

    def __init__(self, Y: Array, factors: dict[str, Array], ndim: int) -> None:
        self.Y = Y
        self.batch_shape: Shape = Y.shape[:-ndim]
        self.shape: Shape = Y.shape[-ndim:]
        self.count = math.prod(self.batch_shape)
        self.names = list(factors)
        self.arrays: list[Any] = [
            Y,
            *(np.broadcast_to(factor, Y.shape) for factor in factors.values()),
        ]

    def read(self, row: int, region: Sequence[slice]) -> tuple[Array, Array | None]:
        index = (*map(int, np.unravel_index(row, self.batch_shape)), *region)
        pieces = [array[index] for array in self.arrays]
        tile = tile_of(
            self.names, *(p.compute() if is_distributed(p) else p.copy() for p in pieces)
        )
        release(*self.arrays)
        return tile

    def _tiles(self, cuts: Cuts) -> Iterator[tuple[int, tuple[Span, ...]]]:
        return ((row, spans) for row in range(self.count) for spans in product(*cuts))

    def scores(self, function: TileFunction, cuts: Cuts) -> Array:
        """For each tile, a number and one more for each axis, as (signals, tiles, numbers)."""
        found = [
            function(row, spans, *self.read(row, [span.read for span in spans]))
            for row, spans in self._tiles(cuts)
        ]
        return np.reshape(found, (self.count, -1, 1 + len(cuts)))

    def signals(
        self,
        function: TileFunction,
        cuts: Cuts,
        parts: list[list[slice]],
        dtype: Any,
        out: Array | None,
    ) -> Array:
        """Each tile gives the part of `out` that `parts` has for it along each axis."""
        if out is None:
            shape = self.batch_shape + tuple(own[-1].stop for own in parts)
            out = empty_beside(self.Y, shape, dtype)
        places = product(np.ndindex(self.batch_shape), product(*parts))
        for (row, spans), (batch, region) in zip(self._tiles(cuts), places, strict=True):
            tile = self.read(row, [span.read for span in spans])
            out[batch + region] = function(row, spans, *tile)
            release(out)
        return out
