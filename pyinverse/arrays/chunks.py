"""Walks over a batch in pieces, so that temporaries do not grow with it."""

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .checks import leading_blocks
from .convert import (
    Array,
    Shape,
    as_array,
    contiguous,
    on_host,
    require_same_device,
)
from .kinds import is_instance, is_tensor
from .mapped import empty_beside, release

CHUNK_BYTES = 8 << 20
_DEVICE_CHUNK_BYTES = 256 << 20

# f(x, out, members) fills contiguous (rows, ...) arrays, and says whether all was finite.
# members[r] is the flat index, in a bank of maps, of the one that row r takes; None without a bank.
type RowFunction = Callable[[Array, Array, Array | None], bool]


def rows_per_chunk(like: Array, row_elements: int) -> int:
    budget = CHUNK_BYTES if on_host(like) else _DEVICE_CHUNK_BYTES
    return max(1, budget // (8 * max(1, row_elements)))


def row_slices(rows: Array, row_elements: int) -> Iterator[slice]:
    """Slices of `rows`, for work that needs `row_elements` temporaries a row."""
    step = rows_per_chunk(rows, row_elements)
    return (slice(start, start + step) for start in range(0, len(rows), step))


def row_chunks(
    batch: Shape, *arrays: Array, dtype: Any = None, min_rows: int = 1
) -> Iterator[tuple[Array, ...]]:
    """Matching contiguous (rows, ...) pieces of arrays whose leading axes are `batch`."""
    shapes = [array.shape[len(batch) :] for array in arrays]
    rows = max(min_rows, rows_per_chunk(arrays[0], sum(map(math.prod, shapes))))
    for index in leading_blocks(batch, rows) if math.prod(batch) else ():
        yield tuple(
            contiguous(array[index], dtype).reshape(-1, *shape)
            for array, shape in zip(arrays, shapes, strict=True)
        )


def fill_in_blocks(
    out: Array, values: Array, change: Callable[[Array], Array] | None = None
) -> Array:
    """Copies `values`, or a `change` of each element, into `out`. Either may be a large file."""
    # A view that skips most of a file still reads the pages that it spans.
    spanned = max(abs(step) * n for step, n in zip(values.strides, values.shape, strict=True))
    limit = CHUNK_BYTES * values.size // max(spanned, 8 * values.size, 1)
    order = np.argsort([-abs(step) for step in values.strides], kind="stable").tolist()
    source = values.transpose(order)
    target = out.transpose(order)
    for index in leading_blocks(source.shape, max(1, limit)):
        target[index] = source[index] if change is None else change(source[index])
        release(out, values)
    return out


def broadcast_bank(batch: Shape, bank: Shape, name: str) -> Shape:
    try:
        return np.broadcast_shapes(batch, bank)
    except ValueError:
        raise ValueError(
            f"The batch axes of {name}, {batch}, do not broadcast against {bank}."
        ) from None


def bank_members(bank: Shape, batch: Shape, like: Array) -> Array | None:
    """For each place in `batch`, the flat index of the member of `bank` that broadcasts to it."""
    if not bank:
        return None
    members = np.arange(math.prod(bank), dtype=np.int64, like=like)
    return np.broadcast_to(members.reshape(bank), batch)


def output_array(out: Any, shape: Shape, dtype: np.dtype[Any], **source: Array) -> Array:
    """A new array beside `source`, or a checked view of the caller's `out`."""
    if out is None:
        return empty_beside(next(iter(source.values())), shape, dtype)
    if not (isinstance(out, np.ndarray) or is_tensor(out) or is_instance(out, "cupy", "ndarray")):
        raise TypeError(f"out must be a NumPy, CuPy or torch array, not {type(out).__name__}.")
    result = as_array(out, "out")
    require_same_device(out=result, **source)
    # Types that NumPy lacks were converted, and the result would go to the copy.
    is_view = str(out.dtype).removeprefix("torch.") == str(dtype)
    if result.shape != shape or not is_view:
        raise ValueError(
            f"out must be {dtype} of shape {shape}, not {out.dtype} of shape {result.shape}."
        )
    if on_host(result) and not result.flags.writeable:
        raise ValueError("out is read-only.")
    if is_tensor(out):  # So that a backward pass that needs the old values raises.
        sys.modules["torch"].autograd.graph.increment_version(out)
    return result
