"""Gaussian components in bases that make them diagonal."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Constant, row_slices
from ..arrays.convert import fits_float32
from ..linalg.semidefinite import triangular_inverse


def normalized(log_weights: Array) -> tuple[Array, Array]:
    """The weights that sum to one along the last axis, and the logarithm of their sum."""
    top = log_weights.max(axis=-1, keepdims=True)
    # The floor keeps subnormal numbers, which are slow, out of later products.
    weights = np.exp(np.maximum(log_weights - top, -50))
    total = weights.sum(axis=-1, keepdims=True)
    return weights / total, (top + np.log(total))[..., 0]


def _inverse_factors(covariances: Array) -> Array | None:
    try:
        lower = np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        return None
    pivots, diagonals = (np.diagonal(matrices, 0, 1, 2) for matrices in (lower, covariances))
    return triangular_inverse(lower) if (pivots**2 > 1e-12 * diagonals).all() else None


@dataclass(frozen=True)
class Evidence:
    """What some rows say of the components."""

    rows: slice
    weights: Array  # (rows, K): each component's posterior probability.
    log_density: Array  # (rows)
    solved: Array  # (rows, K, n): C⁻¹ (row − mean), in each component's basis.
    precisions: Array  # (rows or 1, K, n): the diagonal of C⁻¹ there.


class Components:
    """K Gaussians in n dimensions, with covariances ``C = covariance + noise × I``.

    ``bases[k]ᵀ covariance bases[k] = diag(values[k])``. With `any_noise` the bases are
    eigenvectors.
    Otherwise `noise` must be 0, and they are inverse Cholesky factors, which cost far less.
    """

    def __init__(self, weights: Array, means: Array, covariances: Array, any_noise: bool) -> None:
        self.count, self.n = means.shape
        log_weights = np.log(weights) - self.n / 2 * math.log(2 * math.pi)
        inverses = None if any_noise else _inverse_factors(covariances)
        if inverses is None:
            values, self.bases = np.linalg.eigh(covariances)
            self.singular = not (values[:, 0] > 1e-14 * values[:, -1]).all()
            self.values = np.maximum(values, 1e-14 * values.max() or 1e-30)
        else:
            self.values, self.bases, self.singular = np.ones_like(means), inverses.mT, False
            log_weights += np.log(np.diagonal(inverses, 0, 1, 2)).sum(axis=1)
        self._largest_value = float(self.values.max())
        centre = weights @ means
        self._centre, self._values = Constant(centre), Constant(self.values)
        self._log_weights = Constant(log_weights)
        self._bases = Constant(self.bases.transpose(1, 0, 2).reshape(self.n, -1))
        self._offsets = Constant(((means - centre)[:, None] @ self.bases)[:, 0])

    def weigh(self, x: Array, noise: Array | float) -> Iterator[Evidence]:
        """`noise` is one variance, or one for each row of the (rows, n) array x."""
        for part in row_slices(x, 4 * self.count * self.n):
            level = noise if isinstance(noise, float) else noise[part, None, None]
            precisions = 1 / (self._values.like(x)[None] + level)
            rotated = (x[part] - self._centre.like(x)) @ self._bases.like(x)
            rotated = rotated.reshape(-1, self.count, self.n)
            rotated -= self._offsets.like(x)
            solved = rotated * precisions
            distances = np.einsum("rkn,rkn->rk", rotated, solved)
            scores = self._log_weights.like(x) + (np.log(precisions).sum(axis=2) - distances) / 2
            yield Evidence(part, *normalized(scores), solved, precisions)

    def density(self, x: Array, noise: float) -> tuple[Array, Array]:
        """The log density of the mixture, and its gradient."""
        if x.dtype == np.float32 and not fits_float32(self._largest_value + noise):
            values, gradient = self.density(x.astype(np.float64), noise)
            return values.astype(x.dtype), gradient.astype(x.dtype)
        values, gradient = np.empty_like(x[:, 0]), np.empty_like(x)
        for evidence in self.weigh(x, noise):
            pulls = evidence.solved
            pulls *= -evidence.weights[:, :, None]
            values[evidence.rows] = evidence.log_density
            gradient[evidence.rows] = pulls.reshape(len(pulls), -1) @ self._bases.like(x).T
        return values, gradient
