"""Runs a NumPy formula on each element of some arrays, in one threaded pass with no temporaries."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..arrays import Array, new_array
from .contract import FORMULA_AXES, OPERATIONS, Operand, Program, Shifted
from .loading import backend_for


@dataclass(frozen=True)
class Total:
    """A formula returns this for the sum of `value` over each row."""

    value: Any


class Largest(Total):
    """The same for each row's largest `value`, if all are finite. These come after the sums."""


class Formula:
    """`function` may use arithmetic, ``<``, ``>``, `np.clip` and the `OPERATIONS`.

    A call's first argument is (rows, ...), and gives the results their shape and their type. The
    others are numbers, `Shifted` arrays, or arrays that broadcast against it. It returns what the
    function does, with a (rows) float64 array for each `Total`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._traces: dict[int, _Trace] = {}
        functools.update_wrapper(self, function)

    def __call__(
        self, first: Array, *others: Operand, out: Array | tuple[Array, ...] = None
    ) -> Any:
        """`out` has an array for each result that is no `Total`. These may be arguments
        too, unless those are shifted."""
        trace = self._traces.get(len(others))
        if trace is None:
            trace = self._traces[len(others)] = _traced(self._function, 1 + len(others))
        program = trace.program
        outputs = out if isinstance(out, tuple) else (out,)
        if out is None:
            outputs = tuple([new_array(first.shape, first.dtype, first) for _ in program.outputs])
        totals = None
        if program.totals:
            rows = len(first) if first.ndim > 1 else 1
            totals = np.empty((len(program.totals), rows), like=first)
        operands = first, *others, *trace.numbers
        if not first.size:
            _fill_empty(totals, program.sums)
        elif first.ndim <= FORMULA_AXES:
            backend_for(first).elementwise(program, operands, outputs, totals)
        else:
            _evaluate_in_planes(program, operands, outputs, totals)
        results = outputs if totals is None else (*outputs, *totals)
        return results if trace.returns_tuple else results[0]

    def __reduce__(self) -> str:
        return self._function.__qualname__


def _fill_empty(totals: Array | None, sums: int) -> None:
    if totals is not None:
        totals[:sums] = 0
        totals[sums:] = -np.inf


def _evaluate_in_planes(
    program: Program,
    operands: tuple[Operand, ...],
    outputs: tuple[Array, ...],
    totals: Array | None,
) -> None:
    """For one axis more than a kernel takes, as the parts of complex volumes have."""
    first: Array = operands[0]

    def plane(operand: Operand, index: int) -> Operand:
        if isinstance(operand, Shifted):
            if operand.axis == 1:
                return operand.array[:, (index + operand.shift) % first.shape[1]]
            return Shifted(operand.array[:, index], max(operand.axis - 1, 0), operand.shift)
        return np.broadcast_to(operand, first.shape)[:, index] if np.ndim(operand) else operand

    own = None if totals is None else np.empty((first.shape[1], *totals.shape), like=first)
    for index in range(first.shape[1]):
        backend_for(first).elementwise(
            program,
            tuple(plane(operand, index) for operand in operands),
            tuple(out[:, index] for out in outputs),
            None if own is None else own[index],
        )
    if totals is not None and own is not None:
        totals[: program.sums] = own[:, : program.sums].sum(axis=0)
        totals[program.sums :] = own[:, program.sums :].max(axis=0)


class _Value(NDArrayOperatorsMixin):
    """Stands for an array while a formula is traced. With no operation, it is an operand."""

    def __init__(self, operation: str | None = None, sources: Sequence[Any] = ()) -> None:
        self.operation = operation
        self.sources = sources

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *sources: Any, out: object = None
    ) -> Self:
        """An augmented assignment gives `out`, and rebinds its name to the result."""
        name = ufunc.__name__
        if name == "greater":
            name, sources = "less", sources[::-1]
        elif name == "negative":
            name, sources = "subtract", (0, *sources)
        elif name == "power" and sources[1] == 2:
            name, sources = "multiply", (sources[0],) * 2
        return self._applied(name, sources)

    def __array_function__(
        self, function: Callable[..., Any], types: object, sources: Sequence[Any], options: object
    ) -> Any:
        if function is np.clip:
            return np.minimum(np.maximum(sources[0], sources[1]), sources[2])
        return self._applied(function.__name__, sources)

    def _applied(self, name: str, sources: Sequence[Any]) -> Self:
        if name not in OPERATIONS:
            raise TypeError(f"A formula cannot use {name}.")
        return type(self)(name, sources)

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch on its arguments. Use np.where.")


@dataclass(frozen=True)
class _Trace:
    program: Program
    numbers: tuple[float, ...]  # Those in the formula, which are operands after its arguments.
    returns_tuple: bool


def _traced(function: Callable[..., Any], count: int) -> _Trace:
    arguments = [_Value() for _ in range(count)]
    returned = function(*arguments)
    results = returned if isinstance(returned, tuple) else (returned,)
    outputs = [result for result in results if not isinstance(result, Total)]
    totals = [result.value for result in results[len(outputs) :]]
    steps = _in_order(outputs + totals)
    sources = [source for step in steps for source in step.sources]
    numbers = tuple(dict.fromkeys(float(s) for s in sources if not isinstance(s, _Value)))
    registers = {id(argument): number for number, argument in enumerate(arguments)}

    def register_of(source: Any) -> int:
        is_value = isinstance(source, _Value)
        return registers[id(source)] if is_value else count + numbers.index(float(source))

    # A register is free again after its last use, so that all stay in the first-level cache.
    last_uses = {id(source): step for step in steps for source in step.sources}
    kept = {id(value) for value in arguments + outputs + totals}
    free: list[int] = []
    used = count + len(numbers)
    code = bytearray()
    for step in steps:
        read = [register_of(source) for source in step.sources]
        for key in dict.fromkeys(map(id, step.sources)):
            if key in registers and key not in kept and last_uses[key] is step:
                free.append(registers[key])
        if not free:
            free.append(used)
            used += 1
        registers[id(step)] = target = free.pop()
        code.extend([OPERATIONS.index(step.operation), target, *(read * 3)[:3]])
    program = Program(
        code=bytes(code),
        registers=used,
        outputs=tuple(map(register_of, outputs)),
        totals=tuple(map(register_of, totals)),
        sums=sum(type(result) is Total for result in results),
    )
    return _Trace(program, numbers, isinstance(returned, tuple))


def _in_order(results: list[_Value]) -> list[_Value]:
    """Each operation that they need, after its sources."""
    steps: dict[int, _Value] = {}

    def visit(value: object) -> None:
        if isinstance(value, _Value) and value.operation and id(value) not in steps:
            for source in value.sources:
                visit(source)
            steps[id(value)] = value

    for result in results:
        visit(result)
    return list(steps.values())
