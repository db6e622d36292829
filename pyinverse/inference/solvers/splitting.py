"""The ADMM iteration: a data term, and terms that are each given by a proximal map."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...arrays import Array, to_device_of
from ...priors.terms import Term
from ...progress import Progress


class DataStep(Protocol):
    """The data term, which holds the observations, as the iteration sees it."""

    # How much each sample's move counts towards stopping. It broadcasts against the signals.
    coverage: Array

    def solve(self, right_side: Array, x: Array) -> Array:
        """The solution of ``(Aᵀ Se⁻¹ A + Σ penalty KᵀK) x = Aᵀ Se⁻¹ y + right_side``.

        It may be rough, and may start from the last `x`. It may overwrite `right_side`.
        """
        ...


@dataclass(frozen=True)
class SplitSolution:
    x: Array
    iterations: int
    change: float  # In the last iteration, relative to the signals' spread.


def alternate(
    step: DataStep, terms: list[Term], x: Array, *, tol: float, iterations: int, report: Progress
) -> SplitSolution:
    """Minimises the data term plus `terms`, from the (rows, *shape) signals `x`."""
    axes = tuple(range(1, x.ndim))
    penalties = [to_device_of(term.penalty, x, x.dtype) for term in terms]
    copies = [term.proximal(term.forward(x), term.penalty) for term in terms]
    duals = [np.zeros_like(copy) for copy in copies]
    # The floor lets constant signals converge.
    spread = x.var(axes, np.float64) + 1e-8 * (x.astype(np.float64) ** 2).mean(axes) + 1e-300
    for iteration in range(1, iterations + 1):
        right_side = np.zeros_like(x)
        for term, penalty, copy, dual in zip(terms, penalties, copies, duals, strict=True):
            right_side += penalty * term.adjoint(copy - dual)
        previous = x
        x = step.solve(right_side, x)
        moved = (step.coverage * (x - previous) ** 2).mean(axes, np.float64)
        for k, term in enumerate(terms):
            image = term.forward(x)
            duals[k] += term.overrelaxation * image + (1 - term.overrelaxation) * copies[k]
            copies[k] = term.proximal(duals[k], term.penalty)
            duals[k] -= copies[k]
            if term.acts_on_signal:
                moved += ((image - copies[k]) ** 2).mean(axes, np.float64)
        change = float(np.sqrt(np.mean(moved / spread)))
        report.step(change=change)
        if not change > tol and iteration > 1:
            break
    return SplitSolution(x=_finished(x, terms, copies), iterations=iteration, change=change)


def _finished(x: Array, terms: list[Term], copies: list[Array]) -> Array:
    """With the exact zeros and limits that the iteration only approaches."""
    for term, copy in zip(terms, copies, strict=True):
        if term.is_separable and term.acts_on_signal:
            x = copy
    for term in terms:
        if term.is_constraint:
            x = term.proximal(x, term.penalty)
    return x
