"""Covariances that a cosine transform makes diagonal."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Shape, as_parameter, as_table, scipy_for
from ..backends.portable import fft_threads
from .base import Covariance
from .spectra import RowMap, cosine_filter


def cosine_transform(x: Array, ndim: int) -> Array:
    """Orthonormal, along the last `ndim` axes."""
    return scipy_for(x, "fft").dctn(x, axes=range(-ndim, 0), norm="ortho", **fft_threads(x))


class CosineCov(Covariance):
    """A stationary signal that is reflected at its edges, whose cosines have these `power`s.

    Unlike a stationary covariance it has an exact inverse that costs two transforms.
    """

    def __init__(self, power: ArrayLike) -> None:
        self.power = as_parameter(power, "power")
        if not self.power.ndim or self.power.min() <= 0:
            raise ValueError("power must have the shape of a signal, and be above 0.")

    @property
    def std(self) -> Array:
        """Its mean square over the samples is exact."""
        return np.sqrt(self.power.mean())

    @classmethod
    def _fit(cls, groups: list[Array]) -> Self:
        table = as_table(groups, "CosineCov.fit")
        centred = table - table.mean(0, np.float64)
        return cls((cosine_transform(centred, table.ndim - 1) ** 2).mean(axis=0))

    @classmethod
    def nearest(cls, matrix: Array, shape: Shape, count: float) -> Self:
        half = cosine_transform(matrix.reshape(-1, *shape), len(shape)).reshape(matrix.shape)
        both = cosine_transform(half.T.reshape(-1, *shape), len(shape)).reshape(matrix.shape)
        return cls(np.diagonal(both).reshape(shape))

    def signal_ndim(self, shape: Shape) -> int:
        if shape[-self.power.ndim :] != self.power.shape:
            raise ValueError(
                f"The prior was fitted to signals of {self.power.shape}, but these have {shape}."
            )
        return int(self.power.ndim)

    def multiplier(self, shape: Shape) -> RowMap:
        return cosine_filter(self.power)

    def solver(self, shape: Shape) -> RowMap:
        return cosine_filter(1 / self.power)

    def _logdet(self, shape: Shape) -> float:
        return float(np.log(self.power).sum())

    def _sample(self, shape: Shape, count: int, rng: np.random.Generator) -> Array:
        return cosine_filter(np.sqrt(self.power))(rng.standard_normal((count, *shape)))

    def __repr__(self) -> str:
        return f"<CosineCov of std {math.sqrt(self.power.mean()):.4g}>"
