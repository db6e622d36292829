"""Mixtures of Gaussians."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    RandomLike,
    as_examples,
    as_generator,
    as_parameter,
    as_table,
    map_rows,
    require_integer,
)
from ..covariances import CovarianceLike, FullCov, as_covariance
from ..linalg import LinAlgError
from ..progress import Callback, Progress
from .base import DEFAULT_SMOOTHING, Prior
from .components import Components
from .forms import MixtureForm
from .mixture_fit import fit_mixture


class MixturePrior(Prior):
    """A mixture of K Gaussians, for short signals. It has an exact posterior.

    Args:
        weights: The K components' positive weights, which are scaled to sum to one.
        means: Their means, as (K, *shape).
        covs: Their covariances, or matrices over flattened signals.

    Example:
        >>> prior = pi.MixturePrior([1, 1], [[-3], [3]], [[[1]], [[1]]])
        >>> prior.denoise([5], sigma=1).round(2)
        array([4.])
    """

    form: MixtureForm
    has_density = True

    def __init__(
        self, weights: ArrayLike, means: ArrayLike, covs: Sequence[CovarianceLike] | Array
    ) -> None:
        given = as_parameter(weights, "weights", ndim=1)
        self.means = as_parameter(means, "means")
        if not (given > 0).all():
            raise ValueError("weights must all be positive.")
        if self.means.ndim < 2 or not len(given) == len(self.means) == len(covs):
            raise ValueError(
                f"For {len(given)} weights, means must be ({len(given)}, n) and covs as many; "
                f"they are {self.means.shape} and {len(covs)}."
            )
        self.weights = given / given.sum()
        self.shape = self.means.shape[1:]
        self.covs = np.stack([as_covariance(cov, "covs").to_dense(self.shape) for cov in covs])
        self.form = MixtureForm(weights=self.weights, means=self.flat_means, covs=self.covs)
        self.guide = self
        self.ndim = self.means.ndim - 1
        self.sigma = DEFAULT_SMOOTHING * math.sqrt(np.diagonal(self.moments()[1]).mean())

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        rng: RandomLike = 0,
        *,
        components: int | None = None,
        ndim: int = 1,
        progress: bool = False,
        callback: Callback | None = None,
    ) -> Self:
        """Estimate a mixture from clean examples, by EM.

        Args:
            X: The examples, all of one shape.
            rng: A seed or a `numpy.random.Generator`. With None, the result differs each time.
            components: How many Gaussians to fit. By default held-out likelihood chooses.
            ndim: How many last axes make one signal.
            progress: Whether to show a progress bar.
            callback: A function that is called with a report as the work goes on.

        Returns:
            The fitted prior.

        Example:
            >>> X = np.random.default_rng(0).normal([[-5], [5]], 1, size=(200, 2, 1))
            >>> np.sort(pi.MixturePrior.fit(X, components=2).means.ravel()).round()
            array([-5.,  5.])
        """
        table = as_table(as_examples(X, "X", require_integer(ndim, "ndim")), "MixturePrior.fit")
        if components is not None and require_integer(components, "components") > len(table) // 2:
            raise ValueError(f"{components} components need at least {2 * components} examples.")
        with Progress("mixture", None, progress, callback) as report:
            weights, means, covs = fit_mixture(
                table.reshape(len(table), -1), components, as_generator(rng), report
            )
        return cls(weights, means.reshape(-1, *table.shape[1:]), covs)

    @property
    def flat_means(self) -> Array:
        """The means as (K, n)."""
        return self.means.reshape(len(self.means), -1)

    def moments(self) -> tuple[Array, Array]:
        """Compute the mean and covariance of the whole mixture.

        Returns:
            The mean (n) and the covariance (n, n), over flattened signals.

        Example:
            >>> prior = pi.MixturePrior([1, 1], [[-3], [3]], [[[1]], [[1]]])
            >>> prior.moments()
            (array([0.]), array([[10.]]))
        """
        return self.form.moments()

    @cached_property
    def _components(self) -> Components:
        return Components(self.weights, self.flat_means, self.covs, any_noise=True)

    def density_rows(self, x: Array) -> tuple[Array, Array]:
        if self._components.singular:
            raise LinAlgError(
                "A component is singular, so the prior has no density. Use reconstruct."
            )
        values, gradient = self._components.density(x.reshape(len(x), -1), 0.0)
        return values, gradient.reshape(x.shape)

    def curvature(self) -> Array:
        parts = self._components
        return np.tensordot(self.weights, parts.bases / parts.values[:, None] @ parts.bases.mT, 1)

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        """The posterior mean under white noise of `sigma`."""
        score = self._components.density(x.reshape(len(x), -1), sigma**2)[1]
        return x + sigma * (sigma * score.reshape(x.shape))  # σ² may not fit float32.

    def log_density(self, x: ArrayLike) -> Array:
        """Compute the logarithm of the density.

        Args:
            x: Signals, with any batch axes in front.

        Returns:
            One value for each signal.

        Example:
            >>> prior = pi.MixturePrior([1, 1], [[-3], [3]], [[[1]], [[1]]])
            >>> prior.log_density([[0], [3]]).round(2)
            array([-5.42, -1.61])
        """

        def fill(rows: Array, out: Array, members: Array | None) -> bool:
            with np.errstate(invalid="ignore", over="ignore"):
                out[...] = self.density_rows(rows)[0] if len(rows) else 0
            return bool(np.isfinite(out).all())

        return map_rows(fill, x, "x", self.means.shape[1:], ())

    def sample(self, size: int, rng: RandomLike = None) -> Array:
        """Draw signals.

        Args:
            size: The number of draws.
            rng: A seed or a `numpy.random.Generator`. With None, the result differs each time.

        Returns:
            A float64 array of shape ``(size, *shape)``.

        Example:
            >>> prior = pi.MixturePrior([1, 1], [[-3], [3]], [[[1]], [[1]]])
            >>> prior.sample(5, rng=0).shape
            (5, 1)
        """
        generator = as_generator(rng)
        shape = self.means.shape[1:]
        chosen = generator.choice(
            len(self.weights), require_integer(size, "size", 0), p=self.weights
        )
        draws = self.means[chosen]
        for k in np.unique(chosen):
            draws[chosen == k] += FullCov(self.covs[k]).sample(
                shape, np.sum(chosen == k), generator
            )
        return draws

    def __repr__(self) -> str:
        return f"<MixturePrior of {len(self.weights)} components over {self.shape}>"
