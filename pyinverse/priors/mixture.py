"""Mixtures of Gaussians."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    as_examples,
    as_generator,
    as_parameter,
    as_table,
    map_rows,
    require_integer,
)
from ..covariances import FullCov, as_covariance
from ..linalg import LinAlgError
from ..progress import Callback, Progress
from .base import DEFAULT_SMOOTHING, Prior
from .components import Components
from .forms import MixtureForm
from .mixture_fit import fit_mixture


class MixturePrior(Prior):
    """K Gaussians, with `weights` (K), `means` (K, *shape) and `covs`: K covariances or
    matrices."""

    form: MixtureForm
    has_density = True

    def __init__(self, weights: ArrayLike, means: ArrayLike, covs: Any) -> None:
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
        rng: Any = 0,
        *,
        components: int | None = None,
        ndim: int = 1,
        progress: bool = False,
        callback: Callback | None = None,
    ) -> Self:
        """By EM. Unless given, the number of `components` is chosen by held-out likelihood."""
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
        return self.means.reshape(len(self.means), -1)

    def moments(self) -> tuple[Array, Array]:
        """The mean and covariance of the whole mixture, over flattened signals."""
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
        score = self._components.density(x.reshape(len(x), -1), sigma**2)[1]
        return x + sigma**2 * score.reshape(x.shape)

    def log_density(self, x: ArrayLike) -> Array:
        """Of each signal in `x`."""

        def fill(rows: Array, out: Array, members: Array | None) -> bool:
            with np.errstate(invalid="ignore", over="ignore"):
                out[...] = self.density_rows(rows)[0] if len(rows) else 0
            return bool(np.isfinite(out).all())

        return map_rows(fill, x, "x", self.means.shape[1:], ())

    def sample(self, size: int, rng: Any = None) -> Array:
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
