"""Says in words what deconvolve chose, and why."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..covariances import (
    AutoregressiveCov,
    Covariance,
    DiagonalCov,
    GroupedCov,
    IsotropicCov,
    SpectralCov,
)
from ..inference import Result
from ..likelihoods import GaussianNoise, Likelihood, PoissonNoise, StudentNoise
from ..priors import GroupedPrior, Prior

_MOST_KINDS = 4  # Of noise, listed for one batch.


@dataclass(frozen=True)
class Choices:
    """What one part's result says of its model, without its arrays."""

    method: str
    origin: str
    levels: tuple[float, float]  # The noise's lowest and highest standard deviation.
    priors: list[str]
    noises: list[str]
    reason: str

    @classmethod
    def of(cls, result: Result, full_scale: int | None) -> "Choices":
        """`full_scale` is the stored integer that stands for 1, if the file holds integers."""
        noise = result.noise.cov if isinstance(result.noise, GaussianNoise) else result.noise
        if isinstance(noise, Likelihood):
            noises = [_likelihood_words(noise, full_scale)]
        elif isinstance(noise, GroupedCov):
            groups = range(len(noise) if noise.levels is None else 1)
            noises = [_covariance_words(noise[group]) for group in groups]
        else:
            noises = [_covariance_words(noise)]
        levels = np.asarray(noise.std)
        return cls(
            method=result.method,
            origin=str(result.diagnostics["origin"]),
            levels=(float(levels.min()), float(levels.max())),
            priors=[] if result.prior is None else _prior_words(result.prior),
            noises=noises,
            reason=result.reason,
        )


def _prior_words(prior: Prior) -> list[str]:
    members = prior.members if isinstance(prior, GroupedPrior) else [prior]
    return [f"the given {type(m).__name__}" if m.name == Prior.name else m.name for m in members]


def _covariance_words(cov: Covariance) -> str:
    if isinstance(cov, IsotropicCov):
        return "white"
    if isinstance(cov, DiagonalCov):
        return "independent, with a level for each sample"
    if isinstance(cov, AutoregressiveCov):
        return f"autoregressive of order {len(cov.coefs)}"
    if not isinstance(cov, SpectralCov):
        return "correlated" if cov.is_dense else "coloured"
    if cov.resolution:
        return "coloured, with hum"
    colour = "coloured" if np.ptp(cov.power) else "white"
    return f"{colour}, with stripes" if cov.stripes is not None and cov.stripes.any() else colour


def _likelihood_words(noise: Likelihood, full_scale: int | None) -> str:
    if isinstance(noise, StudentNoise):
        return f"heavy-tailed, Student's t with {noise.dof:g} degrees of freedom"
    if not isinstance(noise, PoissonNoise):
        return repr(noise)
    scale = full_scale or 1
    return (
        f"counts, with gain {noise.gain * scale:.3g}, read noise {noise.read_std * scale:.3g} and "
        f"offset {noise.offset * scale:.3g}" + (" in the file's integers" if full_scale else "")
    )


def _distinct(words: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, words)))


def _few(words: list[str]) -> list[str]:
    rest = len(words) - _MOST_KINDS
    return words if rest <= 0 else [*words[:_MOST_KINDS], f"and {rest} more"]


def summary(parts: list[Choices]) -> list[str]:
    """A headline, and a line for the prior, for the noise and for each reason."""
    lowest = min(part.levels[0] for part in parts)
    highest = max(part.levels[1] for part in parts)
    levels = " to ".join(_distinct([f"{lowest:.3g}", f"{highest:.3g}"]))
    methods = " and ".join(_distinct(part.method for part in parts))
    origins = " and ".join(_distinct(part.origin for part in parts))
    priors = _distinct(prior for part in parts for prior in part.priors)
    noises = _distinct(noise for part in parts for noise in part.noises)
    return [
        f"method {methods}, origin {origins}, noise std {levels}",
        *([f"Prior: {', '.join(priors)}"] if priors else []),
        f"Noise: {'; '.join(_few(noises))}",
        *(f"Why: {reason}" for reason in _few(_distinct(part.reason for part in parts))),
    ]
