"""Where chains start: at draws from a posterior that can be had exactly."""

import numpy as np

from ...arrays import Array
from ...covariances import GroupedCov, IsotropicCov
from ...operators import Operator
from ...operators.structure import blur_of
from ...priors import GaussianPrior, Prior
from ...priors.base import DEFAULT_SMOOTHING
from ..exact import Posterior
from ..noise import fit_blind
from ..problem import Problem


def mean_gain(A: Operator) -> float:
    """About the mean square of A's output, for white input of unit variance."""
    count = max(1, 4096 // max(A.shape))
    return float(np.mean(A(np.random.default_rng(0).standard_normal((count, *A.in_shape))) ** 2))


def mean_power(problem: Problem) -> float:
    total = problem.Y.total(_power)
    return float(total) / (problem.Y.count * problem.A.shape[0])


def _power(y: Array, first: int) -> float:
    return float((y.astype(np.float64) ** 2).sum())


def signal_spread(problem: Problem, prior: Prior, noise: GroupedCov) -> float:
    """A generous guess at the signals' size."""
    noise_power, gain = float(np.mean(noise.std**2)), mean_gain(problem.A)
    seen = max(mean_power(problem) - 3 * noise_power, 0) / gain if gain else 0.0
    own = (prior.sigma / DEFAULT_SMOOTHING) ** 2 if hasattr(prior, "sigma") else 0.0
    return float(np.sqrt(max(seen, own) or (noise_power / gain if gain else 1.0)))


def starting_posterior(problem: Problem, prior: Prior, noise: GroupedCov, spread: float) -> Posterior:
    guide = prior if isinstance(prior, GaussianPrior) else prior.guide
    if guide is not None:
        return Posterior(problem.A, guide, noise)
    if not problem.is_small and blur_of(problem.A) is not None:
        return fit_blind(problem, noise, "all").posterior(problem)
    return Posterior(problem.A, GaussianPrior(0, IsotropicCov(std=spread)), noise)
