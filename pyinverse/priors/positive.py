"""Signals that are bright on a dark ground."""

import numpy as np

from ..arrays import Shape, require_integer, require_positive
from .base import Prior
from .terms import Scale

_STEPS = np.unique(np.geomspace(3, 240, 21).round().astype(int)).tolist()
# In samples. Finer blobs fit the noise sooner, and gain nothing on a scene that is well sampled.
_FINEST_GRAIN = 0.7
_COARSEST_GRAIN = 3.0
_GRAIN_SHARE = 0.17  # Of the length that a linear filter resolves.
_MOST_STEPS = (240, 160, 100)  # In 1-D, 2-D and 3-D.


class PositivePrior(Prior):
    """Signals that stay above their lower bound, or zero, and have detail only where bright.

    It suits stars, fluorescence and spectral lines, under a kernel with no negative tap. The
    estimate takes accelerated Richardson-Lucy steps from a flat signal, and stops early.

    Args:
        steps: How many. By default they stop where the estimated error is least.
        grain: The signal is a sum of Gaussian blobs of this standard deviation, in samples. By
            default it is 0.7, or more under a wide kernel if the steps are chosen too.

    Example:
        >>> line = 900 * np.exp(-0.5 * ((np.arange(400) - 200) / 1.5) ** 2) + 1
        >>> kernel = np.hanning(21) / np.hanning(21).sum()
        >>> counts = np.random.default_rng(0).poisson(np.convolve(line, kernel, "same"))
        >>> int(pi.deconvolve(counts, kernel, pi.PositivePrior()).x.argmax())
        200
    """

    name = "positive"
    needs_blur = True
    needs_positive_kernel = True

    def __init__(self, steps: int | None = None, grain: float | None = None) -> None:
        self.steps = None if steps is None else require_integer(steps, "steps")
        self.multiplicative_steps = self.steps
        self.is_open = steps is None
        self.given_grain = grain
        self.grain = (
            _FINEST_GRAIN if grain is None else require_positive(grain, "grain", or_zero=True)
        )

    def variants(self, scale: Scale, shape: Shape) -> list[Prior]:
        if self.steps is not None:
            return [self]
        most = _MOST_STEPS[len(shape) - 1]
        grain = self.grain
        if self.given_grain is None:
            resolved = max(scale.seen_share, 1e-6) ** (-1 / len(shape))
            grain = float(np.clip(_GRAIN_SHARE * resolved, _FINEST_GRAIN, _COARSEST_GRAIN))
        return [PositivePrior(steps, grain) for steps in _STEPS if steps <= most]

    def __repr__(self) -> str:
        return f"PositivePrior(steps={self.steps}, grain={self.grain:g})"
