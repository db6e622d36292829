"""Long records that are a Dask array. Each tile is a task."""

import uuid
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from ...arrays import Array, Shape
from .records import Cuts, Records, TileFunction, tile_of
from .spans import Span, within


def _task(
    row: int, spans: Sequence[Span], names: Sequence[str], function: TileFunction, *pieces: Any
) -> Array:
    """Each of the `pieces` is a nested list of one array's blocks."""
    whole = [np.block(nested) for nested in pieces]
    lead = whole[0].ndim - len(spans)
    values = np.array(function(row, spans, *tile_of(names, *(a[(0,) * lead] for a in whole))))
    return values.reshape((1,) * (whole[0].ndim - values.ndim) + values.shape)


def _same(function: TileFunction) -> TileFunction:
    return function


def _rim(region: Sequence[slice], block: Array) -> Array:
    """A copy, since a view would keep the whole block in memory until its neighbour's turn."""
    return np.array(within(block, region))


def _sources(spans: list[Span], number: int) -> list[tuple[int, slice]]:
    """The blocks along one axis that a tile reads, and its part of each."""
    tile = spans[number]
    found = []
    for other in range(max(number - 1, 0), min(number + 2, len(spans))):
        start = spans[other].start
        part = slice(max(tile.first - start, 0), min(tile.last, spans[other].stop) - start)
        found += [(other, part)] if part.start < part.stop else []
    return found


def _pieces(
    graph: dict[Any, Any], label: str, name: str, batch: Shape, cuts: Cuts, tile: Shape
) -> Any:
    """The keys of what a tile reads of the array `name`. Tasks for the rims join the `graph`."""
    sources = list(map(_sources, cuts, tile))
    keys = np.empty(tuple(map(len, sources)), object)
    for place, parts in zip(np.ndindex(keys.shape), product(*sources), strict=True):
        numbers, region = zip(*parts, strict=True)
        keys[place] = key = (name, *batch, *numbers)
        if numbers != tile:
            keys[place] = (f"rim-{label}", len(graph))
            graph[keys[place]] = (partial(_rim, region), key)
    return keys.tolist()


class DaskRecords(Records):
    def _mapped(self, function: TileFunction, cuts: Cuts, lengths: Any, dtype: Any) -> Any:
        """Under Dask's own `overlap`, workers read far ahead, and memory grows with the record."""
        signals = tuple((1,) * count for count in self.batch_shape)
        cores = tuple(tuple(span.stop - span.start for span in own) for own in cuts)
        # A block is then read in one task, whose turn the scheduler can put off.
        arrays = dask.optimize(*(_chunked(array, signals + cores) for array in self.arrays))
        label = uuid.uuid4().hex
        name = f"deconvolve-{label}"
        shipped = f"model-{label}"  # A task of its own, so that each worker is sent it once.
        graph: dict[Any, Any] = {shipped: (partial(_same, function),)}
        for row, batch in enumerate(np.ndindex(self.batch_shape)):
            for tile in np.ndindex(*map(len, cuts)):
                spans = [own[number] for own, number in zip(cuts, tile, strict=True)]
                pieces = [_pieces(graph, label, array.name, batch, cuts, tile) for array in arrays]
                task = partial(_task, row, spans, self.names)
                graph[(name, *batch, *tile)] = (task, shipped, *pieces)
        return dask.array.Array(
            HighLevelGraph.from_collections(name, graph, arrays),
            name,
            signals + tuple(map(tuple, lengths)),
            meta=np.empty((0,) * self.Y.ndim, dtype),
        )

    def scores(self, function: TileFunction, cuts: Cuts) -> Array:
        numbers = 1 + len(cuts)
        lengths = [*([1] * len(own) for own in cuts[:-1]), [numbers] * len(cuts[-1])]
        found = self._mapped(function, cuts, lengths, np.float64)
        return found.compute().reshape(self.count, -1, numbers)

    def signals(
        self,
        function: TileFunction,
        cuts: Cuts,
        parts: list[list[slice]],
        dtype: Any,
        out: Array | None,
    ) -> Array:
        lengths = [[part.stop - part.start for part in own] for own in parts]
        return self._mapped(function, cuts, lengths, dtype)


def _chunked(array: Any, chunks: Any) -> Any:
    if isinstance(array, dask.array.Array):
        return array.rechunk(chunks)
    return dask.array.from_array(array, chunks, name=False)
