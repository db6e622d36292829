"""Formulas, by NumPy on blocks that stay in the cache, and Levinson's recursion."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import Array, Shape
from ...arrays.checks import leading_blocks
from ..contract import Operand, Program, Shifted
from ..portable import run_program
from ..threads import parallel_for
from .runtime import kernel

_BLOCK_ELEMENTS = 1 << 16


def elementwise(
    program: Program, operands: Sequence[Operand], outputs: Sequence[Array], totals: Array | None
) -> None:
    first: Array = operands[0]
    whole = [_broadcast(operand, first.shape) for operand in operands]
    blocks = list(leading_blocks(first.shape, _BLOCK_ELEMENTS))
    rows = np.arange(len(first)) if first.ndim > 1 else np.zeros(len(first), np.int8)

    def evaluate(index: tuple[Any, ...]) -> tuple[Array, list[Array]]:
        own = [v if isinstance(v, float) else v[index].astype(first.dtype) for v in whole]
        registers = run_program(program, own)
        for out, register in zip(outputs, program.outputs, strict=True):
            out[index] = registers[register]
        own_rows = np.unique(rows[index[0]])
        shape = first[index].shape
        summed = [np.broadcast_to(registers[register], shape) for register in program.totals]
        return own_rows, [v.reshape(len(own_rows), -1).sum(axis=1, dtype=float) for v in summed]

    nanoseconds = _BLOCK_ELEMENTS * len(program.code) / 5 + 1
    parts = parallel_for(
        len(blocks), nanoseconds, lambda begin, end: (begin, list(map(evaluate, blocks[begin:end])))
    )
    if totals is not None:
        totals[...] = 0
        for _, sums in sorted(parts, key=lambda part: part[0]):
            for own_rows, values in sums:
                totals[:, own_rows] += values


def _broadcast(operand: Operand, shape: Shape) -> Array | float:
    if isinstance(operand, Shifted):
        return np.roll(operand.array, -operand.shift, operand.axis)
    return float(operand) if isinstance(operand, int | float) else np.broadcast_to(operand, shape)


@kernel
def _levinson(columns: Array, sides: Array, begin: int, end: int) -> None:
    """Systems are innermost, so that the loops vectorise."""
    rows, width = sides.shape[:2]
    count = end - begin
    column = columns[:, begin:end].copy()
    x = sides[:, :, begin:end].astype(np.complex128)
    taps = np.zeros((width, count), np.complex128)
    taps[0] = 1
    variance = column[0].real.copy()
    step = np.empty(count, np.complex128)
    for order in range(width):
        if order:
            _scaled_misfit(column, taps, order, variance, step)
            for i in range(order // 2 + 1):
                for s in range(count):
                    low, high = taps[i, s], taps[order - i, s]
                    taps[i, s] = low + step[s] * np.conj(high)
                    taps[order - i, s] = high + step[s] * np.conj(low)
            variance *= 1 - (step.real**2 + step.imag**2)
        for row in range(rows):
            _scaled_misfit(column, x[row], order, variance, step)
            x[row, order] = 0
            for i in range(order + 1):
                for s in range(count):
                    x[row, i, s] += step[s] * np.conj(taps[order - i, s])
    for row, i, s in np.ndindex(rows, width, count):
        sides[row, i, begin + s] = x[row, i, s]


@kernel
def _scaled_misfit(column: Array, values: Array, order: int, variance: Array, out: Array) -> None:
    """``values[order]``, less the matrix's row of that order times the values before it."""
    for s in range(len(out)):
        out[s] = values[order, s]
    for i in range(order):
        for s in range(len(out)):
            out[s] -= column[order - i, s] * values[i, s]
    for s in range(len(out)):
        out[s] *= 1 / variance[s]


def levinson(columns: Array, sides: Array) -> None:
    rows, width, systems = sides.shape
    nanoseconds = 2.0 * width * width * (1 + rows)
    parallel_for(systems, nanoseconds, lambda begin, end: _levinson(columns, sides, begin, end), 16)
