"""The paper's four learned maps, by gradient steps on the moments.

Steps are L-BFGS's, in coordinates where the loss's curvature is near one: the raw
parameters have condition numbers up to 1e12. The best intercept is known for every W.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Array
from ..linalg.semidefinite import significant_eigenpairs, symmetrized
from .statistics import Statistics
from .unweighted import UnweightedProblem

Loss = Callable[[Array], tuple[float, Array]]

_MEMORY = 8
_WINDOW = 10
_RESCALE_EVERY = 40


@dataclass(frozen=True)
class Trained:
    W: Array
    losses: list[float]
    converged: bool


def _descend(loss: Loss, start: Array, rtol: float, steps: int) -> tuple[Array, list[float], bool]:
    """SciPy's L-BFGS-B spends longer on its bookkeeping than these losses take."""
    point, (value, gradient) = start, loss(start)
    losses, history = [value], deque[tuple[Array, Array, float]](maxlen=_MEMORY)
    for _ in range(steps):
        direction, shares = -gradient, []
        for move, change, curvature in reversed(history):
            shares.append(np.vdot(move, direction) / curvature)
            direction -= shares[-1] * change
        direction *= history[-1][2] / np.vdot(history[-1][1], history[-1][1]) if history else 0.5
        for (move, change, curvature), share in zip(history, reversed(shares), strict=True):
            direction += (share - np.vdot(change, direction) / curvature) * move
        for _ in range(40):
            new_value, new_gradient = loss(point + direction)
            if new_value < value + 1e-4 * np.vdot(gradient, direction):
                break
            direction /= 2
        else:
            return point, losses, True  # Rounding hides any further gain.
        change = new_gradient - gradient
        if (curvature := float(np.vdot(direction, change))) > 0:
            history.append((direction, change, curvature))
        point, value, gradient = point + direction, new_value, new_gradient
        losses.append(value)
        if len(losses) > _WINDOW and losses[-_WINDOW - 1] - value <= rtol * _WINDOW * abs(value):
            return point, losses, True
    return point, losses, False


def train_affine(statistics: Statistics, rtol: float, steps: int) -> Trained:
    variances, axes = significant_eigenpairs(statistics.Cy)
    whiten = axes / np.sqrt(variances)
    Cy, Cxy = whiten.T @ statistics.Cy @ whiten, statistics.Cxy @ whiten
    total = np.trace(statistics.Sx)

    def loss(W: Array) -> tuple[float, Array]:
        mismatch = W @ Cy - Cxy
        return float(total + np.vdot(mismatch - Cxy, W)), 2 * mismatch

    W, losses, converged = _descend(loss, np.zeros_like(Cxy), rtol, steps)
    return Trained(W @ whiten.T, losses, converged)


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
    converged = False
    while len(losses) < steps and not converged:
        unit, budget = natural_unit(parameter), min(_RESCALE_EVERY, steps - len(losses))
        point, run, _ = _descend(partial(loss, unit), parameter / unit, rtol, budget)
        parameter, converged = point * unit, run[0] - run[-1] <= rtol * len(run) * abs(run[-1])
        losses += run[1:]
    return Trained(problem.map_of(inverse_of(parameter)), losses, converged)
