"""Covariances of samples that are independent of each other."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Constant, Shape, as_parameter, as_table, row_chunks
from .base import Covariance, singular_error
from .spectra import RowMap


def overall_mean(groups: list[Array]) -> float:
    """Of all samples of all examples."""
    total = sum(float(group.sum(dtype=np.float64)) for group in groups)
    return total / sum(group.size for group in groups)


def _squared_deviations(table: Array, mean: Any) -> Array:
    chunks = row_chunks(table.shape[:1], table, dtype=np.float64)
    return sum((((chunk - mean) ** 2).sum(axis=0) for (chunk,) in chunks), np.zeros(()))


class _IndependentCov(Covariance):
    is_independent = True

    def __init__(self, *, std: ArrayLike | None = None, var: ArrayLike | None = None) -> None:
        if (std is None) == (var is None):
            raise TypeError(f"{type(self).__name__} takes exactly one of std= and var=.")
        name = "var" if std is None else "std"
        given = as_parameter(var if std is None else std, name)
        if given.min() < 0:
            raise ValueError(f"{name} must not be negative, but it holds {given.min()}.")
        self._variances = Constant(np.asarray(given if std is None else given**2))
        self._check_ndim(given.ndim)

    def _check_ndim(self, ndim: int) -> None:
        if (ndim == 0) != isinstance(self, IsotropicCov):
            raise ValueError("IsotropicCov takes one number, and DiagonalCov one for each sample.")

    @property
    def var(self) -> Array:
        """The variance of each sample; it broadcasts against a signal."""
        return self._variances.host.copy()[()]

    @property
    def std(self) -> Array:
        return np.sqrt(self._variances.host)

    @property
    def memory(self) -> float:
        return 0 if self._variances.host.all() else math.inf

    def spectrum(self, grid: Shape) -> Array:
        variances = self._variances.host
        return np.array(variances.mean() if variances.ndim else variances, ndmin=len(grid))

    def signal_ndim(self, shape: Shape) -> int:
        own = self._variances.host.shape
        if len(own) > len(shape) or any(
            length not in (1, wanted)
            for length, wanted in zip(own[::-1], shape[::-1], strict=False)
        ):
            raise ValueError(f"A DiagonalCov of shape {own} does not fit signals of {shape}.")
        return max(1, len(own))

    def multiplier(self, shape: Shape) -> RowMap:
        return lambda x: x * self._variances.like(x)

    def solver(self, shape: Shape) -> RowMap:
        if not self._variances.host.all():
            raise singular_error(self)
        return lambda x: x / self._variances.like(x)

    def _logdet(self, shape: Shape) -> float:
        with np.errstate(divide="ignore"):
            return math.prod(shape) * float(np.log(self._variances.host).mean())

    def _sample(self, shape: Shape, count: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((count, *shape)) * self.std


class IsotropicCov(_IndependentCov):
    """White noise of one level. Give exactly one of the two arguments, by name.

    Args:
        std: The standard deviation of every sample.
        var: Its square.

    Example:
        >>> pi.IsotropicCov(var=0.01)
        IsotropicCov(std=0.1)
    """

    @classmethod
    def _fit(cls, groups: list[Array]) -> Self:
        mean, count = overall_mean(groups), sum(group.size for group in groups)
        return cls(var=sum(_squared_deviations(group, mean).sum() for group in groups) / count)

    @classmethod
    def nearest(cls, matrix: Array, shape: Shape, count: float) -> Self:
        return cls(var=max(0, np.trace(matrix) / len(matrix)))

    def lags(self, shape: Shape) -> Array:
        return np.full((1,) * len(shape), self.var)

    def __repr__(self) -> str:
        return f"IsotropicCov(std={self.std:.6g})"


class DiagonalCov(_IndependentCov):
    """Independent samples, each with its own level. Give exactly one argument, by name.

    Args:
        std: The standard deviations, as an array that broadcasts against a signal.
        var: Their squares.

    Example:
        >>> pi.DiagonalCov(std=[1, 3]).to_dense(2)
        array([[1., 0.],
               [0., 9.]])
    """

    @classmethod
    def _fit(cls, groups: list[Array]) -> Self:
        table = as_table(groups, "DiagonalCov.fit")
        return cls(var=_squared_deviations(table, table.mean(0, np.float64)) / len(table))

    @classmethod
    def nearest(cls, matrix: Array, shape: Shape, count: float) -> Self:
        return cls(var=np.maximum(0, np.diagonal(matrix)).reshape(shape))

    def __repr__(self) -> str:
        return f"DiagonalCov(std={np.array2string(self.std, precision=4, threshold=12)})"
