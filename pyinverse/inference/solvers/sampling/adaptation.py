"""Warm-up: each observation's step size, and the preconditioner."""

from typing import TypeGuard

import numpy as np

from ....arrays import Array, to_device_of, to_host
from ....backends.random import philox_normals
from ....linalg.semidefinite import symmetrized
from ... import tuning
from .sampler import Sampler
from .targets import DenseTarget, OperatorTarget, Target


def warm_up(sampler: Sampler, steps: int, tune: bool = True, probe: bool = True) -> None:
    """`tune` adapts the step sizes, and `probe` the preconditioner."""
    if not tune:
        if steps:
            sampler.advance(steps)
        return
    target = sampler.target
    windows = -(-steps // tuning.ADAPTATION_WINDOW)
    settled = np.zeros(len(sampler.step_sizes))
    probing = (
        probe and target.settings.precondition and not target.prior_is_quadratic and windows >= 10
    )
    floors = (
        {int(share * windows): floor for share, floor in tuning.CURVATURE_PROBES} if probing else {}
    )
    last_change = np.zeros_like(settled)
    remembered = np.zeros((2, len(settled)))
    allowed = tuning.LARGEST_GAP**2 * (1 + target.A.shape[1] / 4)
    for window in range(windows):
        if window in floors and (isinstance(target, DenseTarget) or can_probe_spectrum(target)):
            x = sampler.signals()
            if isinstance(target, DenseTarget):
                target.reframe(_probed_curvature(target, x, floors[window]))
            else:
                target.reframe(_probed_spectrum(target, x, floors[window]))
            sampler.anchor_at(x)
            sampler.step_sizes = np.maximum(sampler.step_sizes, 0.7 * x.shape[1] ** (-1 / 6))
            settled[:] = remembered[:] = 0
        length = min(tuning.ADAPTATION_WINDOW, steps - window * tuning.ADAPTATION_WINDOW)
        acceptance, gap = sampler.by_observation(sampler.advance(length).tallies).T / length
        # Those jumps are too rare for one window, so the gap is remembered as a multiple of h³.
        remembered = 0.9 * remembered + [gap, sampler.step_sizes**6]
        limit = allowed / np.maximum(remembered[0] / remembered[1], 1e-300)
        change = _log_change(acceptance)
        # Kesten's rule: only crossing the target shortens the moves, so a drift is still followed.
        settled += change * last_change < 0
        sampler.step_sizes = np.minimum(
            sampler.step_sizes * np.exp(change / (1 + settled)), limit ** (1 / 6)
        )
        remembered *= gap < 1  # Capped gaps say nothing of smaller steps.
        last_change = change
    sampler.anchor_at(sampler.signals())


def can_probe_spectrum(target: Target) -> TypeGuard[OperatorTarget]:
    """Whether its preconditioner is a filter that rests on a guess at the prior."""
    is_filter = isinstance(target, OperatorTarget) and target.gains is not None
    return is_filter and target.prior.gaussian is None


def fit_filter(target: Target, x: Array) -> None:
    """Fits such a filter to the prior around the (chains, n) signals `x`, with no steps taken."""
    if can_probe_spectrum(target):
        for _, floor in tuning.CURVATURE_PROBES:
            target.reframe(_probed_spectrum(target, x, floor))


def _probed_spectrum(target: OperatorTarget, x: Array, floor: float) -> Array:
    """As `_probed_curvature`, at each frequency. One random secant probes all of them at once."""
    from scipy.fft import dctn
    from scipy.ndimage import uniform_filter

    shape = target.A.in_shape
    chosen = np.linspace(0, len(x) - 1, tuning.SPECTRUM_PROBES).astype(int).tolist()
    points = x[chosen].astype(target.y.dtype)
    white = philox_normals(points, key=0, step=0)
    moves = target.to_signal(white)
    with np.errstate(all="ignore"):
        behind, ahead = (
            target.prior.score_rows((points + side * moves).reshape(-1, *shape)) for side in (-1, 1)
        )
        secants = np.nan_to_num(behind - ahead, posinf=0, neginf=0) / 2
    probes, answers = (
        dctn(to_host(v).astype(float).reshape(-1, *shape), axes=range(-len(shape), 0), norm="ortho")
        for v in (white, secants)
    )
    band = [2 * (n // tuning.SPECTRUM_BANDS // 2) + 3 for n in shape]
    found = uniform_filter((answers * probes).sum(0) / target.gains, band)
    found /= uniform_filter((probes**2).sum(0), band)
    return np.maximum(abs(found), floor * target.prior_curvature)


def _log_change(acceptance: Array) -> Array:
    """In many dimensions the acceptance is ``2 Φ(−c h³)``."""
    from scipy.special import ndtri

    rate = np.clip(acceptance, 1e-30, 1 - 1e-4)
    by_rate = np.log(ndtri(tuning.TARGET_ACCEPTANCE / 2) / ndtri(rate / 2)) / 3
    by_rate = np.where(acceptance < 1e-3, np.minimum(by_rate, -1.5), by_rate)
    return np.clip(by_rate, -1.5, 1.5)


def _probed_curvature(target: DenseTarget, x: Array, floor: float) -> Array:
    """The prior's mean negative Hessian, by secants at the posterior's own scale.

    That needs no mixing, as an estimate from draws would, and holds for a prior with corners.
    """
    n = x.shape[1]
    reach = np.exp(np.log(target.unit).mean(axis=0))
    basis = target.basis.host * reach
    inverse = target.inverse.host / reach[:, None]
    moves = to_device_of(basis.T, x)
    total = np.zeros((n, n), like=x)
    chosen = np.linspace(0, len(x) - 1, min(len(x), max(4, 512 // n))).astype(int)
    with np.errstate(all="ignore"):
        for row in chosen.tolist():
            points = np.concatenate([x[row] - moves, x[row] + moves]).reshape(
                -1, *target.A.in_shape
            )
            scores = target.prior.score_rows(points).reshape(2, n, n)
            total += np.nan_to_num(scores[0] - scores[1], posinf=0, neginf=0) / 2
    found = symmetrized(to_host(total) @ basis) / len(chosen)
    before = (
        basis.T
        @ (
            target.prior_curvature * np.eye(n)
            if np.ndim(target.prior_curvature) == 0
            else target.prior_curvature
        )
        @ basis
    )
    values, axes = np.linalg.eigh(found)
    kept = floor * np.sum(axes * (before @ axes), axis=0)
    return symmetrized(inverse.T @ (axes * np.maximum(abs(values), kept)) @ axes.T @ inverse)
