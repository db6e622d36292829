"""Whittle's likelihood, maximised by damped Fisher scoring; see csrc/cpu/whittle.hpp."""

import math

import numpy as np

from ...arrays import Array
from ..contract import WhittleFit
from ..threads import parallel_for
from .runtime import kernel

_WIDTH = 5  # A bend couples three knots, and each knot has two levels.
_LARGEST_STEP = 3.0


@kernel
def _evaluate(fit: WhittleFit, row: int, levels: Array, gradient: Array, band: Array) -> Array:
    """The log likelihood and the log prior. Fills their gradient and their negative Hessian."""
    gradient[:] = 0
    band[:] = 0
    pulls = np.zeros_like(gradient)
    slopes = np.empty(4)
    likelihood = 0.0
    seen = 1e-300
    for cell in range(len(fit.place)):
        knot = int(fit.place[cell])
        far = fit.place[cell] - knot
        near = 1 - far
        at = 2 * knot
        signal = fit.gain[row, cell] * math.exp(near * levels[at] + far * levels[at + 2])
        noise = fit.colour[row, cell] * math.exp(near * levels[at + 1] + far * levels[at + 3])
        total = signal + noise
        weight = fit.weight[row, cell]
        ratio = fit.power[row, cell] / total
        likelihood -= weight * (math.log(total) + ratio)
        seen += weight * signal
        pulls[at] += weight * signal * near
        pulls[at + 2] += weight * signal * far
        slopes[0] = near * signal / total
        slopes[1] = near * noise / total
        slopes[2] = far * signal / total
        slopes[3] = far * noise / total
        for i in range(4):
            gradient[at + i] += weight * (ratio - 1) * slopes[i]
            for j in range(i, 4):
                band[at + i, j - i] += weight * max(ratio, 1.0) * slopes[i] * slopes[j]

    knots = len(levels) // 2
    prior = fit.signal_pull * math.log(seen)
    for knot in range(knots):
        gradient[2 * knot] += fit.signal_pull * pulls[2 * knot] / seen
        gradient[2 * knot + 1] += fit.noise_pull / knots
        prior += fit.noise_pull / knots * levels[2 * knot + 1]
    for at in range(len(levels)):
        for penalty in fit.penalties[at]:
            terms = min(3, (len(levels) - at + 1) // 2)
            value = 0.0
            for i in range(terms):
                value += penalty[i] * levels[at + 2 * i]
            strength = penalty[3] if value > 0 else penalty[4]
            spread = 1 + value * value
            if penalty[5]:
                prior -= strength * math.log(spread) / 2
            else:
                spread = math.sqrt(spread)
                prior -= strength * (spread - 1)
            curvature = strength / spread
            for i in range(terms):
                gradient[at + 2 * i] -= curvature * value * penalty[i]
                for j in range(i, terms):
                    band[at + 2 * i, 2 * (j - i)] += curvature * penalty[i] * penalty[j]
    return np.array([likelihood, prior])


@kernel
def _solve(band: Array, damping: float, step: Array) -> None:
    """In place, by an LDLᵀ factorisation."""
    size = len(step)
    for i in range(size):
        band[i, 0] += damping
    for i in range(size):
        for j in range(1, min(_WIDTH, size - i)):
            multiple = band[i, j] / band[i, 0]
            step[i + j] -= multiple * step[i]
            for k in range(j, _WIDTH):
                band[i + j, k - j] -= multiple * band[i, k]
    for i in range(size - 1, -1, -1):
        for j in range(1, min(_WIDTH, size - i)):
            step[i] -= band[i, j] * step[i + j]
        step[i] /= band[i, 0]


@kernel
def _fit_rows(fit: WhittleFit, begin: int, end: int) -> None:
    size = fit.levels.shape[1]
    gradient, trial_gradient = np.empty(size), np.empty(size)
    band, trial_band = np.empty((size, _WIDTH)), np.empty((size, _WIDTH))
    for row in range(begin, end):
        levels = fit.levels[row]
        values = _evaluate(fit, row, levels, gradient, band)
        damping = 0.1
        settled = False
        for _ in range(fit.iterations):
            step = gradient.copy()
            _solve(band.copy(), damping, step)
            promised = (step * gradient).sum() / 2
            if not promised > fit.tolerance:
                settled = True
                break
            trial = levels + np.minimum(np.maximum(step, -_LARGEST_STEP), _LARGEST_STEP)
            trial_values = _evaluate(fit, row, trial, trial_gradient, trial_band)
            if trial_values.sum() > values.sum():
                levels[:] = trial
                values = trial_values
                gradient, trial_gradient = trial_gradient, gradient
                band, trial_band = trial_band, band
                damping = max(damping / 4, 1e-3)
            else:
                damping *= 10
        fit.scores[row, :2] = values
        fit.scores[row, 2] = settled


def whittle(fit: WhittleFit) -> None:
    parallel_for(len(fit.levels), 2e3 * len(fit.place), lambda a, b: _fit_rows(fit, a, b))
