"""The noise that fits residuals ``y − A x``: equations (S17) to (S21) of the AGEM supplement."""

import math

import numpy as np

from ...arrays import Array, Shape, require_memory, to_device_of, to_host
from ...covariances import AutoregressiveCov, Covariance, DiagonalCov, GroupedCov, group_rows
from ...covariances.lattice import fit_error_filter
from .. import tuning
from ..plan import choose_statistic
from .families import NoiseFamily, Statistic
from .scoring import Fit, best_fit


def residual_sums(family: NoiseFamily, residuals: Array, labels: Array, groups: int) -> Array:
    """For each group, a sum over its rows of the mean over draws. `residuals` is
    (rows, draws, *shape). Sums of parts of a batch add up."""
    rows, draws = residuals.shape[:2]
    shape = residuals.shape[2:]
    flat = residuals.reshape(rows, draws, -1).astype(np.float64)
    form = choose_statistic(family, shape, groups)
    if form == "power":
        return np.bincount(to_device_of(labels, flat), (flat * flat).mean(axis=(1, 2)), groups)
    size = tuning.HIGHEST_ORDER + 1 if form == "lagged" else flat.shape[2]
    kept = (size,) if form == "squares" else (size, size)
    advice = 'Use a family with fewer parameters, such as "autoregressive".'
    require_memory(4 * groups * math.prod(kept), f"Estimating {family.name} noise", advice)
    sums = np.zeros((groups, *kept), like=flat)
    for group, members in group_rows(labels):
        part = flat[members].reshape(-1, flat.shape[2])
        if form == "lagged":
            sums[group] = _lagged_products(part.reshape(-1, shape[-1])) * len(part)
        else:
            sums[group] = (part * part).sum(axis=0) if form == "squares" else part.T @ part
    return sums / draws


def _lagged_products(lines: Array) -> Array:
    """The mean outer product of the windows of `lines`."""
    size = tuning.HIGHEST_ORDER + 1
    total = 0
    windows = lines.shape[1] - tuning.HIGHEST_ORDER
    step = max(1, (1 << 15) // len(lines))
    for start in range(0, windows, step):
        stop = min(start + step, windows)
        shifts = np.stack([lines[:, start + k : stop + k] for k in range(size)]).reshape(size, -1)
        total = total + shifts @ shifts.T
    return total / (len(lines) * windows)


def maximising_noise(
    family: NoiseFamily, sums: Array, labels: Array, shape: Shape, shrink: bool = True
) -> GroupedCov:
    """From the `residual_sums` of the whole batch. It is a closed form, so it cannot fail."""
    counts = np.bincount(labels)
    means = (to_host(sums).T / counts).T
    form = choose_statistic(family, shape, len(counts))
    if form == "power":
        return GroupedCov(means, labels, len(shape))

    def members(candidate: NoiseFamily) -> list[Covariance]:
        groups = zip(means, counts.tolist(), strict=True)
        return [_fit_group(candidate, form, mean, count, shape, shrink) for mean, count in groups]

    def scored(candidate: NoiseFamily) -> Fit[list[Covariance]]:
        covs = members(candidate)
        score = 0.0
        for cov, mean, count in zip(covs, means, counts, strict=True):
            misfit = cov.logdet(shape) + np.trace(np.linalg.solve(cov.to_dense(shape), mean))
            score += float(candidate.score(-count * misfit / 2, len(mean), count, cov))
        return Fit(value=covs, score=score, converged=True)

    if not family.is_open:
        return GroupedCov(members(family), labels, len(shape))
    best = best_fit(map(scored, family.candidates(shape, counts.mean())))
    return GroupedCov(best.value, labels, len(shape))


def _fit_group(
    family: NoiseFamily, form: Statistic, mean: Array, count: int, shape: Shape, shrink: bool
) -> Covariance:
    m = math.prod(shape)
    if form == "lagged":
        fitted = fit_error_filter(
            lambda order: mean[: order + 1, : order + 1],
            m,
            count,
            None,
            tuning.HIGHEST_ORDER,
            bayesian=True,
        )
        return AutoregressiveCov.from_error_filter(*fitted)
    extra = family.pseudo_observations(m, count) if shrink else 0
    isotropic = mean.mean() if form == "squares" else np.trace(mean) / m * np.eye(m)
    blend = (count * mean + extra * isotropic) / (count + extra)
    if form == "squares":
        return DiagonalCov(var=blend.reshape(shape))
    return family.nearest(blend, shape, count)
