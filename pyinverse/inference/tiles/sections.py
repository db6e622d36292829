"""A large mapped batch whose weights or baselines would not fit in memory, a section at a time."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...arrays import mapped as mapped_arrays
from ...arrays.checks import leading_blocks
from ...arrays.mapped import empty_beside, is_large_file, release
from ..problem import group_labels
from ..request import Request
from ..result import Result
from .joining import joined, of_rows

# f(Y, factors of the weights, request)
Solve = Callable[[Array, dict[str, Array], Request], Result]


def needs_sections(Y: Array, factors: dict[str, Array], request: Request, ndim: int) -> bool:
    """For a `Y` with its `ndim` signal axes last."""
    is_batch = math.prod(Y.shape[:-ndim]) > 1
    return is_batch and is_large_file(Y) and (bool(factors) or request.baseline is not None)


def solve_in_sections(
    Y: Array, factors: dict[str, Array], request: Request, ndim: int, solve: Solve
) -> Result:
    """Signals share a fit only within a section."""
    batch_shape = Y.shape[:-ndim]
    total = math.prod(batch_shape)
    labels = None if request.groups is None else group_labels(request.groups, batch_shape)
    numbers = np.arange(total).reshape(batch_shape)
    limit = max(1, mapped_arrays.LARGE_ELEMENTS * total // Y.size)
    sections = list(leading_blocks(batch_shape, limit))

    def solved(index: tuple[slice, ...]) -> Result:
        rows = numbers[index].ravel()
        own = of_rows(request, int(rows[0]), len(rows), total)
        own = replace(own, groups=None if labels is None else labels[rows])
        pieces = {name: np.broadcast_to(factor, Y.shape)[index] for name, factor in factors.items()}
        result = solve(np.array(Y[index]), pieces, own)
        release(Y, *factors.values())
        return result

    def filled(names: list[str], parts: list[Result]) -> dict[str, Array]:
        wholes: dict[str, Array] = {}
        for index in sections:
            result = solved(index)
            for name in names:
                values = getattr(result, name)
                if name not in wholes:
                    wholes[name] = empty_beside(Y, batch_shape + values.shape[-ndim:], values.dtype)
                wholes[name][index] = values
                release(wholes[name])
            find_std = None if result.std_source is None else std
            parts.append(
                replace(result, x=None, baseline=None, posterior=None, std_source=find_std)
            )
        return wholes

    def std() -> Array:
        """Each section is solved again, since keeping what it needs would fill the memory."""
        return filled(["std"], [])["std"]

    parts: list[Result] = []
    wholes = filled(["x", "baseline"] if request.baseline else ["x"], parts)
    result = joined(parts, [numbers[index].size for index in sections], request)
    return replace(result, x=wholes["x"], baseline=wholes.get("baseline"))
