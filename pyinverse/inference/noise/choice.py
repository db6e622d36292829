"""Picks the noise's family, and who shares it, by penalised likelihood."""

from typing import Any

from ...arrays import Array
from ...covariances import FullCov
from ...operators.structure import blur_of
from ...priors import GaussianPrior, MixturePrior
from ..exact import DenseModel
from ..problem import Problem
from .exact_em import NoiseFit, NoiseLikelihood
from .families import plausible_families
from .spectral_noise import fit_spectral_noise

_AFFORDABLE = 2e9  # Multiply-adds in an EM step of a family that was not asked for.


def estimate_noise(
    problem: Problem, prior: GaussianPrior | MixturePrior, family: str, groups: Any
) -> NoiseFit | None:
    """None if the problem is too large for matrices and has no structure to use instead."""
    groupings = problem.groupings(groups)
    if family in ("diagonal", "full"):
        groupings = groupings[:1]  # One observation cannot fix these.
    if (
        isinstance(prior, GaussianPrior)
        and not problem.is_small
        and not isinstance(prior.cov, FullCov)
    ):
        blur = blur_of(problem.A)
        if (
            blur
            and prior.cov.lags(problem.A.in_shape) is not None
            and family not in ("diagonal", "full")
        ):
            return fit_spectral_noise(problem, blur, prior, family, groupings)
        if family != "full" and max(problem.A.shape) > 4096:
            return None
    return _by_matrices(problem, DenseModel(problem.A, prior), family, groupings)


def _by_matrices(
    problem: Problem, model: DenseModel, family: str, groupings: list[Array]
) -> NoiseFit:
    likelihoods = [NoiseLikelihood(problem, model, labels) for labels in groupings]
    first = likelihoods[0].fit("isotropic" if family == "auto" else family)
    fits = [first]
    for likelihood in likelihoods:
        groups, m = len(likelihood.counts), likelihood.m
        cheap = groups * (len(model.weights) * m**3 + 1e7) <= _AFFORDABLE or groups == 1
        names = [family] if family == "isotropic" or (cheap and family != "auto") else ["isotropic"]
        if family == "auto" and cheap:
            names += plausible_families(problem.A.out_shape, likelihood.counts.mean())
        for name in names[1:] if likelihood is likelihoods[0] else names:
            fits.append(likelihood.fit(name, to_beat=max(fit.score for fit in fits)))
    best = max(fit.score for fit in fits)
    return next(fit for fit in fits if fit.score >= best - 0.5)  # A tie goes to the simpler.
