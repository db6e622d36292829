"""Rough sizes of the operator, the data and the signals."""

import numpy as np

from ..arrays import Array, to_host
from ..arrays.convert import fits_float32
from ..backends.arithmetic import row_extremes
from ..covariances import GroupedCov
from ..likelihoods import Likelihood
from ..likelihoods.base import row_means
from ..operators import Operator
from ..operators.real_form import convolution_within
from ..operators.structure import blur_of
from ..priors.base import DEFAULT_SMOOTHING
from .problem import Problem

_PROBED_SAMPLES = 4096


def _probe_images(A: Operator) -> Array:
    """Of white signals of unit variance."""
    count = 1 if A.bank_shape else max(1, _PROBED_SAMPLES // max(A.shape))
    return A(np.random.default_rng(0).standard_normal((count, *A.in_shape)))


def mean_gain(A: Operator) -> float:
    """About the mean square of A's output, for white input of unit variance."""
    return float(np.mean(_probe_images(A) ** 2))


def mean_power(problem: Problem) -> float:
    return float(problem.Y.total(_power)) / (problem.Y.count * problem.A.shape[0])


def _power(y: Array, first: int) -> float:
    return float((y.astype(np.float64) ** 2).sum())


def in_safe_precision(y: Array, x: Array) -> tuple[Array, Array]:
    """Rows of observations and of their signals, in float64 if float32 is too narrow for an
    iteration on them, which forms their variances and the inverses of those."""
    if y.dtype == np.float32:
        extremes = to_host(np.stack([*row_extremes(y), *row_extremes(x)]))
        powers = (extremes**2).reshape(2, 2, -1).max(axis=1)
        if not fits_float32(powers.min(initial=1, where=powers > 0), powers.max(initial=1)):
            return y.astype(np.float64), x.astype(np.float64)
    return y, x


def signal_spread(problem: Problem) -> float:
    """A generous guess at the signals' size."""
    noise = problem.covariance
    prior = problem.given_prior
    noise_power = 0.0 if noise is None else float(np.mean(noise.std**2))
    gain = mean_gain(problem.A)
    seen = max(mean_power(problem) - 3 * noise_power, 0) / gain if gain else 0.0
    own = (prior.sigma / DEFAULT_SMOOTHING) ** 2 if prior.has_denoiser else 0.0
    return float(np.sqrt(max(seen, own) or (noise_power / gain if gain else 0.0) or 1.0))


def data_precision(A: Operator, y: Array, likelihood: Likelihood) -> Array:
    """The diagonal of ``Aᵀ Se⁻¹ A`` on average, away from a blur's edges: for each row of `y`, or
    one for all. Where the data say nothing it is one, so that a solver still has a pace."""
    noise = likelihood.covariance
    if noise is None:
        precision = _column_energy(A) / to_host(likelihood.mean_variance(y))
    elif noise.levels is not None and noise.levels.all():
        precision = _column_energy(A) / _by_row(noise, noise.levels)
    else:
        images = _probe_images(A)
        by_group = np.zeros(len(noise))
        for group in np.unique(noise.labels):
            solved = noise[group].solver(A.out_shape)(images)
            by_group[group] = row_means(images * solved).mean() / np.mean(images**2 + 1e-300)
        precision = _column_energy(A) * _by_row(noise, by_group)
    return np.where(precision > 0, precision, 1.0)


def _by_row(noise: GroupedCov, by_group: Array) -> Array:
    return by_group if len(noise) == 1 else by_group[noise.labels]


def _column_energy(A: Operator) -> Array | float:
    """For each of a bank's kernels, or one for all."""
    if (convolution := convolution_within(A)) is not None:
        taps = convolution.kernel.reshape(*A.bank_shape, -1)
        return np.asarray((abs(taps) ** 2).sum(axis=-1) * A.shape[0] / A.shape[1])
    blur = blur_of(A)
    if blur is None:
        return mean_gain(A) * A.shape[0] / A.shape[1]
    return blur.coverage * float(np.sum(blur.convolution.kernel**2))
