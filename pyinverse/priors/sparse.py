"""The penalty for signals that are zero in most places."""

import numpy as np

from ..arrays import Array, Shape, require_positive
from .base import Prior
from .terms import Scale, Term, absolute_term, soft_threshold

_FACTORS = (
    0.06,
    0.12,
    0.25,
    0.5,
    1.0,
    2.0,
    4.0,
)  # Of the usual weight, for the data to choose from.


class SparsePrior(Prior):
    """The penalty ``weight × Σ |x|``, for spikes and point sources. The estimate is the mode.

    Args:
        weight: In inverse units of the signal. By default it is chosen from the data under a
            convolution. So it is under other operators above 1024 samples.
            Otherwise, and in `admm`, it is the root of the data's
            precision for one sample: with white noise of level σ, a sample then stays zero unless
            the residual's correlation with its column of A reaches σ times that column's norm.

    Example:
        >>> spikes = np.zeros(300)
        >>> spikes[[100, 105]] = 5, 4
        >>> kernel = np.exp(-0.5 * (np.arange(-6, 7) / 1.5) ** 2)
        >>> y = np.convolve(spikes, kernel, "same") + np.random.default_rng(0).normal(0, 0.05, 300)
        >>> np.flatnonzero(pi.deconvolve(y, kernel, pi.SparsePrior()).x > 2)
        array([100, 105])
    """

    name = "sparse"
    has_convex_terms = True

    def __init__(self, weight: float | None = None) -> None:
        self.weight = None if weight is None else require_positive(weight, "weight")
        self.is_open = weight is None

    def variants(self, scale: Scale, shape: Shape) -> list[Prior]:
        if self.weight is not None:
            return [self]
        return [SparsePrior(factor * float(scale.precision.mean()) ** 0.5) for factor in _FACTORS]

    def terms(self, scale: Scale) -> list[Term]:
        return [absolute_term(self.weight or np.sqrt(scale.precision), scale)]

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        return soft_threshold(x, sigma**2 * (self.weight or 1 / sigma))

    def __repr__(self) -> str:
        return f"SparsePrior(weight={self.weight})"
