"""From what a caller passed as `prior` to a prior."""

from ..covariances import Covariance
from .base import Prior
from .gaussian import GaussianPrior

type PriorLike = Prior | Covariance


def as_prior(prior: object) -> Prior:
    """A covariance stands for the zero-mean Gaussian prior."""
    if isinstance(prior, Covariance):
        return GaussianPrior(0, prior)
    if not isinstance(prior, Prior):
        advice = " Wrap a denoiser as DenoiserPrior(fn, sigma)." if callable(prior) else ""
        raise TypeError(
            f"prior must be a prior, such as GaussianPrior.fit(X), not {type(prior).__name__}."
            + advice
        )
    return prior


def as_gaussian_prior(prior: object) -> GaussianPrior:
    gaussian = as_prior(prior)
    if not isinstance(gaussian, GaussianPrior):
        raise TypeError(f"prior must be a GaussianPrior, not {type(prior).__name__}.")
    return gaussian
