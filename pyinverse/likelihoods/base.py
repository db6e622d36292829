"""What solvers ask of a noise model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Array, Shape
from ..covariances import Covariance, GroupedCov
from ..operators import Mask


@dataclass(frozen=True)
class LocalQuadratic:
    """The Gaussian model ``√weights (data − A x) ~ N(0, cov)``, which has a likelihood's gradient
    at one prediction."""

    data: Array  # The working data, as (rows, *shape).
    weights: Array | None = None  # For each sample of each row. None is one.
    cov: GroupedCov | None = None  # None is the identity.

    def weigh(self, residual: Array) -> Array:
        """`residual` times the model's precision matrix."""
        if self.cov is None:
            return residual if self.weights is None else self.weights * residual
        if self.weights is None:
            return self.cov.solve_rows(residual)
        root = np.sqrt(self.weights)
        return root * self.cov.solve_rows(root * residual)


class InformationFormula(NamedTuple):
    """``function(prediction, *operands)``, which a `Formula` can trace."""

    function: Callable[..., Array]
    operands: tuple[Array | float, ...]


class Likelihood(ABC):
    """A noise model. `y` and `prediction` are unchecked (rows, *shape) arrays on one device.

    A new model needs only the abstract methods.

    Example:
        >>> noise = pi.StudentNoise(scale=1, dof=4)
        >>> noise.gradient(np.zeros((1, 2)), np.array([[1.0, 4.0]]))
        array([[1., 1.]])
    """

    # Whether a few samples may be far off, so that a first Gaussian guess must leave them out.
    has_outliers = False
    least_mean = -math.inf  # Below which a prediction is impossible.
    needs_level = False  # Whether its size is still to be set by `with_variances`.

    @property
    @abstractmethod
    def std(self) -> Array | float:
        """The noise's standard deviation."""

    @abstractmethod
    def value(self, y: Array, prediction: Array) -> Array:
        """Each row's negative log likelihood in float64, up to a term that depends only on `y`."""

    @abstractmethod
    def gradient(self, y: Array, prediction: Array) -> Array:
        """Of `value`, with respect to `prediction`."""

    @abstractmethod
    def quadratic(self, y: Array, prediction: Array) -> LocalQuadratic:
        """A model that is at least as curved as `value`, so that its minimum is a safe step."""

    @abstractmethod
    def information(self, y: Array, prediction: Array) -> Array:
        """The precision that each sample gives to its prediction, for uncertainties."""

    def information_formula(self, like: Array) -> InformationFormula | None:
        """`information`, if it depends on the prediction alone, for a solver to fuse."""
        return None

    @property
    def covariance(self) -> GroupedCov | None:
        """The covariance, if that is all there is to this model."""
        return None

    def mean_variance(self, y: Array) -> Array:
        """For each row, the variance of the white noise that stands in for it at the start."""
        return 1 / row_means(self.information(y, y))

    def checked(self, shape: Shape, count: int) -> Self:
        """This model for `count` observations of `shape`. Raises if it cannot describe them."""
        return self

    def for_rows(self, first: int, count: int) -> Self:
        """The model of these rows of the batch."""
        return self.taken(slice(first, first + count))

    def taken(self, rows: slice | Array) -> Self:
        """The same, for any rows."""
        return self

    def joined(self, parts: Sequence[Self]) -> Self:
        """The model of the batch, from the models that were used for each of its rows."""
        return self

    def with_variances(self, variances: Array) -> Self:
        """With what it left open filled in, from each observation's variance under the pilot."""
        return self

    def weighted(self, mask: Mask | None, root: Array | None) -> Self:
        """The model of ``root × mask(y)``, where ``root²`` holds relative inverse variances.

        Independent noise of one level stays as it is, since that product has one level again.
        """
        return self

    def without_baseline(self, level: float) -> Self:
        """The model of the observations once a baseline of about this `level` is taken off."""
        return self

    def public(self) -> "Likelihood | Covariance | GroupedCov":
        """As a result reports it."""
        return self


def row_sums(values: Array) -> Array:
    return values.reshape(len(values), -1).sum(axis=1, dtype=np.float64)


def row_means(values: Array) -> Array:
    return row_sums(values) / values[0].size
