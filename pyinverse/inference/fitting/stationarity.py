"""Whether a batch speaks against a stationary noise, by Rao's score tests, which need no fit."""

import numpy as np

from ...arrays import Array, to_host
from ...covariances import GroupedCov
from ...priors.forms import GaussianForm
from .. import tuning
from ..problem import Problem
from .families import NOISE_FAMILIES
from .scoring import schwarz_penalty


def doubts_stationarity(problem: Problem, prior: GaussianForm, noise: GroupedCov) -> bool:
    """Whether a level for each sample, or a whole matrix, may beat the fitted `noise`."""
    A = problem.A
    m = A.shape[0]
    y = to_host(problem.Y.head(tuning.SCREENED_OBSERVATIONS * m))
    centred = (y - A(prior.mean_of(A.in_shape))).reshape(-1, m)
    try:
        whitener = _whitener(problem, prior, noise)
    except np.linalg.LinAlgError:
        return True
    white = centred @ whitener.T
    # Signals that differ only in loudness say nothing against it.
    loudness = np.sqrt(np.mean(white**2, axis=1, keepdims=True))
    white = white / np.where(loudness > 0, loudness, 1)
    for name, gain in (("diagonal", _diagonal_gain), ("full", _full_gain)):
        family = NOISE_FAMILIES[name]
        if family.is_plausible(A.out_shape, len(y)):
            parameters = family.parameter_count(m)
            by_chance = parameters / 2
            # The gain is only predicted, so half of what it must exceed chance by is enough.
            if gain(white, whitener) > (by_chance + schwarz_penalty(parameters, len(y))) / 2:
                return True
    return False


def _whitener(problem: Problem, prior: GaussianForm, noise: GroupedCov) -> Array:
    """The inverse of the Cholesky factor of Cy, under the middle one of the noises."""
    from scipy.linalg import cholesky, lapack

    A = problem.A
    m = A.shape[0]
    units = np.eye(m).reshape(m, *A.out_shape)
    blurred = A(prior.cov.multiplier(A.in_shape)(A.adjoint(units))).reshape(m, m)
    by_level = np.argsort(noise.std.reshape(len(noise), -1).mean(axis=1))
    middle = noise[int(by_level[len(noise) // 2])]
    factor = cholesky(blurred + middle.to_dense(A.out_shape), lower=True)
    return lapack.dtrtri(factor, lower=1)[0]


def _diagonal_gain(white: Array, whitener: Array) -> float:
    """The log likelihood that a step of Fisher scoring promises."""
    from scipy.linalg import cho_factor, cho_solve

    precision = whitener.T @ whitener
    expected = np.diagonal(precision)
    gradient = (np.mean((white @ whitener) ** 2, axis=0) / expected - 1) / 2
    # The constant keeps far entries from turning subnormal, which is slow.
    information = precision**2 / np.outer(expected, expected) / 2 + np.finfo(float).eps
    information[np.diag_indices_from(information)] += tuning.SCORE_RIDGE
    return float(len(white) * gradient @ cho_solve(cho_factor(information), gradient) / 2)


def _full_gain(white: Array, whitener: Array) -> float:
    excess = white.T @ white / len(white) - np.eye(len(whitener))
    return float(len(white) * np.sum(excess**2) / 4)
