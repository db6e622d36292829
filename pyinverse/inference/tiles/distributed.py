"""Long records that are a Dask array. Each tile is a task."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array
import numpy as np
from dask.array.overlap import overlap

from ...arrays import Array, Shape
from .records import Cuts, Records, TileFunction, tile_of


def _task(
    function: TileFunction,
    cuts: Cuts,
    batch_shape: Shape,
    names: Sequence[str],
    *blocks: Array,
    block_id: Shape,
) -> Array:
    lead = len(batch_shape)
    row = int(np.ravel_multi_index(block_id[:lead], batch_shape)) if lead else 0
    spans = [own[number] for own, number in zip(cuts, block_id[lead:], strict=True)]
    values = np.array(function(row, spans, *tile_of(names, *(b[(0,) * lead] for b in blocks))))
    return values.reshape((1,) * (len(block_id) - values.ndim) + values.shape)


class DaskRecords(Records):
    def _mapped(self, function: TileFunction, cuts: Cuts, lengths: Any, dtype: Any) -> Any:
        lead = len(self.batch_shape)
        signals = tuple((1,) * count for count in self.batch_shape)
        cores = tuple(tuple(span.stop - span.start for span in own) for own in cuts)
        depth = {lead + axis: own[0].last - own[0].stop for axis, own in enumerate(cuts)}
        blocks = [
            overlap(_chunked(array, signals + cores), depth, "none", allow_rechunk=False)
            for array in self.arrays
        ]
        return dask.array.map_blocks(
            partial(_task, function, cuts, self.batch_shape, self.names),
            *blocks,
            chunks=signals + tuple(map(tuple, lengths)),
            meta=np.empty((0,) * self.Y.ndim, dtype),
            token="deconvolve",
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
