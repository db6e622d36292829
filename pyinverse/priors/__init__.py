"""What is known of signals before they are observed."""

from .gaussian import GaussianPrior, as_gaussian_prior

__all__ = ["GaussianPrior", "as_gaussian_prior"]
