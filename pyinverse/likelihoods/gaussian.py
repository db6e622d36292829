"""Gaussian noise of a known covariance."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Shape, as_array, require_finite, to_device_of, to_host
from ..covariances import Covariance, GroupedCov, as_covariance, masked
from ..operators import Mask
from .base import Likelihood, LocalQuadratic, row_sums


def known_noise(noise: object, shape: Shape, count: int | None) -> GroupedCov:
    """The covariances of `count` observations of `shape`; with None, of any number."""
    if isinstance(noise, str):
        raise ValueError("This needs a known noise covariance. To estimate one, use agem.")
    if isinstance(noise, GroupedCov):
        grouped = noise
    else:
        grouped = GroupedCov([as_covariance(noise, "noise")], np.zeros(count or 0, int), len(shape))
    if count not in (None, len(grouped.labels)):
        raise ValueError(f"noise describes {len(grouped.labels)} observations, but Y has {count}.")
    for group in range(len(grouped) if grouped.levels is None else 0):
        grouped[group].signal_ndim(shape)
    return grouped


def as_weights(weights: ArrayLike) -> Array:
    """Relative inverse variances, checked and on the host."""
    given = to_host(as_array(weights, "weights"))
    require_finite(given, "weights", "Give a missing sample the weight 0.")
    if (given < 0).any():
        raise ValueError(f"weights must not be negative, but they hold {given.min()}.")
    return given


class GaussianNoise(Likelihood):
    """Gaussian noise e, such that ``√weights × e`` has the covariance `cov`.

    Args:
        cov: A covariance, a matrix, or a `GroupedCov`.
        weights: Relative inverse variances, shaped like one observation or like all of them. A
            sample of weight 0 is missing, and may be NaN.

    Example:
        >>> pi.GaussianNoise(pi.IsotropicCov(std=2), weights=[1, 4, 0]).std
        array([ 2.,  1., inf])
    """

    def __init__(
        self, cov: Covariance | GroupedCov | ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        self.cov = cov if isinstance(cov, GroupedCov) else as_covariance(cov, "cov")
        self.weights = None if weights is None else as_weights(weights).astype(np.float64)

    @property
    def std(self) -> Array:
        """Of each sample. It is infinite for a missing one."""
        if self.weights is None:
            return self.cov.std
        with np.errstate(divide="ignore"):
            return self._std_by_row() / np.sqrt(self.weights)

    def _std_by_row(self) -> Array:
        if not isinstance(self.cov, GroupedCov):
            return np.asarray(self.cov.std)
        return self.cov.std[self.cov.labels] if len(self.cov) > 1 else self.cov.std[0]

    @property
    def covariance(self) -> GroupedCov | None:
        return self.cov if self.weights is None and isinstance(self.cov, GroupedCov) else None

    def _weights_like(self, y: Array) -> Array:
        return np.broadcast_to(to_device_of(self.weights, y, y.dtype), y.shape)

    def quadratic(self, y: Array, prediction: Array) -> LocalQuadratic:
        # One observation's model also serves many predictions of it, as a sampler's chains make.
        cov = known_noise(self.cov, y.shape[1:], None)
        if len(cov.labels) == 1:
            cov = GroupedCov([cov[cov.labels[0]]], cov.labels, cov.ndim)
        if self.weights is None:
            return LocalQuadratic(data=y, cov=cov)
        if not self.weights.all() and not all(cov[g].is_independent for g in range(len(cov))):
            raise ValueError(
                "Here correlated noise can have missing samples only if all signals miss the same "
                "ones. Take the signals one at a time, or use reconstruct."
            )
        weights = self._weights_like(y)
        return LocalQuadratic(data=np.where(weights > 0, y, 0), weights=weights, cov=cov)

    def value(self, y: Array, prediction: Array) -> Array:
        model = self.quadratic(y, prediction)
        residual = prediction - model.data
        return row_sums(residual * model.weigh(residual)) / 2

    def gradient(self, y: Array, prediction: Array) -> Array:
        model = self.quadratic(y, prediction)
        return model.weigh(prediction - model.data)

    def information(self, y: Array, prediction: Array) -> Array:
        """Correlations are left out."""
        precision = np.broadcast_to(to_device_of(self._std_by_row() ** -2.0, y, y.dtype), y.shape)
        return precision if self.weights is None else precision * self._weights_like(y)

    def checked(self, shape: Shape, count: int) -> Self:
        return type(self)(known_noise(self.cov, shape, count), self.weights)

    def taken(self, rows: slice | Array) -> Self:
        cov = self.cov
        weights = self.weights
        if isinstance(cov, GroupedCov):
            cov = cov.taken(rows)
        ndim = cov.ndim if isinstance(cov, GroupedCov) else max(1, np.ndim(cov.std))
        if weights is not None and weights.ndim > ndim:
            weights = weights.reshape(-1, *weights.shape[-ndim:])[rows]
        return type(self)(cov, weights)

    def weighted(self, mask: Mask | None, root: Array | None) -> Self:
        if mask is None:
            return self
        if not isinstance(self.cov, GroupedCov):
            return type(self)(masked(self.cov, mask))
        members = [masked(self.cov[group], mask) for group in range(len(self.cov))]
        return type(self)(GroupedCov(members, self.cov.labels))

    def public(self) -> Likelihood | Covariance | GroupedCov:
        cov = self.covariance
        return self if cov is None else cov.public()

    def __repr__(self) -> str:
        weights = "" if self.weights is None else f", weights of shape {self.weights.shape}"
        return f"<GaussianNoise with {self.cov!r}{weights}>"
