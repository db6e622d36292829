"""The covariance of the samples that a mask keeps."""

from typing import Self

import numpy as np

from ..arrays import Array, Shape
from ..linalg import cg, cholesky
from ..operators import Mask
from .base import Covariance
from .independent import DiagonalCov
from .spectra import RowMap


class MaskedCov(Covariance):
    """`whole` describes the signal before `mask`, so that gaps keep their lengths."""

    def __init__(self, whole: Covariance, mask: Mask) -> None:
        self.whole, self.mask = whole, mask

    @property
    def std(self) -> Array:
        return np.broadcast_to(self.whole.std, self.mask.in_shape)[self.mask.keep]

    @classmethod
    def _fit(cls, groups: list[Array]) -> Self:
        raise TypeError("Fit the covariance of the whole signal, and mask that.")

    @classmethod
    def nearest(cls, matrix: Array, shape: Shape, count: float) -> Self:
        return cls._fit([])

    @property
    def unmasked(self) -> Covariance:
        return self.whole

    def signal_ndim(self, shape: Shape) -> int:
        return 1

    def multiplier(self, shape: Shape) -> RowMap:
        multiply = self.whole.multiplier(self.mask.in_shape)
        return lambda x: self.mask(multiply(self.mask.adjoint(x)))

    def solver(self, shape: Shape) -> RowMap:
        solve, multiply = self.whole.solver(self.mask.in_shape), self.multiplier(shape)
        return lambda x: cg(multiply, x, lambda r: self.mask(solve(self.mask.adjoint(r)))).x

    def _logdet(self, shape: Shape) -> float:
        return float(cholesky(self.to_dense(shape)).logdet())

    def _sample(self, shape: Shape, count: int, rng: np.random.Generator) -> Array:
        return self.mask(self.whole.sample(self.mask.in_shape, count, rng))


def masked(cov: Covariance, mask: Mask | None) -> Covariance:
    """The covariance of the samples that `mask` keeps, in its simplest form."""
    if mask is None or (cov.is_independent and np.ndim(cov.std) == 0):
        return cov
    if cov.is_independent:
        return DiagonalCov(std=mask(np.broadcast_to(cov.std, mask.in_shape)))
    return MaskedCov(cov, mask)
