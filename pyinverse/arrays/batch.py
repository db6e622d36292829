"""A batch of signals that algorithms visit block by block, wherever it is stored."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .checks import leading_blocks, require_finite, split_batch
from .chunks import output_array, rows_per_chunk
from .convert import (
    Array,
    Shape,
    as_array,
    contiguous,
    returned_like,
    working_dtype,
)
from .mapped import release

# f(rows, first): contiguous (rows, *shape) signals, and the number of the first in the batch.
type BlockFunction = Callable[[Array, int], Any]


class Batch:
    """In this process. Its signals are checked to be finite."""

    def __init__(self, value: Any, name: str, shape: Shape) -> None:
        self.original, self.name, self.shape = value, name, shape
        self.array = self._checked(value)
        self.batch_shape = split_batch(self.array, shape, name)
        self.count, self.dtype = math.prod(self.batch_shape), working_dtype(self.array)

    def _checked(self, value: Any) -> Array:
        array = as_array(value, self.name)
        split_batch(array, self.shape, self.name)
        self._require_finite(array)
        return array

    def _require_finite(self, array: Array) -> None:
        require_finite(array, self.name)

    def _places(self) -> Iterator[tuple[tuple[Any, ...], int]]:
        """Each block's index, and the number of its first signal."""
        size = math.prod(self.shape)
        limit = rows_per_chunk(self.array, size)
        first = 0
        for index in leading_blocks(self.batch_shape, limit) if self.count else ():
            yield index, first
            first += self.array[index].size // size

    def _visit(self, function: Callable[[tuple[Any, ...], Array, int], Any]) -> Iterator[Any]:
        """``function(index, rows, first)`` for each block."""
        for index, first in self._places():
            rows = contiguous(self.array[index], self.dtype).reshape(-1, *self.shape)
            yield function(index, rows, first)

    def _store(self, target: Array, values: Array) -> None:
        target[...] = values

    def rows(self) -> Array:
        """All signals at once."""
        return contiguous(self.array, self.dtype).reshape(-1, *self.shape)

    def head(self, count: int) -> Array:
        """Up to `count` of the first signals."""
        index = next(leading_blocks(self.batch_shape, count))
        return contiguous(as_array(self.array[index], self.name), self.dtype).reshape(
            -1, *self.shape
        )

    def total(self, function: BlockFunction) -> Any:
        """The sum of `function` over the blocks."""
        parts = self._visit(lambda _, rows, first: function(rows, first))
        return functools.reduce(operator.add, parts)

    def signals(self, function: BlockFunction, shape: Shape, out: Any = None) -> Array:
        """The signals of `shape` that `function` makes of each block, as the caller's kind."""
        whole = self.batch_shape + shape
        source = {self.name: self.array}
        result = None if out is None else output_array(out, whole, self.dtype, **source)
        overlap = result is not None and np.may_share_memory(result, self.array)
        made: list[Array] = [] if result is None else [np.empty_like(result) if overlap else result]

        def target() -> Array:
            """A new one is made after the first block, whose temporaries it can then reuse."""
            if not made:
                made.append(output_array(None, whole, self.dtype, **source))
            return made[0]

        def fill(index: tuple[Any, ...], rows: Array, first: int) -> None:
            values = function(rows, first)
            block = target()[index]
            self._store(block, values.reshape(block.shape))
            release(block)

        list(self._visit(fill))
        if result is not None and overlap:
            result[...] = target()
        return returned_like(target(), self.original) if out is None else out

    def advance(self, function: Callable[[Array, int, Any], Any], states: Any = None) -> Any:
        """``function(rows, first, state)`` for each block. The new states stay beside the data."""

        def step(_: tuple[Any, ...], rows: Array, first: int) -> tuple[int, Any]:
            return first, function(rows, first, None if states is None else states[first])

        return dict(self._visit(step))

    def total_of(self, states: Any, select: Callable[[Any], Any]) -> Any:
        return functools.reduce(operator.add, map(select, states.values()))

    def signals_of(
        self, states: Any, select: Callable[[Any], Array], shape: Shape, out: Any = None
    ) -> Array:
        return self.signals(lambda rows, first: select(states[first]), shape, out)
