"""Where chains and descents start: at a posterior that can be had exactly."""

import numpy as np

from ..arrays import Array, to_host
from ..backends.random import philox_normals
from ..covariances import FullCov, GroupedCov, IsotropicCov
from ..linalg.cg import signal_dots
from ..operators import Operator
from ..priors import GaussianPrior, MixturePrior, Prior
from ..priors.base import DEFAULT_SMOOTHING
from ..priors.mixture_fit import fit_mixture
from ..progress import Progress
from .exact import Posterior
from .noise import estimate_noise, fit_blind
from .problem import Problem

_LARGEST_EXPLORED = 64
_EXPLORERS, _EXPLORING_STEPS = 2048, 25


def mean_gain(A: Operator) -> float:
    """About the mean square of A's output, for white input of unit variance."""
    count = max(1, 4096 // max(A.shape))
    return float(np.mean(A(np.random.default_rng(0).standard_normal((count, *A.in_shape))) ** 2))


def mean_power(problem: Problem) -> float:
    return float(problem.Y.total(_power)) / (problem.Y.count * problem.A.shape[0])


def _power(y: Array, first: int) -> float:
    return float((y.astype(np.float64) ** 2).sum())


def signal_spread(problem: Problem, prior: Prior, noise: GroupedCov | str) -> float:
    """A generous guess at the signals' size."""
    noise_power = 0.0 if isinstance(noise, str) else float(np.mean(noise.std**2))
    gain = mean_gain(problem.A)
    seen = max(mean_power(problem) - 3 * noise_power, 0) / gain if gain else 0.0
    own = (prior.sigma / DEFAULT_SMOOTHING) ** 2 if hasattr(prior, "sigma") else 0.0
    return float(np.sqrt(max(seen, own) or (noise_power / gain if gain else 0.0) or 1.0))


def guide_for(
    problem: Problem, prior: Prior, noise: GroupedCov | str
) -> GaussianPrior | MixturePrior | None:
    """The prior's own guide or, for a bare denoiser of short signals, one made by exploring it."""
    if isinstance(prior, GaussianPrior):
        return prior
    prior.require_score()
    A = problem.A
    if prior.guide or prior.has_density or not problem.is_small or A.shape[1] > _LARGEST_EXPLORED:
        return prior.guide
    # Broad guesses at the signals are walked to where the denoiser leaves them alone. That finds
    # the prior's modes, though not their weights.
    spread, y = signal_spread(problem, prior, noise), problem.Y.head(_EXPLORERS // 8)
    loose = IsotropicCov(var=0.1 * spread**2 * mean_gain(A))
    guesses = Posterior(A, GaussianPrior(0, IsotropicCov(std=spread)), loose)
    x = guesses.draw_rows(y, 0, _EXPLORERS // len(y), key=0).reshape(-1, *A.in_shape)
    for step in range(_EXPLORING_STEPS):
        x = prior.denoise_rows(x + prior.sigma * philox_normals(x, 1, step), prior.sigma)
    found = to_host(x).reshape(len(x), -1)
    if not np.isfinite(found).all():
        raise ValueError("The denoiser returns NaN or infinity for signals of the data's size.")
    weights, means, covs = fit_mixture(
        found, None, np.random.default_rng(0), Progress("", None), 32
    )
    smoothed = covs + prior.sigma**2 / 4 * np.eye(A.shape[1])
    return MixturePrior(weights, means.reshape(-1, *A.in_shape), smoothed)


def starting_posterior(
    problem: Problem, guide: GaussianPrior | MixturePrior | None, noise: GroupedCov, spread: float
) -> Posterior:
    if guide is not None:
        return Posterior(problem.A, guide, noise)
    if problem.is_large_blur:
        return fit_blind(problem, noise, "all").posterior(problem)
    return Posterior(problem.A, GaussianPrior(0, IsotropicCov(std=spread)), noise)


def linear_pilot(problem: Problem, prior: Prior, noise: GroupedCov | str) -> Posterior | None:
    """The LMMSE estimate under the guide's moments, or a fitted prior's for a large blur."""
    guide, noise = (
        guide_for(problem, prior, noise),
        "isotropic" if isinstance(noise, str) else noise,
    )
    if guide is None:
        return fit_blind(problem, noise, None).posterior(problem) if problem.is_large_blur else None
    if isinstance(guide, MixturePrior):
        mean, cov = guide.moments()
        guide = GaussianPrior(mean, FullCov(cov))
    if isinstance(noise, GroupedCov):
        return Posterior(problem.A, guide, noise)
    fit = estimate_noise(problem, guide, noise, None)
    return None if fit is None else Posterior(problem.A, guide, fit.noise)


def first_estimate(A: Operator, pilot: Posterior | None, y: Array, first: int) -> Array:
    """The pilot's, or else the multiple of ``Aᵀ y`` that fits y best."""
    if pilot is not None:
        return pilot.mean_rows(y, first)
    x = A.adjoint(y).astype(np.float64)
    image, ndim = A(x), len(A.out_shape)
    power = signal_dots(image, image, ndim)
    factor = signal_dots(image, y.astype(np.float64), ndim) / np.where(power > 0, power, 1)
    return (x * factor.reshape(-1, *[1] * len(A.in_shape))).astype(y.dtype)
