"""The Gaussian prior."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Moments,
    Shape,
    as_examples,
    as_parameter,
    as_shape,
    as_table,
    require_choice,
    require_integer,
)
from ..covariances import FAMILIES, Covariance, FullCov, as_covariance, oas_weight, shrunk
from ..covariances.independent import overall_mean

_LARGEST_FULL = 4096
_PLENTY = 10  # Examples for each sample of a signal.


class GaussianPrior:
    """Signals with this `mean`, a number or a signal, and covariance `cov`."""

    def __init__(self, mean: ArrayLike, cov: Any) -> None:
        self.mean, self.cov = as_parameter(mean, "mean"), as_covariance(cov, "cov")

    @classmethod
    def fit(cls, X: Any, ndim: int = 1, family: str = "auto") -> Self:
        """Estimate from example signals, whose last `ndim` axes are one signal.

        `family` names the covariance. "auto" is "stationary" for examples that are long, of
        several lengths or fewer than ten, and otherwise "full", shrunk where examples are scarce.
        """
        require_choice(family, "family", ["auto", *FAMILIES])
        groups = as_examples(X, "X", require_integer(ndim, "ndim"))
        if family == "auto":
            uniform = len(groups) == 1 and len(groups[0]) >= 10
            family = "full" if uniform and groups[0][0].size <= _LARGEST_FULL else "stationary"
        if family in ("isotropic", "stationary", "autoregressive"):
            return cls(overall_mean(groups), FAMILIES[family]._fit(groups))
        table = as_table(groups, f"A {family} prior")
        if family == "diagonal":
            return cls(table.mean(0, np.float64), FAMILIES[family]._fit(groups))
        moments, shape = Moments.of(table.shape[:1], X=table), table.shape[1:]
        matrix = moments.covariance
        if len(table) < _PLENTY * len(matrix):
            matrix = shrunk(matrix, oas_weight(matrix, len(table)))
        return cls(moments.mean.reshape(shape), FullCov(matrix, shape))

    def mean_of(self, shape: Shape) -> Array:
        """The mean, broadcast to a signal."""
        try:
            flat = self.mean.ndim == 1 and self.mean.size == math.prod(shape)
            return np.broadcast_to(self.mean.reshape(shape) if flat else self.mean, shape)
        except ValueError:
            raise ValueError(
                f"The prior's mean has shape {self.mean.shape}, but signals have {shape}."
            ) from None

    def sample(self, shape: Any, size: Any = None, rng: Any = None) -> Array:
        draws: Array = self.cov.sample(shape, size, rng) + self.mean_of(as_shape(shape))
        return draws

    def __repr__(self) -> str:
        return f"<GaussianPrior with {self.cov!r}>"


def as_gaussian_prior(prior: Any) -> GaussianPrior:
    """A covariance stands for the zero-mean prior."""
    if isinstance(prior, Covariance):
        return GaussianPrior(0, prior)
    if not isinstance(prior, GaussianPrior):
        raise TypeError(f"prior must be a GaussianPrior, not {type(prior).__name__}.")
    return prior
