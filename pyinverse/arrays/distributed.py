"""A batch that is a Dask array. Functions go to the data, and only their sums come back."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array
import numpy as np

from .batch import Batch, BlockFunction
from .checks import all_finite, not_finite_error, split_batch
from .convert import Array, Shape, as_array, contiguous


def flattened(array: Any, name: str, shape: Shape) -> Any:
    """As (rows, *shape), with whole signals in each chunk."""
    if np.isnan(array.shape).any():
        raise ValueError(f"{name} has chunks of unknown size. Call its compute_chunk_sizes first.")
    split_batch(array, shape, name)
    whole = array.rechunk(dict.fromkeys(range(array.ndim - len(shape), array.ndim), -1))
    return whole.reshape(-1, *shape).rechunk(dict.fromkeys(range(1, len(shape) + 1), -1))


def _checked(name: str, whole: Shape, dtype: Any, block: Array, first: int) -> Array:
    block = as_array(block, f"{name}'s block from signal {first}", dtype.kind == "c")
    if not all_finite(block):
        flat = int(np.argmin(np.isfinite(block)))
        raise not_finite_error(name, whole, first * block[0].size + flat, block.flat[flat].item())
    return contiguous(block, dtype)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _call_on_rows(function: Callable[..., Any], rows: Array, *arguments: Any) -> Any:
    """Rows that came from another worker may be unaligned."""
    return function(contiguous(rows), *arguments)


def _shaped(values: Array, shape: Shape, dtype: Any) -> Array:
    return values.reshape(shape).astype(dtype, copy=False)


def _summed(parts: list[Any]) -> Any:
    while len(parts) > 1:
        pairs = [
            dask.delayed(operator.add)(a, b) for a, b in zip(parts[::2], parts[1::2], strict=False)
        ]
        parts = pairs + parts[2 * len(pairs) :]
    return parts[0].compute()


class DaskBatch(Batch):
    def __init__(
        self,
        value: Any,
        name: str,
        shape: Shape,
        row_chunks: Any = None,
        allows_complex: bool = False,
    ) -> None:
        as_array(np.empty(0, value.dtype), name, allows_complex)
        super().__init__(value, name, shape)
        rows = flattened(value, name, shape)
        self._rows = rows if row_chunks is None else rows.rechunk({0: row_chunks})
        self.row_chunks = self._rows.chunks[0]
        firsts = np.cumsum((0, *self.row_chunks)).tolist()
        check = dask.delayed(partial(_checked, name, value.shape, self.dtype))
        pieces = zip(self._rows.to_delayed().ravel(), firsts, self.row_chunks, strict=False)
        self._pieces = [(check(block, first), first, size) for block, first, size in pieces if size]

    def _checked(self, value: Any) -> Array:
        return value

    def rows(self) -> Array:
        raise TypeError(f"This method does not run on Dask arrays. Pass {self.name}.compute().")

    def head(self, count: int) -> Array:
        return _checked(self.name, self.array.shape, self.dtype, self._rows[:count].compute(), 0)

    def _mapped(self, function: Callable[..., Any], *others: list[Any]) -> list[Any]:
        shipped = dask.delayed([function], traverse=False)[0]
        tasks = zip(self._pieces, *others, strict=True)
        return [
            dask.delayed(_call_on_rows)(shipped, block, first, *rest)
            for (block, first, _), *rest in tasks
        ]

    def total(self, function: BlockFunction) -> Any:
        return _summed(self._mapped(function))

    def total_with(self, other: "DaskBatch", function: Callable[[Array, int, Array], Any]) -> Any:
        """``function(rows, first, other's rows)``, summed. Both must be chunked alike."""
        return _summed(self._mapped(function, [block for block, _, _ in other._pieces]))

    def _joined(self, parts: list[Any], shape: Shape, out: Any) -> Array:
        blocks = [
            dask.array.from_delayed(
                dask.delayed(_shaped)(part, (size, *shape), self.dtype), (size, *shape), self.dtype
            )
            for part, (_, _, size) in zip(parts, self._pieces, strict=True)
        ]
        result = dask.array.concatenate(blocks or [dask.array.empty((0, *shape), dtype=self.dtype)])
        if out is not None:
            raise TypeError("A Dask result takes no out=. Write it with dask.array.store.")
        return result.reshape(self.batch_shape + shape)

    def signals(self, function: BlockFunction, shape: Shape, out: Any = None) -> Array:
        return self._joined(self._mapped(function), shape, out)

    def advance(self, function: Callable[[Array, int, Any], Any], states: Any = None) -> Any:
        return list(dask.persist(*self._mapped(function, states or [None] * len(self._pieces))))

    def total_of(self, states: Any, select: Callable[[Any], Any]) -> Any:
        return _summed([dask.delayed(_call)(select, state) for state in states])

    def signals_of(
        self, states: Any, select: Callable[[Any], Array], shape: Shape, out: Any = None
    ) -> Array:
        return self._joined([dask.delayed(_call)(select, state) for state in states], shape, out)
