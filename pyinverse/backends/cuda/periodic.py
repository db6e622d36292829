"""Formulas, and Levinson's recursion."""

import _pyinverse_cuda
import cupy
import numpy as np

from ...arrays import Array, on_host, to_device_of
from ..contract import Operand, Program
from .launch import kernels_for, launch


def elementwise(
    program: Program,
    operands: tuple[Operand, ...],
    outputs: tuple[Array, ...],
    totals: Array | None,
) -> None:
    """Operands on the host are uploaded, unless they are one number."""
    first: Array = operands[0]
    beside = tuple([_beside(operand, first) for operand in operands])
    partial = None
    if totals is not None:
        runs = _pyinverse_cuda.elementwise_runs(program, beside, outputs)
        partial = cupy.empty((*totals.shape, runs))
    kernels_for(first).elementwise(launch(), program, beside, outputs, totals, partial)


def _beside(operand: Operand, like: Array) -> Operand:
    if isinstance(operand, int | float):
        return float(operand)
    if not on_host(operand):
        return operand
    host = np.asarray(operand)
    return float(host.item()) if host.size == 1 else to_device_of(host, like)


def levinson(columns: Array, sides: Array) -> None:
    solved = sides.astype(np.complex128)
    kernels_for(columns.real).levinson(launch(), columns, np.empty_like(solved), solved)
    sides[...] = solved
