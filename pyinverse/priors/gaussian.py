"""The Gaussian prior."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Cache,
    Constant,
    RandomLike,
    Shape,
    ShapeLike,
    as_array,
    as_examples,
    as_parameter,
    as_shape,
    as_table,
    require_choice,
    require_integer,
)
from ..covariances import (
    FAMILIES,
    CovarianceLike,
    FullCov,
    as_covariance,
    oas_weight,
    shrunk,
)
from ..covariances.independent import overall_mean
from ..covariances.spectra import cosine_filter, cosine_spectrum
from ..linalg.cg import signal_dots
from ..linalg.moments import Moments
from .base import DEFAULT_SMOOTHING, Prior
from .forms import GaussianForm
from .terms import CONVEX_OVERRELAXATION, Scale, Term, denoise_at

_LARGEST_FULL = 4096
_PLENTY = 10  # Examples for each sample of a signal.
# The variance at which ADMM denoises, over the product of the noise's and the signal's sizes.
_SPLITTING_VARIANCE = 0.3


class GaussianPrior(Prior):
    """Gaussian signals. Under Gaussian noise the estimate is linear, and the posterior is exact.

    Args:
        mean: A number, or a signal.
        cov: A covariance, or a matrix.

    Example:
        >>> prior = pi.GaussianPrior(10, pi.IsotropicCov(std=1))
        >>> pi.reconstruct(np.eye(2), [12, 6], prior, pi.IsotropicCov(std=1)).x
        array([11.,  8.])
    """

    form: GaussianForm
    has_density = True
    has_convex_terms = True
    needs_pilot = True

    def __init__(self, mean: ArrayLike, cov: CovarianceLike) -> None:
        self.mean = as_parameter(mean, "mean")
        self.cov = as_covariance(cov, "cov")
        self.form = GaussianForm(mean=self.mean, cov=self.cov)
        self._cache = Cache()

    @cached_property
    def sigma(self) -> float:  # type: ignore[override]
        """The noise level of its denoiser: a tenth of the signals' standard deviation."""
        return DEFAULT_SMOOTHING * float(np.sqrt(np.mean(self.cov.std**2)))

    @classmethod
    def fit(cls, X: ArrayLike, ndim: int = 1, family: str = "auto") -> Self:
        """Estimate the mean and the covariance from clean signals.

        Args:
            X: The examples, as an array or as a list of signals of any lengths.
            ndim: How many of the last axes make one signal.
            family: The kind of covariance: "isotropic", "diagonal", "full", "stationary" or
                "autoregressive". "auto" is "stationary" for examples that have over 4096 samples,
                differ in length or are fewer than ten, and otherwise "full". A full covariance is
                shrunk where examples are scarce.

        Returns:
            The fitted prior.

        Example:
            >>> X = np.random.default_rng(0).normal([0, 5], [1, 2], size=(5000, 2))
            >>> prior = pi.GaussianPrior.fit(X)
            >>> print(prior.mean[1].round(1), prior.cov.std.round(1))
            5.0 [1. 2.]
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
        moments = Moments.of(table.shape[:1], X=table)
        shape = table.shape[1:]
        matrix = moments.covariance
        if len(table) < _PLENTY * len(matrix):
            matrix = shrunk(matrix, oas_weight(matrix, len(table)))
        return cls(moments.mean.reshape(shape), FullCov(matrix, shape))

    def mean_of(self, shape: Shape) -> Array:
        """The mean, broadcast to a signal."""
        return self.form.mean_of(shape)

    def require_fit(self, shape: Shape) -> None:
        if self.mean.ndim:
            self.mean_of(shape)
        self.cov.signal_ndim(shape)

    def _signal_shape(self, x: ArrayLike) -> Shape:
        whole = as_array(x, "x").shape
        return as_shape(whole[-max(self.mean.ndim, self.cov.signal_ndim(whole)) :], "x's shape")

    def mean_like(self, x: Array) -> Array:
        """The mean, to broadcast against (rows, *shape) signals."""
        shape = x.shape[1:]
        return self._cache.get_or_make(
            shape, lambda: Constant(self.mean_of(shape) if self.mean.ndim else self.mean)
        ).like(x)

    def density_rows(self, x: Array) -> tuple[Array, Array]:
        centred = x - self.mean_like(x)
        score = -self.cov.solver(x.shape[1:])(centred)
        return signal_dots(centred, score, x.ndim - 1).reshape(-1) / 2, score

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        shape = x.shape[1:]
        mean = self.mean_like(x)
        smooth = self._cache.get_or_make((shape, sigma), lambda: self._smoother(shape, sigma))
        return mean + smooth(x - mean)

    def terms(self, scale: Scale) -> list[Term]:
        """The denoiser is the exact proximal map at any level, so the level sets only the pace."""
        assert scale.rms_difference is not None
        variance = _SPLITTING_VARIANCE * scale.rms_difference / np.sqrt(scale.precision)
        term = Term(
            proximal=lambda v, penalty: denoise_at(self.denoise_rows, v, penalty**-0.5),
            penalty=1 / variance,
            overrelaxation=CONVEX_OVERRELAXATION,
        )
        return [term]

    def _smoother(self, shape: Shape, sigma: float) -> Callable[[Array], Array]:
        """Exact, except that a large stationary signal is taken to be reflected at its edges."""
        n = math.prod(shape)
        lags = self.cov.lags(shape)
        if self.cov.is_independent:
            variances = self.cov.std**2
            gains = Constant(np.asarray(variances / (variances + sigma**2)))
            return lambda x: x * gains.like(x)
        if lags is not None and n > _LARGEST_FULL // 2:
            power = cosine_spectrum(lags, shape).clip(0)
            return cosine_filter(power / (power + sigma**2))
        S = self.cov.to_dense(shape)
        matrix = Constant(np.linalg.solve(S + sigma**2 * np.eye(n), S))
        return lambda x: (x.reshape(len(x), n) @ matrix.like(x)).reshape(x.shape)

    def sample(
        self, shape: ShapeLike, size: ShapeLike | None = None, rng: RandomLike = None
    ) -> Array:
        """Draw signals from the prior.

        Args:
            shape: The shape of one signal.
            size: How many to draw, or the shape of the batch. With None, one signal is drawn.
            rng: A seed or a `numpy.random.Generator`. With None, the draws differ each time.

        Returns:
            The signals, as (*size, *shape).

        Example:
            >>> pi.GaussianPrior(10, pi.IsotropicCov(std=1)).sample(3, size=5, rng=0).shape
            (5, 3)
        """
        return self.cov.sample(shape, size, rng) + self.mean_of(as_shape(shape))

    def __repr__(self) -> str:
        return f"<GaussianPrior with {self.cov!r}>"
