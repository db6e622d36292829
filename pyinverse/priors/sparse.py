"""The penalty for signals that are zero in most places."""

import numpy as np

from ..arrays import Array, require_positive
from .base import Prior
from .terms import Scale, Term, absolute_term, soft_threshold


class SparsePrior(Prior):
    """The penalty ``weight × Σ |x|``, for spikes and point sources. It gives point estimates.

    By default `weight` is the root of the data's precision for one sample. Under a blur and white
    noise of level σ, a sample then stays zero unless the residual's correlation with the kernel
    reaches ``σ ‖kernel‖``.
    """

    has_convex_terms = True

    def __init__(self, weight: float | None = None) -> None:
        self.weight = None if weight is None else require_positive(weight, "weight")

    def terms(self, scale: Scale) -> list[Term]:
        return [absolute_term(self.weight or np.sqrt(scale.precision), scale)]

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        return soft_threshold(x, sigma**2 * (self.weight or 1 / sigma))

    def __repr__(self) -> str:
        return f"SparsePrior(weight={self.weight})"
