"""Takes a caller's signals to a function of rows, in this process or on Dask's workers."""

import math
from functools import partial
from typing import Any, NoReturn

import numpy as np

from .batch import Batch
from .buffers import new_array
from .checks import leading_blocks, require_finite, split_batch
from .chunks import RowFunction, bank_members, broadcast_bank, output_array, rows_per_chunk
from .convert import (
    FLOAT32,
    FLOAT64,
    Array,
    Shape,
    as_array,
    complex_dtype,
    contiguous,
    holds_complex,
    is_contiguous,
    on_host,
    returned_like,
    working_dtype,
)
from .kinds import is_distributed
from .mapped import is_large_file
from .parts import on_each_part
from .spooled import SpooledBatch

_KERNEL_TYPES = frozenset((FLOAT32, FLOAT64))
_MOST_ROWS = 1 << 20  # In one launch, or with one table of members.


def as_batch(value: Any, name: str, shape: Shape) -> Batch:
    if is_distributed(value):
        from .distributed import DaskBatch

        return DaskBatch(value, name, shape)
    return (SpooledBatch if is_large_file(value) else Batch)(value, name, shape)


def map_rows(
    function: RowFunction,
    value: Any,
    name: str,
    in_shape: Shape,
    out_shape: Shape,
    out: Any = None,
    bank: Shape = (),
    is_complex: bool = False,
) -> Array:
    """Apply `function` to each signal of `value`, with all that a public call promises.

    If it `is_complex`, it is given complex rows whatever `value` holds.
    """
    plain = type(value) is np.ndarray and value.dtype.kind == "f"
    # For one small signal, the general way would take longer than the work.
    is_lone = plain and value.shape == in_shape and out is None and not bank and not is_complex
    if is_lone and value.dtype in _KERNEL_TYPES and value.flags.carray:
        result = new_array(out_shape, value.dtype)
        if not function(value[None], result[None], None):
            _raise_for(value, name, value.dtype)
        return result
    if not plain and not bank and is_distributed(value):
        from .distributed import DaskBatch

        def by_block(rows: Array, first: int) -> Array:
            return map_rows(function, rows, name, in_shape, out_shape, is_complex=is_complex)

        if is_complex:
            value = value.astype(complex_dtype(working_dtype(value)))
        batched = DaskBatch(value, name, in_shape, allows_complex=is_complex)
        return batched.signals(by_block, out_shape, out)
    x = value if plain else as_array(value, name, is_complex)
    batch, dtype = split_batch(x, in_shape, name), working_dtype(x)
    dtype = complex_dtype(dtype) if is_complex else dtype
    is_one_call = plain or math.prod(batch) <= _MOST_ROWS or on_host(x)
    if out is None and not bank and is_one_call and is_contiguous(x, dtype):
        result = new_array(batch + out_shape, dtype, x)
        finite = function(x.reshape((-1, *in_shape)), result.reshape((-1, *out_shape)), None)
    else:
        batch = broadcast_bank(batch, bank, name)
        result = output_array(out, batch + out_shape, dtype, **{name: x})
        if out is not None and np.may_share_memory(x, result):
            x = x.copy()
        source = np.broadcast_to(x, batch + in_shape)
        finite = _fill(function, source, result, batch, bank_members(bank, batch, x))
    if not finite:
        _raise_for(x, name, dtype)
    if out is not None:
        return out
    return result if plain else returned_like(result, value)


def _raise_for(x: Array, name: str, dtype: np.dtype[Any]) -> NoReturn:
    """For a result that is not finite."""
    require_finite(x, name)
    raise OverflowError(f"The result overflows {dtype}. Scale {name} down, or use float64.")


def map_linear(
    function: RowFunction,
    value: Any,
    name: str,
    in_shape: Shape,
    out_shape: Shape,
    out: Any = None,
    bank: Shape = (),
    is_complex: bool = False,
) -> Array:
    """`map_rows` for a linear `function`. A real one takes complex signals part by part."""
    is_real = type(value) is np.ndarray and value.dtype.kind == "f"
    if not is_complex and not is_real and holds_complex(value):
        function = partial(on_each_part, function)
        is_complex = True
    return map_rows(function, value, name, in_shape, out_shape, out, bank, is_complex)


def _fill(function: RowFunction, x: Array, out: Array, batch: Shape, members: Array | None) -> bool:
    in_shape, out_shape = x.shape[len(batch) :], out.shape[len(batch) :]
    rows = rows_per_chunk(x, math.prod(in_shape) + math.prod(out_shape))
    if is_contiguous(x, out.dtype) and is_contiguous(out, out.dtype):
        rows = max(rows, _MOST_ROWS)
    for index in leading_blocks(batch, rows) if out.size else ():
        target = out[index]
        direct = is_contiguous(target, out.dtype)
        buffer = target if direct else np.empty(target.shape, out.dtype, like=out)
        if not function(
            contiguous(x[index], out.dtype).reshape(-1, *in_shape),
            buffer.reshape(-1, *out_shape),
            None if members is None else members[index].flatten(),
        ):
            return False
        if not direct:
            target[...] = buffer
    return True
