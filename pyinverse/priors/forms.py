"""The Gaussian and mixture forms that give a prior an exact posterior."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array, Shape
from ..covariances import Covariance


@dataclass(frozen=True, eq=False)
class MixtureForm:
    """K Gaussians over flattened signals of n samples."""

    weights: Array  # (K)
    means: Array  # (K, n)
    covs: Array  # (K, n, n)

    @property
    def components(self) -> int:
        return len(self.weights)

    def dense(self, shape: Shape) -> Self:
        return self

    def moments(self) -> tuple[Array, Array]:
        """The mean and covariance of the whole mixture."""
        mean = self.weights @ self.means
        offsets = self.means - mean
        return mean, np.tensordot(self.weights, self.covs, 1) + offsets.T * self.weights @ offsets


@dataclass(frozen=True, eq=False)
class GaussianForm:
    """One Gaussian, whose covariance keeps its structure."""

    mean: Array  # A number or a signal.
    cov: Covariance

    components = 1

    def mean_of(self, shape: Shape) -> Array:
        """The mean, broadcast to a signal."""
        try:
            flat = self.mean.ndim == 1 and self.mean.size == math.prod(shape)
            return np.broadcast_to(self.mean.reshape(shape) if flat else self.mean, shape)
        except ValueError:
            raise ValueError(
                f"The prior's mean has shape {self.mean.shape}, but signals have {shape}."
            ) from None

    def dense(self, shape: Shape) -> MixtureForm:
        """As a mixture of one."""
        return MixtureForm(
            weights=np.ones(1),
            means=self.mean_of(shape).reshape(1, -1),
            covs=self.cov.to_dense(shape)[None],
        )

    def rms_difference(self, shape: Shape) -> float:
        """The root mean square of ‖∇x‖, or of x itself if the covariance is not stationary."""
        lags = self.cov.lags(shape)
        if lags is None:
            return float(np.sqrt(np.mean(self.cov.std**2)))
        lags = np.pad(lags, 1)
        middle = np.array(lags.shape) // 2
        neighbours = [lags[tuple(middle + step)] for step in np.eye(len(shape), dtype=int)]
        return float(np.sqrt(2 * np.sum(lags[tuple(middle)] - neighbours)))


type Form = GaussianForm | MixtureForm
