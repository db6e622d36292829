"""Total variation, and the differences that it is made of."""

import numpy as np

from ..arrays import Array, Shape, require_positive
from .base import Prior
from .gaussian import GaussianPrior


class TotalVariation(Prior):
    """The penalty ``weight × Σ ‖∇x‖``, which keeps edges sharp. It works through `admm`.

    By default `weight` is one over the root mean square of ∇x, under the Gaussian prior that
    fits the observations.
    """

    def __init__(self, weight: float | None = None) -> None:
        self.weight = None if weight is None else require_positive(weight, "weight")

    def require_score(self) -> None:
        raise TypeError("TotalVariation gives point estimates only. Use admm or deconvolve.")


def differences(x: Array) -> Array:
    """From (rows, *shape) to (axes, rows, *shape). The difference past an edge is zero."""
    result = np.empty((x.ndim - 1, *x.shape), x.dtype, like=x)
    for axis, plane in enumerate(result, 1):
        line, target = x.swapaxes(0, axis), plane.swapaxes(0, axis)
        np.subtract(line[1:], line[:-1], out=target[:-1])
        target[-1] = 0
    return result


def differences_adjoint(planes: Array) -> Array:
    result = np.zeros_like(planes[0])
    for axis, plane in enumerate(planes, 1):
        line, target = plane.swapaxes(0, axis), result.swapaxes(0, axis)
        target[1:] += line[:-1]
        target[:-1] -= line[:-1]
    return result


def differences_spectrum(shape: Shape) -> Array:
    """The eigenvalues of ``∇ᵀ∇``, whose eigenvectors are the cosine transform's."""
    return sum(
        np.ix_(*(4 * np.sin(np.pi / 2 * np.arange(n) / n) ** 2 for n in shape)), np.zeros(())
    )


def shrink_differences(planes: Array, threshold: Array) -> Array:
    """Shortens each sample's gradient by `threshold`: the penalty's proximal map."""
    relative = planes / threshold
    length = np.sqrt(np.einsum("a...,a...->...", relative, relative))
    return planes * (1 - 1 / np.maximum(length, 1))


def rms_difference(prior: GaussianPrior, shape: Shape) -> float:
    """The root mean square of ‖∇x‖, or of x itself for a prior that is not stationary."""
    lags = prior.cov.lags(shape)
    if lags is None:
        return float(np.sqrt(np.mean(prior.cov.std**2)))
    lags = np.pad(lags, 1)
    middle = np.array(lags.shape) // 2
    neighbours = [lags[tuple(middle + step)] for step in np.eye(len(shape), dtype=int)]
    return float(np.sqrt(2 * np.sum(lags[tuple(middle)] - neighbours)))
