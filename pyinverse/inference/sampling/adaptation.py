"""Warm-up: each observation's step size, and the preconditioner."""

import numpy as np

from ...arrays import Array, to_device_of, to_host
from ...linalg.semidefinite import symmetrized
from .sampler import Sampler
from .targets import DenseTarget

TARGET_ACCEPTANCE = 0.574
# The mean gap between Simpson's rule and the trapezoid rule that a step may leave. Simpson's own
# error is then far smaller.
_LARGEST_GAP = 0.06
_WINDOW = 10
# (share of the warm-up at which to probe, least curvature relative to the last guess)
_PROBES = ((0.1, 0.02), (0.2, 0.05), (0.3, 0.1), (0.4, 0.25), (0.55, 0.25))


def warm_up(sampler: Sampler, steps: int, tune: bool = True, probe: bool = True) -> None:
    """`tune` adapts the step sizes, and `probe` the preconditioner."""
    if not tune:
        sampler.advance(steps)
        return
    target, windows, settled = sampler.target, -(-steps // _WINDOW), np.zeros(len(sampler.step_sizes))
    probing = probe and target.settings.precondition and not target.prior_is_quadratic and windows >= 10
    floors = {int(share * windows): floor for share, floor in _PROBES} if probing else {}
    for window in range(windows):
        if window in floors and isinstance(target, DenseTarget):
            x = sampler.signals()
            target.reframe(_probed_curvature(target, x, floors[window]))
            sampler.anchor_at(x)
            sampler.step_sizes = np.maximum(sampler.step_sizes, 0.7 * x.shape[1] ** (-1 / 6))
            settled[:] = 0
        length = min(_WINDOW, steps - window * _WINDOW)
        acceptance, gap = sampler.by_observation(sampler.advance(length)).T / length
        change = _log_change(acceptance, gap)
        # Far from the target, take whole steps; near it, average out the noise.
        settled = np.where(abs(change) > 0.7, settled // 2, settled + 1)
        sampler.step_sizes = sampler.step_sizes * np.exp(change / np.maximum(1, 0.6 * settled))
    sampler.anchor_at(sampler.signals())


def _log_change(acceptance: Array, gap: Array) -> Array:
    """In many dimensions the acceptance is ``2 Φ(−c h³)``, and the gap grows as h³ too."""
    from scipy.special import ndtri

    rate = np.clip(acceptance, 1e-30, 1 - 1e-4)
    by_rate = np.log(ndtri(TARGET_ACCEPTANCE / 2) / ndtri(rate / 2)) / 3
    by_rate = np.where(acceptance < 1e-3, np.minimum(by_rate, -1.5), by_rate)
    by_gap = np.log(_LARGEST_GAP * rate / np.maximum(gap, 1e-300)) / 3
    return np.clip(np.minimum(by_rate, np.maximum(by_gap, -1)), -1.5, 1.5)


def _probed_curvature(target: DenseTarget, x: Array, floor: float) -> Array:
    """The prior's mean negative Hessian, by secants at the posterior's own scale.

    That needs no mixing, as an estimate from draws would, and holds for a prior with corners.
    """
    n, reach = x.shape[1], np.exp(np.log(target.unit).mean(axis=0))
    basis, inverse = target.basis.host * reach, target.inverse.host / reach[:, None]
    moves, total = to_device_of(basis.T, x), np.zeros((n, n), like=x)
    chosen = np.linspace(0, len(x) - 1, min(len(x), max(4, 512 // n))).astype(int)
    with np.errstate(all="ignore"):
        for row in chosen.tolist():
            points = np.concatenate([x[row] - moves, x[row] + moves]).reshape(-1, *target.A.in_shape)
            scores = target.prior.score_rows(points).reshape(2, n, n)
            total += np.nan_to_num(scores[0] - scores[1], posinf=0, neginf=0) / 2
    found = symmetrized(to_host(total) @ basis) / len(chosen)
    before = basis.T @ (target.prior_curvature * np.eye(n) if np.ndim(target.prior_curvature) == 0 else target.prior_curvature) @ basis
    values, axes = np.linalg.eigh(found)
    kept = floor * np.sum(axes * (before @ axes), axis=0)
    return symmetrized(inverse.T @ (axes * np.maximum(abs(values), kept)) @ axes.T @ inverse)
