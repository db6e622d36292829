"""The ADMM iteration: a data term, and terms that are each given by a proximal map."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...arrays import Array, on_host, to_device_of
from ...backends.arithmetic import row_dots, row_means, squared_distances
from ...backends.deferred import deferred_checks
from ...priors.terms import Term
from ...progress import Progress
from .. import tuning


class DataStep(Protocol):
    """The data term, which holds the observations, as the iteration sees it."""

    # How much each sample's move counts towards stopping. It broadcasts against the signals.
    coverage: Array

    def solve(self, right_side: Array, x: Array) -> Array:
        """The solution of ``(Aᵀ Se⁻¹ A + Σ penalty KᵀK) x = Aᵀ Se⁻¹ y + right_side``.

        It may be rough, and may start from the last `x`. It may overwrite `right_side`, but the
        solution is a new array.
        """
        ...


@dataclass(frozen=True)
class SplitSolution:
    x: Array
    iterations: int
    change: float  # In the last iteration, relative to the signals' spread.


@deferred_checks()
def alternate(
    step: DataStep, terms: list[Term], x: Array, *, tol: float, iterations: int, report: Progress
) -> SplitSolution:
    """Minimises the data term plus `terms`, from the (rows, *shape) signals `x`."""
    penalties = [to_device_of(term.penalty, x, x.dtype) for term in terms]
    copies = [term.proximal(term.forward(x), term.penalty) for term in terms]
    # Each is the sum of a copy and its dual, and the copy is its proximal map.
    points = [copy.copy() for copy in copies]
    # The floor lets constant signals converge.
    spread = squared_distances(x, row_means(x), 1) + 1e-8 * row_dots(x, x) + 1e-300
    right_side = np.empty_like(x)
    is_watched = report.has_callback and on_host(x)
    for iteration in range(1, iterations + 1):
        total: Array | float = 0.0
        for term, penalty, copy, point in zip(terms, penalties, copies, points, strict=True):
            total = term.transform.add_adjoint(total, penalty, copy, point, out=right_side)
        previous = _answer(x, terms, copies)
        x = step.solve(right_side, x)
        for k, term in enumerate(terms):
            term.transform.add_forward(points[k], term.overrelaxation, x, copies[k])
            copies[k] = term.proximal(points[k], term.penalty)
        may_stop = iteration % tuning.CHECK_INTERVAL == 0
        if not (may_stop or is_watched or iteration == iterations):
            report.step()
            continue
        moved = squared_distances(_answer(x, terms, copies), previous, step.coverage)
        for term, copy in zip(terms, copies, strict=True):
            if term.acts_on_signal:
                moved += term.gap_weight * squared_distances(x, copy, step.coverage)
        change = math.sqrt(float((moved / spread).sum()) / len(x))
        report.step(change=change)
        if may_stop and not change > tol:
            break
    x = _within_limits(_answer(x, terms, copies), terms)
    return SplitSolution(x=x, iterations=iteration, change=change)


def _answer(x: Array, terms: list[Term], copies: list[Array]) -> Array:
    """With the exact zeros that the iteration only approaches."""
    for term, copy in zip(terms, copies, strict=True):
        if term.is_separable and term.acts_on_signal:
            x = copy
    return x


def _within_limits(x: Array, terms: list[Term]) -> Array:
    for term in terms:
        if term.is_constraint:
            x = term.proximal(x, term.penalty)
    return x
