"""Noise with heavy tails: clicks, hot pixels and other outliers."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Shape, as_parameter, require_positive, to_device_of
from .base import Likelihood, LocalQuadratic, row_sums

# Fitted to Gaussian noise of variance v, the squared scale is close to v × dof / (dof + this).
_GAUSSIAN_CORE = 1.8


class StudentNoise(Likelihood):
    """Independent noise from Student's t distribution, under which an outlier counts for little.

    Args:
        scale: A number, or one for each observation of the flattened batch. With None it is taken
            from the noise level of a Gaussian fit that leaves the outliers out.
        dof: The degrees of freedom. Fewer give heavier tails.

    Example:
        >>> y = [4, 5, 6, 500]
        >>> prior = pi.IsotropicCov(std=100)
        >>> pi.reconstruct(np.ones((4, 1)), y, prior, pi.StudentNoise(scale=1)).x.round()
        array([5.])
    """

    has_outliers = True

    def __init__(self, scale: ArrayLike | None = None, dof: float = 4) -> None:
        self.dof = require_positive(dof, "dof")
        self.needs_level = scale is None
        self.scale: Array | None = None
        if scale is not None:
            given = as_parameter(scale, "scale")
            if given.ndim > 1 or not (given > 0).all():
                raise ValueError("scale must be a number above 0, or one for each observation.")
            self.scale = given[()]

    @property
    def std(self) -> Array | float:
        """It is infinite up to two degrees of freedom, and NaN while the scale is open."""
        if self.scale is None:
            return math.nan
        return self.scale * (math.sqrt(self.dof / (self.dof - 2)) if self.dof > 2 else math.inf)

    def _scale_like(self, y: Array) -> Array:
        if self.scale is None:
            raise ValueError("This StudentNoise has no scale. Give one, or use a result's noise.")
        return to_device_of(np.reshape(self.scale, (-1, *[1] * (y.ndim - 1))), y, y.dtype)

    def value(self, y: Array, prediction: Array) -> Array:
        standard = ((prediction - y) / self._scale_like(y)).astype(np.float64)
        return (self.dof + 1) / 2 * row_sums(np.log1p(standard**2 / self.dof))

    def _weights(self, y: Array, prediction: Array) -> Array:
        """Each sample's expected precision, when t is written as a mixture of Gaussians."""
        return (self.dof + 1) / (self.dof * self._scale_like(y) ** 2 + (prediction - y) ** 2)

    def gradient(self, y: Array, prediction: Array) -> Array:
        return (prediction - y) * self._weights(y, prediction)

    def quadratic(self, y: Array, prediction: Array) -> LocalQuadratic:
        return LocalQuadratic(data=y, weights=self._weights(y, prediction))

    def information(self, y: Array, prediction: Array) -> Array:
        """The factor makes its mean Fisher's information."""
        return self._weights(y, prediction) * ((self.dof + 1) / (self.dof + 3))

    def checked(self, shape: Shape, count: int) -> Self:
        if self.scale is not None and self.scale.ndim and len(self.scale) != count:
            raise ValueError(f"noise describes {len(self.scale)} observations, but Y has {count}.")
        return self

    def taken(self, rows: slice | Array) -> Self:
        if self.scale is None or not self.scale.ndim:
            return self
        return type(self)(self.scale[rows], self.dof)

    def joined(self, parts: Sequence[Self]) -> Self:
        if not self.needs_level:
            return self
        return type(self)(np.array([part.scale for part in parts]), self.dof)

    def with_variances(self, variances: Array) -> Self:
        if not self.needs_level:
            return self
        scales = np.sqrt(variances * self.dof / (self.dof + _GAUSSIAN_CORE))
        return type(self)(scales[0] if (scales == scales[0]).all() else scales, self.dof)

    def __repr__(self) -> str:
        scale = None
        if self.scale is not None:
            scale = np.array2string(np.asarray(self.scale), precision=4, threshold=12)
        return f"StudentNoise(scale={scale}, dof={self.dof:g})"
