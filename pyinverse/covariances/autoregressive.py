"""Noise that is a linear function of its own past."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Cache,
    Constant,
    Shape,
    as_array,
    as_examples,
    as_parameter,
    require_integer,
    require_positive,
    to_host,
)
from ..operators import Convolution, Toeplitz
from .base import Covariance, singular_error
from .independent import overall_mean
from .lattice import fit_error_filter, lower_orders, products_of_examples, products_of_matrix
from .spectra import RowMap

_MOST_COEFS = 64


class AutoregressiveCov(Covariance):
    """The stationary process ``e[t] = Σ coefs[k] e[t-1-k] + innovation``, along the last axis.

    Args:
        coefs: The weights of the past samples, the latest first. The process must be stable.
        innovation_std: The standard deviation of the white noise that drives it.

    Example:
        >>> print(pi.AutoregressiveCov([0.8], innovation_std=0.6).std.round(6))
        1.0
    """

    def __init__(self, coefs: ArrayLike, innovation_std: float = 1.0) -> None:
        given = np.atleast_1d(to_host(as_array(coefs, "coefs")))
        self.coefs = as_parameter(given, "coefs", 1) if given.size else np.ones(0)
        self.innovation_std = require_positive(innovation_std, "innovation_std", or_zero=True)
        self.error_filter = np.append(1, -self.coefs)
        self._orders = lower_orders(self.error_filter, self.innovation_std**2)
        self._cache = Cache()

    @classmethod
    def from_error_filter(cls, error_filter: Array, variance: float) -> Self:
        """The process that `error_filter`, which starts with 1, whitens to `variance`."""
        return cls(-error_filter[1:], math.sqrt(max(variance, 0)))

    @property
    def std(self) -> Array:
        return np.sqrt(self._orders[0][1])

    @classmethod
    def fit(cls, samples: ArrayLike, ndim: int = 1, order: int | None = None) -> Self:
        """Estimate the process from stretches of it. Their mean is removed.

        Args:
            samples: An array whose rows are stretches, or a list of stretches of any lengths.
            ndim: How many last axes make one stretch. It must be 1.
            order: The number of coefficients. By default the Bayesian information criterion
                chooses it.

        Returns:
            The fitted covariance.

        Example:
            >>> noise = pi.AutoregressiveCov([0.8]).sample(20_000, rng=0)
            >>> pi.AutoregressiveCov.fit(noise, order=1).coefs.round(1)
            array([0.8])
        """
        if ndim != 1:
            raise ValueError("AutoregressiveCov runs along one axis. For images use StationaryCov.")
        order = None if order is None else require_integer(order, "order", minimum=0)
        return cls._fit(as_examples(samples, "samples", 1), order)

    @classmethod
    def _fit(
        cls,
        groups: list[Array],
        order: int | None = None,
        most: int = _MOST_COEFS,
        bayesian: bool = True,
    ) -> Self:
        products = products_of_examples(groups, overall_mean(groups))
        length = max(group.shape[1] for group in groups)
        count = sum(group.size for group in groups) / length
        return cls.from_error_filter(
            *fit_error_filter(products, length, count, order, most, bayesian)
        )

    @classmethod
    def nearest(
        cls,
        matrix: Array,
        shape: Shape,
        count: float,
        order: int | None = None,
        bayesian: bool = True,
    ) -> Self:
        n, lines = shape[-1], math.prod(shape[:-1])
        within_line = np.einsum("aiaj->ij", matrix.reshape(lines, n, lines, n)) / lines
        products = products_of_matrix(within_line)
        fitted = fit_error_filter(products, n, count * lines, order, _MOST_COEFS, bayesian)
        return cls.from_error_filter(*fitted)

    @property
    def memory(self) -> float:
        return len(self.coefs) if self.innovation_std else math.inf

    def signal_ndim(self, shape: Shape) -> int:
        return 1

    def autocovariance(self, length: int) -> Array:
        """Compute the covariance of two samples at each distance.

        Args:
            length: The most lags to give.

        Returns:
            The covariances from lag 0 on. Those so small that rounding hides them are left off.

        Example:
            >>> pi.AutoregressiveCov([0.8], innovation_std=0.6).autocovariance(3)
            array([1.  , 0.8 , 0.64])
        """
        lags = [self._orders[0][1]]
        for error_filter, _ in self._orders[1:]:
            lags.append(-float(error_filter[:0:-1] @ lags))
        known = np.array(lags)
        while len(known) < length and abs(known[-len(lags) :]).max() > 1e-17 * lags[0]:
            more = self._continued(known[None], np.zeros((1, max(64, len(known)))))
            known = np.append(known, more)
        return known[: min(length, np.flatnonzero(abs(known) >= 1e-17 * lags[0])[-1] + 1)]

    def _continued(self, past: Array, innovations: Array) -> Array:
        from scipy.linalg import hankel
        from scipy.signal import lfilter

        if not len(self.coefs):
            return innovations
        state = past[:, : -len(self.coefs) - 1 : -1] @ hankel(self.coefs)
        return lfilter([1.0], self.error_filter, innovations, zi=state)[0]

    def lags(self, shape: Shape) -> Array:
        half = self.autocovariance(max(shape[-1], 1 << 16))
        return np.append(half[:0:-1], half).reshape((1,) * (len(shape) - 1) + (-1,))

    def _column(self, n: int) -> Array:
        half = self.autocovariance(n)
        return np.pad(half, (0, n - len(half)))

    def multiplier(self, shape: Shape) -> RowMap:
        return self._cache.get_or_make(shape[-1], lambda: Toeplitz(self._column(shape[-1])))

    def _dense(self, shape: Shape) -> Array:
        return Toeplitz(self._column(shape[-1])).to_dense()

    def _head(self, n: int) -> Array:
        """The rows of the whitening matrix for the first samples, whose past is too short."""
        size = min(n, len(self.coefs))
        head = np.zeros((size, size))
        for order, (error_filter, variance) in enumerate(self._orders[:size]):
            head[order, : order + 1] = error_filter[::-1] / math.sqrt(variance)
        return head

    def solver(self, shape: Shape) -> RowMap:
        if not self.innovation_std:
            raise singular_error(self)
        n, order = shape[-1], len(self.coefs)

        def parts() -> tuple[Constant, Convolution | None]:
            head, taps = self._head(n), self.error_filter / self.innovation_std
            return Constant(head.T @ head), Convolution(taps, n, "valid") if n > order else None

        head, whiten = self._cache.get_or_make(("solver", n), parts)

        def solve(x: Array) -> Array:
            result = np.zeros_like(x) if whiten is None else whiten.adjoint(whiten(x))
            result[..., :order] += x[..., :order] @ head.like(x)
            return result

        return solve

    def _logdet(self, shape: Shape) -> float:
        with np.errstate(divide="ignore"):
            logs = np.log([variance for _, variance in self._orders[: shape[-1]]])
        return float(logs[:-1].sum() + (shape[-1] - len(logs) + 1) * logs[-1])

    def _sample(self, shape: Shape, count: int, rng: np.random.Generator) -> Array:
        draws, order = rng.standard_normal((count, *shape)), len(self.coefs)
        for t, (error_filter, variance) in enumerate(self._orders[: min(order, shape[-1])]):
            draws[:, t] = math.sqrt(variance) * draws[:, t] - draws[:, :t] @ error_filter[:0:-1]
        if shape[-1] > order:
            innovations = self.innovation_std * draws[:, order:]
            draws[:, order:] = self._continued(draws[:, :order], innovations)
        return draws

    def __repr__(self) -> str:
        coefs = np.array2string(self.coefs, precision=4, threshold=12, separator=", ")
        return f"AutoregressiveCov({coefs}, innovation_std={self.innovation_std:.6g})"
