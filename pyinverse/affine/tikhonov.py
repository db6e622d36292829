"""Tikhonov without a noise weight, to its global optimum.

In N the problem is convex: a weighted distance from the quadratic optimum, over 0 ⪯ N ⪯ G⁻¹. ADMM
takes one split for each bound, and its multipliers give a lower bound on the optimum.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..linalg.semidefinite import symmetrized, with_eigenvalues_clipped
from .unweighted import UnweightedProblem

_CHECK_EVERY = 10
_RELAXATION = 1.7
# The upper bound is cut off this far above the solution, so that projections keep their digits.
_LOOSEST_BOUND = 1e7


@dataclass(frozen=True)
class TikhonovSolution:
    N: Array
    duality_gap: float  # How far the risk may lie above the optimum.
    iterations: int
    converged: bool


def solve_tikhonov(
    problem: UnweightedProblem, rtol: float, max_iterations: int
) -> TikhonovSolution:
    # This congruence keeps both bounds' form, and brings the weights near one.
    quarter = problem.eigenvalues**0.25
    scale = np.outer(quarter, quarter)
    weights = np.add.outer(problem.eigenvalues, problem.eigenvalues) / (2 * scale**2)
    target = problem.quadratic * scale
    if not target.any():
        return TikhonovSolution(target, 0.0, 0, True)
    _, roots, axes = np.linalg.svd(problem.scaled_basis / quarter)
    roots = np.maximum(roots, (_LOOSEST_BOUND * np.linalg.norm(target)) ** -0.5)
    ceiling_root, to_unit_box = axes.T / roots, roots[:, None] * axes
    ceiling = ceiling_root @ ceiling_root.T
    total = np.trace(problem.statistics.Sx)
    floor_risk = problem.statistics.risk(problem.map_of(problem.quadratic))

    def excess(N: Array) -> float:
        return float(np.vdot(weights * (N - target), N - target))

    def feasible(N: Array) -> Array:
        inside = with_eigenvalues_clipped(to_unit_box @ N @ to_unit_box.T, 0, 1)
        return symmetrized(ceiling_root @ inside @ ceiling_root.T)

    penalty, best, upper, lower = 4.0, target, np.inf, 0.0
    splits, duals = [target, target], [np.zeros_like(target), np.zeros_like(target)]
    for iteration in range(max_iterations + 1):
        pull = splits[0] - duals[0] + splits[1] - duals[1]
        N = (weights * target + penalty / 2 * pull) / (weights + penalty)
        moved = [
            _RELAXATION * N + (1 - _RELAXATION) * z + u for z, u in zip(splits, duals, strict=True)
        ]
        duals = [
            with_eigenvalues_clipped(moved[0], -np.inf, 0),
            with_eigenvalues_clipped(moved[1] - ceiling, 0),
        ]
        splits = [point - dual for point, dual in zip(moved, duals, strict=True)]
        if iteration % _CHECK_EVERY and iteration < max_iterations:
            continue
        candidate = feasible(splits[0])
        if excess(candidate) < upper:
            best, upper = candidate, excess(candidate)
        force = penalty * (duals[0] + duals[1])
        bound = np.vdot(force, target - force / (4 * weights)) - penalty * np.vdot(
            duals[1], ceiling
        )
        lower = max(lower, float(bound))
        if upper - lower <= rtol * (floor_risk + lower) + 1e-13 * total:
            return TikhonovSolution(best / scale, max(0.0, upper - lower), iteration + 1, True)
    return TikhonovSolution(best / scale, upper - lower, max_iterations, False)
