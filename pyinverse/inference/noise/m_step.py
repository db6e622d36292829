"""The noise that fits residuals ``y − A x``: equations (S17) to (S21) of the AGEM supplement."""

import math

import numpy as np

from ...arrays import Array, Shape, require_memory, to_device_of, to_host
from ...covariances import AutoregressiveCov, Covariance, DiagonalCov, GroupedCov, group_rows
from ...covariances.lattice import fit_error_filter
from ..problem import DENSE_SIZE
from .families import information_penalty, nearest, plausible_families, pseudo_observations

_LONG_ORDER = 32


def _form(family: str, shape: Shape, groups: int) -> str:
    """The least that must be summed of the residuals."""
    m = math.prod(shape)
    if family == "auto":
        return "matrix" if m <= DENSE_SIZE // 4 and groups * m * m <= 1 << 20 else "power"
    if family == "autoregressive" and shape[-1] > 4 * _LONG_ORDER:
        return "lagged"
    return {"isotropic": "power", "diagonal": "squares"}.get(family, "matrix")


def residual_sums(family: str, residuals: Array, labels: Array, groups: int) -> Array:
    """For each group, a sum over its rows of the mean over draws. `residuals` is
    (rows, draws, *shape). Sums of parts of a batch add up."""
    (rows, draws), shape = residuals.shape[:2], residuals.shape[2:]
    flat, form = residuals.reshape(rows, draws, -1).astype(np.float64), _form(family, shape, groups)
    if form == "power":
        return np.bincount(to_device_of(labels, flat), (flat * flat).mean(axis=(1, 2)), groups)
    size = _LONG_ORDER + 1 if form == "lagged" else flat.shape[2]
    kept = (size,) if form == "squares" else (size, size)
    advice = 'Use a family with fewer parameters, such as "autoregressive".'
    require_memory(4 * groups * math.prod(kept), f"Estimating {family} noise", advice)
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
    size, total = _LONG_ORDER + 1, 0
    windows, step = lines.shape[1] - _LONG_ORDER, max(1, (1 << 15) // len(lines))
    for start in range(0, windows, step):
        stop = min(start + step, windows)
        shifts = np.stack([lines[:, start + k : stop + k] for k in range(size)]).reshape(size, -1)
        total = total + shifts @ shifts.T
    return total / (len(lines) * windows)


def fitted_noise(
    family: str, sums: Array, labels: Array, shape: Shape, shrink: bool = True
) -> GroupedCov:
    """From the `residual_sums` of the whole batch."""
    sums, counts = to_host(sums), np.bincount(labels)
    means, form = (sums.T / counts).T, _form(family, shape, len(counts))
    if form == "power":
        return GroupedCov(means, labels, len(shape))

    def fit(name: str) -> list[Covariance]:
        return [
            _fit_group(name, form, *group, shape, shrink)
            for group in zip(means, counts, strict=True)
        ]

    def cost(covs: list[Covariance]) -> float:
        total = 0.0
        for cov, mean, count in zip(covs, means, counts, strict=True):
            misfit = cov.logdet(shape) + np.trace(np.linalg.solve(cov.to_dense(shape), mean))
            total += count * misfit / 2 + information_penalty(cov, len(mean), count)
        return total

    if family != "auto":
        return GroupedCov(fit(family), labels, len(shape))
    names = ["isotropic", *plausible_families(shape, counts.mean())]
    return GroupedCov(min(map(fit, names), key=cost), labels, len(shape))


def _fit_group(
    family: str, form: str, mean: Array, count: int, shape: Shape, shrink: bool
) -> Covariance:
    m = math.prod(shape)
    if form == "lagged":
        fitted = fit_error_filter(
            lambda order: mean[: order + 1, : order + 1], m, count, None, _LONG_ORDER, bayesian=True
        )
        return AutoregressiveCov.from_error_filter(*fitted)
    extra = pseudo_observations(family, m, count) if shrink else 0
    isotropic = mean.mean() if form == "squares" else np.trace(mean) / m * np.eye(m)
    blend = (count * mean + extra * isotropic) / (count + extra)
    if form == "squares":
        return DiagonalCov(var=blend.reshape(shape))
    return nearest(family, blend, shape, count)
