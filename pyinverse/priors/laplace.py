"""The Laplace prior."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Constant, as_parameter, require_positive, scipy_for
from .base import DEFAULT_SMOOTHING, Prior
from .terms import Scale, Term, absolute_term


class LaplacePrior(Prior):
    """Independent samples of density ``exp(−|x − mean| / scale)``, which suits sparse signals.

    Args:
        scale: The mean distance of a sample from `mean`.
        mean: A number or a signal.

    Example:
        >>> pi.LaplacePrior(scale=2).score([3, -1])
        array([-0.5,  0.5])
    """

    has_density = True
    has_convex_terms = True

    def __init__(self, scale: float, mean: ArrayLike = 0.0) -> None:
        self.scale = require_positive(scale, "scale")
        self.mean = as_parameter(mean, "mean")
        self.sigma = DEFAULT_SMOOTHING * math.sqrt(2) * self.scale
        self._mean = Constant(self.mean)

    def density_rows(self, x: Array) -> tuple[Array, Array]:
        centred = x - self._mean.like(x)
        distance = abs(centred).reshape(len(x), -1).sum(axis=1, dtype=np.float64)
        return -distance / self.scale, -np.sign(centred) / self.scale

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        """The posterior mean under white noise of `sigma`."""
        centred = (x - self._mean.like(x)) / sigma
        pull = sigma / self.scale
        log_cdf = scipy_for(x, "special").log_ndtr
        log_odds = log_cdf(centred - pull) - log_cdf(-centred - pull) - 2 * pull * centred
        return x - sigma * pull * np.tanh(log_odds / 2)

    def terms(self, scale: Scale) -> list[Term]:
        """The mode is sparse, whereas the denoiser gives the mean, which is not."""
        return [absolute_term(1 / self.scale, scale, centre=self.mean)]
