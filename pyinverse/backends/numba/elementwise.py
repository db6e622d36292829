"""Formulas, by NumPy on blocks that stay in the cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import Array, Shape
from ...arrays.checks import leading_blocks
from ..contract import OPERATIONS, Operand, Program, Shifted
from ..threads import parallel_for

_BLOCK_ELEMENTS = 1 << 16


def evaluate(
    program: Program, operands: Sequence[Operand], outputs: Sequence[Array], totals: Array | None
) -> None:
    first: Array = operands[0]
    whole = [_broadcast(operand, first) for operand in operands]
    blocks = list(leading_blocks(first.shape, _BLOCK_ELEMENTS))

    def on_block(index: tuple[Any, ...]) -> Array:
        own = [values[index] if values.ndim else values for values in whole]
        registers = _registers(program, [v.astype(first.dtype, copy=False) for v in own])
        shape = own[0].shape
        reduced = _reduced(program, registers, shape, len(shape) == first.ndim > 1)
        # An operand may be the memory of an output.
        results = [registers[r].copy() if r < len(own) else registers[r] for r in program.outputs]
        for out, values in zip(outputs, results, strict=True):
            out[index] = values
        return reduced

    nanoseconds = _BLOCK_ELEMENTS * len(program.code) / 5 + 1
    parts = parallel_for(
        len(blocks), nanoseconds, lambda begin, end: (begin, list(map(on_block, blocks[begin:end])))
    )
    if totals is not None:
        parts.sort(key=lambda part: part[0])
        # Either a block holds whole rows, or each row is cut into as many blocks.
        pieces = np.concatenate([own for _, part in parts for own in part], axis=1)
        pieces = pieces.reshape(*totals.shape, -1)
        totals[: program.sums] = pieces[: program.sums].sum(axis=2)
        totals[program.sums :] = pieces[program.sums :].max(axis=2)


def _broadcast(operand: Operand, first: Array) -> Array:
    """One number stays so, since NumPy's loops are the fastest with that."""
    if isinstance(operand, Shifted):
        return np.roll(operand.array, -operand.shift, operand.axis)
    values = np.asarray(operand)
    if values.shape == first.shape:
        return values
    if values.size < first.size:
        with np.errstate(over="ignore"):
            values = values.astype(first.dtype, copy=False)
    return values.reshape(()) if values.size == 1 else np.broadcast_to(values, first.shape)


def _registers(program: Program, operands: list[Array]) -> list[Array]:
    """After the program, for operands of one type."""
    registers = operands + operands[:1] * (program.registers - len(operands))
    with np.errstate(all="ignore"):
        for at in range(0, len(program.code), 5):
            operation, target, *sources = program.code[at : at + 5]
            function = getattr(np, OPERATIONS[operation])
            result = function(*[registers[r] for r in sources[: getattr(function, "nin", 3)]])
            registers[target] = result.astype(operands[0].dtype, copy=False)
    return registers


def _reduced(program: Program, registers: list[Array], shape: Shape, has_rows: bool) -> Array:
    """(totals, rows), for a block of this `shape`."""
    reduced = np.empty((len(program.totals), shape[0] if has_rows else 1))
    axes = tuple(range(has_rows, len(shape)))
    for number, register in enumerate(program.totals):
        values = registers[register]
        values = values if values.shape == shape else np.broadcast_to(values, shape)
        is_sum = number < program.sums
        with np.errstate(all="ignore"):
            reduced[number] = values.sum(axes, float) if is_sum else values.max(axes)
    return reduced
