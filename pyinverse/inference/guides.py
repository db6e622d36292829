"""Priors with an exact posterior that stand in for those without, to start chains from."""

from dataclasses import replace

import numpy as np

from ..arrays import to_host
from ..backends.random import philox_normals
from ..covariances import GroupedCov, IsotropicCov
from ..priors import GaussianPrior, MixturePrior, Prior
from ..priors.mixture_fit import fit_mixture
from ..progress import Progress
from . import tuning
from .fitting.noise import fit_blind
from .plan import can_explore, is_large_blur
from .problem import Problem
from .scales import mean_gain, signal_spread
from .solvers.exact.posterior import Posterior


def guide_for(problem: Problem) -> Prior | None:
    """The prior's own guide or, for a bare denoiser of short signals, one made by exploring it."""
    prior = problem.given_prior
    if prior.form is not None:
        return prior
    if prior.guide or prior.has_density or not can_explore(problem.A):
        return prior.guide
    return _explored(problem, prior)


def _explored(problem: Problem, prior: Prior) -> Prior:
    A = problem.A
    # Broad guesses at the signals are walked to where the denoiser leaves them alone. That finds
    # the prior's modes, though not their weights.
    spread = signal_spread(problem)
    y = problem.Y.head(tuning.EXPLORERS // 8)
    loose = IsotropicCov(var=0.1 * spread**2 * mean_gain(A))
    guesses = Posterior(A, GaussianPrior(0, IsotropicCov(std=spread)), loose)
    x = guesses.draw_rows(y, 0, tuning.EXPLORERS // len(y), key=0).reshape(-1, *A.in_shape)
    for step in range(tuning.EXPLORING_STEPS):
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
    problem: Problem, guide: Prior | None, spread: float, noise: GroupedCov
) -> Posterior:
    """To draw chains' starts from. Its `converged` covers any fit that it took."""
    if guide is not None:
        return Posterior(problem.A, guide, noise)
    if not is_large_blur(problem):
        return Posterior(problem.A, GaussianPrior(0, IsotropicCov(std=spread)), noise)
    fit = fit_blind(replace(problem.with_noise(noise), groups=np.zeros(problem.Y.count, int)))
    posterior = fit.value.posterior(problem)
    posterior.converged = fit.converged
    return posterior
