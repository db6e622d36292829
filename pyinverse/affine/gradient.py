"""The paper's four learned maps, by gradient steps on the moments.

Steps are SciPy's L-BFGS, in coordinates where the loss's curvature is near one: the raw
parameters have condition numbers up to 1e12. The best intercept is known for every W.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..linalg.errors import warn_unconverged
from ..linalg.semidefinite import EPS, significant_eigenpairs, symmetrized
from .statistics import Statistics
from .unweighted import UnweightedProblem

# From a point to the value and the gradient there.
Loss = Callable[[Array], tuple[float, Array]]

_MEMORY = 8  # How many past steps L-BFGS keeps.
_WINDOW = 10  # Over how many steps the gain is averaged before it is compared with the tolerance.
_RESCALE_EVERY = 40  # How many steps a regulariser's curvature estimate serves.


@dataclass(frozen=True)
class Trained:
    """A map, the loss after each step, and whether the loss had stopped falling."""

    W: Array
    losses: list[float]
    converged: bool

    def warn_if_unconverged(self) -> None:
        if not self.converged:
            warn_unconverged(
                f"Gradient training stopped short of its minimum after {len(self.losses)} steps. "
                "Raise max_iterations or tol, or use solver='exact'."
            )


@dataclass(frozen=True)
class _Descent:
    point: Array
    losses: list[float]  # At the start, and after each step.
    settled: bool  # The gain fell below the tolerance.
    stuck: bool  # The line search failed, although the gradient promised more than that gain.


def _has_settled(losses: list[float], rtol: float) -> bool:
    return losses[0] - losses[-1] <= rtol * (len(losses) - 1) * abs(losses[-1])


def _descend(loss: Loss, start: Array, rtol: float, steps: int, rounding: float) -> _Descent:
    """At most `steps` steps. `rounding` is the error to which the loss is known."""
    from scipy.optimize import minimize

    first_value, first_gradient = loss(start)
    losses = [first_value]
    # SciPy's first step has length one. In this unit it is Newton's, whatever the data's units.
    unit = float(np.linalg.norm(first_gradient)) / 2
    if unit**2 <= rounding:
        return _Descent(start, losses, settled=True, stuck=False)

    def scaled_loss(move: Array) -> tuple[float, Array]:
        value, gradient = loss(start + unit * move.reshape(start.shape))
        return value / unit**2, gradient.ravel() / unit

    def window_has_settled() -> bool:
        return len(losses) > _WINDOW and _has_settled(losses[-_WINDOW - 1 :], rtol)

    def record(intermediate_result: Any) -> None:
        losses.append(float(intermediate_result.fun) * unit**2)
        if window_has_settled():
            raise StopIteration

    options: Any = {"maxcor": _MEMORY, "maxiter": steps, "maxfun": np.inf, "ftol": 0, "gtol": 0}
    found = minimize(
        scaled_loss,
        np.zeros(start.size),
        jac=True,
        method="L-BFGS-B",
        callback=record,
        options=options,
    )
    point = start + unit * found.x.reshape(start.shape)
    if window_has_settled() or len(losses) > steps:
        return _Descent(point, losses, settled=window_has_settled(), stuck=False)
    promised_gain = float(np.linalg.norm(loss(point)[1])) ** 2 / 4
    at_minimum = promised_gain <= rtol * abs(losses[-1]) + rounding
    return _Descent(point, losses, settled=at_minimum, stuck=not at_minimum)


def _rounding_error(statistics: Statistics) -> float:
    """A risk is the signals' total variance, less what the map explains."""
    return 16 * EPS * float(np.trace(statistics.Sx))


def train_affine(statistics: Statistics, rtol: float, steps: int) -> Trained:
    """Over W itself."""
    variances, axes = significant_eigenpairs(statistics.Cy)
    whiten = axes / np.sqrt(variances)
    Cy, Cxy = whiten.T @ statistics.Cy @ whiten, statistics.Cxy @ whiten
    total = np.trace(statistics.Sx)

    def loss(W: Array) -> tuple[float, Array]:
        mismatch = W @ Cy - Cxy
        return float(total + np.vdot(mismatch - Cxy, W)), 2 * mismatch

    descent = _descend(loss, np.zeros_like(Cxy), rtol, steps, _rounding_error(statistics))
    return Trained(descent.point @ whiten.T, descent.losses, descent.settled)


def train_regularizer(problem: UnweightedProblem, family: str, rtol: float, steps: int) -> Trained:
    """Over M ("lavrentiev"), ``M = (L + Lᵀ) / 2`` ("quadratic") or ``M = RᵀR`` ("tikhonov")."""
    b, cross = problem.eigenvalues, problem.cross
    G = problem.scaled_basis.T @ problem.scaled_basis
    constant = problem.statistics.risk(problem.map_of(np.zeros_like(G)))
    # The start regularises each direction by itself, as a Wiener filter would.
    gain = np.diagonal(G)
    share = np.clip(np.diagonal(cross) * gain / b, 1e-6 * gain / gain.max(), 0.99)
    strengths = gain * (1 / share - 1)
    parameter = np.diag(np.sqrt(strengths) if family == "tikhonov" else strengths)

    def inverse_of(parameter: Array) -> Array:
        if family == "tikhonov":
            return np.linalg.inv(G + parameter.T @ parameter)
        return np.linalg.inv(G + (symmetrized(parameter) if family == "quadratic" else parameter))

    def natural_unit(parameter: Array) -> Array:
        squares = inverse_of(parameter) ** 2
        curvature = np.outer(squares.sum(axis=0), squares @ b)
        if family != "lavrentiev":
            curvature = symmetrized(curvature)
        if family == "tikhonov":
            curvature = 2 * parameter**2 @ curvature
        return curvature**-0.5

    def loss(unit: Array, point: Array) -> tuple[float, Array]:
        parameter = point * unit
        N = inverse_of(parameter)
        mismatch = N * b - cross
        slope = -2 * N.T @ mismatch @ N.T
        if family != "lavrentiev":
            slope = symmetrized(slope)
        if family == "tikhonov":
            slope = 2 * parameter @ slope
        return float(constant + np.vdot(mismatch - cross, N)), slope * unit

    losses: list[float] = []
    rounding = _rounding_error(problem.statistics)
    converged = False
    while len(losses) < steps:
        unit = natural_unit(parameter)
        budget = min(_RESCALE_EVERY, steps - len(losses))
        descent = _descend(partial(loss, unit), parameter / unit, rtol, budget, rounding)
        parameter = descent.point * unit
        losses += descent.losses[1:]
        if _has_settled(descent.losses, rtol):
            converged = not descent.stuck
            break
    return Trained(problem.map_of(inverse_of(parameter)), losses, converged)
