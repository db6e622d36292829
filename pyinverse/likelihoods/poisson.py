"""The noise of counted photons or particles."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from ..arrays import Array, Constant, as_parameter, require_positive
from ..backends.fusion import Formula
from ..operators import Mask
from .base import InformationFormula, Likelihood, LocalQuadratic, row_means, row_sums

# In counts. Below this rate the likelihood goes on as a parabola, so that a prediction that strays
# to zero or beyond is pulled back, and no sample gets an infinite weight.
_LEAST_RATE = 0.05


def _counts(values: Array, root: Array | float, gain: float, dark: float) -> Array:
    return values / (root * gain) + dark


def _information(prediction: Array, root: Array | float, gain: float, dark: float) -> Array:
    return 1 / (gain**2 * np.maximum(_counts(prediction, root, gain, dark), _LEAST_RATE))


def _quadratic(
    prediction: Array, y: Array, root: Array | float, gain: float, dark: float
) -> tuple[Array, Array]:
    # Fisher scoring overshoots where a count is far above its rate, so there the weight is the
    # true curvature, which is larger by this factor.
    rate = _counts(prediction, root, gain, dark)
    ratio = np.maximum(_counts(y, root, gain, dark) / np.maximum(rate, _LEAST_RATE), 1)
    excess = np.where(rate > _LEAST_RATE, ratio, 1)
    data = prediction + (y - prediction) / excess
    return data, excess * _information(prediction, root, gain, dark)


_INFORMATION = Formula(_information)
_QUADRATIC = Formula(_quadratic)


class PoissonNoise(Likelihood):
    """Counts, of variance ``gain × (mean − offset) + read_std²``.

    Read noise is taken as so many further counts, which is the shifted Poisson model.

    Args:
        gain: The observation's units for one count.
        read_std: The standard deviation of the noise in the dark.
        offset: The observation's mean in the dark. ``A x`` includes it.
        std: The noise's root mean square, which a result fills in from the data. It is only
            reported. By default it is that in the dark.

    Example:
        >>> result = pi.deconvolve([7, 12, 9, 8], [0.5, 0.5], noise=pi.PoissonNoise(), origin=0)
        >>> result.noise.std
        3.0
    """

    def __init__(
        self, gain: float = 1, read_std: float = 0, offset: float = 0, *, std: float | None = None
    ) -> None:
        self.gain = require_positive(gain, "gain")
        self.read_std = require_positive(read_std, "read_std", or_zero=True)
        self.offset = float(as_parameter(offset, "offset", ndim=0))
        self._std = self.read_std if std is None else require_positive(std, "std", or_zero=True)
        self._root: Constant | None = None  # Of the weights that the samples were multiplied by.

    @property
    def std(self) -> float:
        return self._std

    @property
    def least_mean(self) -> float:  # type: ignore[override]
        return self.offset

    def _units(self, like: Array) -> tuple[Array | float, float, float]:
        """The root of the weights, the gain, and the counts that a value of zero stands for."""
        root = 1.0 if self._root is None else self._root.like(like)
        return root, self.gain, (self.read_std / self.gain) ** 2 - self.offset / self.gain

    def _counts(self, values: Array) -> Array:
        return _counts(values, *self._units(values))

    def value(self, y: Array, prediction: Array) -> Array:
        counts = self._counts(y.astype(np.float64))
        rate = self._counts(prediction.astype(np.float64))
        above = np.maximum(rate, _LEAST_RATE)
        losses = above - counts - counts * np.log(above / np.maximum(counts, _LEAST_RATE))
        losses += ((rate - counts) ** 2 - (above - counts) ** 2) / (2 * _LEAST_RATE)
        return row_sums(losses if self._root is None else losses * self._root.like(losses) ** 2)

    def information(self, y: Array, prediction: Array) -> Array:
        return _INFORMATION(prediction, *self._units(prediction))

    def information_formula(self, like: Array) -> InformationFormula | None:
        is_own = type(self).information is PoissonNoise.information
        return InformationFormula(_information, self._units(like)) if is_own else None

    def gradient(self, y: Array, prediction: Array) -> Array:
        return (prediction - y) * self.information(y, prediction)

    def quadratic(self, y: Array, prediction: Array) -> LocalQuadratic:
        data, weights = _QUADRATIC(prediction, y, *self._units(prediction))
        return LocalQuadratic(data=data, weights=weights)

    def mean_variance(self, y: Array) -> Array:
        return self.gain**2 * np.maximum(row_means(self._counts(y)), _LEAST_RATE)

    def with_variances(self, variances: Array) -> Self:
        fitted = copy.copy(self)
        fitted._std = math.sqrt(variances.mean())
        return fitted

    def joined(self, parts: Sequence[Self]) -> Self:
        return self.with_variances(np.array([part.std**2 for part in parts]))

    def weighted(self, mask: Mask | None, root: Array | None) -> Self:
        scaled = copy.copy(self)
        scaled._root = None if root is None else Constant(root)
        return scaled

    def without_baseline(self, level: float) -> Self:
        shifted = copy.copy(self)
        shifted.offset -= level
        return shifted

    def public(self) -> Self:
        return self.weighted(None, None)

    def __repr__(self) -> str:
        return (
            f"PoissonNoise(gain={self.gain:.6g}, read_std={self.read_std:.6g}, "
            f"offset={self.offset:.6g})"
        )
