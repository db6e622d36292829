"""The first and second moments of (x, y), on which every affine risk depends."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Array
from ..linalg.moments import Moments
from ..linalg.semidefinite import symmetrized, whitener


@dataclass(frozen=True)
class Statistics:
    """Dense and on the host. x and y are flattened."""

    A: Array
    mean_x: Array
    mean_y: Array
    Sx: Array
    Cxy: Array
    Cy: Array

    @classmethod
    def of_sample(cls, A: Array, moments: Moments) -> Self:
        """From the moments of y and x joined in that order."""
        m, joint = len(A), moments.covariance
        return cls(
            A, moments.mean[m:], moments.mean[:m], joint[m:, m:], joint[m:, :m], joint[:m, :m]
        )

    @classmethod
    def of_model(cls, A: Array, mean_x: Array, Sx: Array, Se: Array) -> Self:
        """For zero-mean noise that is independent of the signal."""
        Cxy = Sx @ A.T
        return cls(A, mean_x, A @ mean_x, Sx, Cxy, symmetrized(A @ Cxy) + Se)

    @cached_property
    def Cxe(self) -> Array:
        """cov(x, y − A x), which is zero where A is right."""
        return self.Cxy - self.Sx @ self.A.T

    @cached_property
    def Se(self) -> Array:
        return symmetrized(self.Cy - self.A @ (self.Cxy + self.Cxe))

    @property
    def noise_mean(self) -> Array:
        return self.mean_y - self.A @ self.mean_x

    @cached_property
    def whitener(self) -> Array:
        return whitener(self.Cy)

    @cached_property
    def lmmse(self) -> Array:
        return (self.Cxy @ self.whitener.T) @ self.whitener

    def intercept(self, W: Array) -> Array:
        return self.mean_x - W @ self.mean_y

    def risk(self, W: Array, b: Array | None = None) -> float:
        """``E‖W y + b − x‖²``, by default with the best b."""
        bias = 0 if b is None else np.sum((b - self.intercept(W)) ** 2)
        return max(0.0, float(np.trace(self.Sx) + np.vdot(W @ self.Cy - 2 * self.Cxy, W) + bias))
