"""Posteriors in the coordinates that chains move in: ``x = anchor + T z``.

T is the preconditioner. For dense problems it also makes every quadratic term diagonal, and folds
into a network's outer layers, so that the kernels need no other matrix.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....arrays import Array, Constant, contiguous, to_device_of
from ....backends import backend_for
from ....backends.contract import Layer
from ....covariances import Covariance, GroupedCov, group_rows
from ....covariances.base import singular_error
from ....covariances.spectra import RowMap, cosine_filter, cosine_spectrum
from ....likelihoods import Likelihood
from ....linalg import LinAlgError
from ....linalg.semidefinite import stable_axes, symmetrized, triangular_inverse, whitener
from ....operators import Operator
from ....operators.structure import blur_of
from ....priors import Prior
from ....priors.network import between
from ... import tuning
from ...plan import choose_target
from ...stationary import stationary_lags


def _diagonal_in(basis: Array, matrix: Array) -> Array:
    return np.sum(basis * (matrix @ basis), axis=0)


@dataclass(frozen=True)
class Settings:
    chains: int
    rule: str = "simpson"
    precondition: bool = True
    # A denoiser's smoothed prior already holds σ² A Aᵀ of the noise, so take that out of it.
    absorb: bool = False
    spread: float = 1.0  # Of the signals, for a prior that does not know its own.


class Target(ABC):
    """For the observations `y`, which share one T.

    A `likelihood` is for one observation, and takes the place of Gaussian noise in the density.
    """

    layers: tuple[Layer, ...] | None = None  # Set where the fused kernel can take the steps.
    prior_is_quadratic = False  # Whether `anchored` already accounts for the whole prior.
    prior_curvature: Array | float
    unit: Array  # (observations or 1, n or 1): each element's step, for a step size of one.

    def __init__(
        self, A: Operator, y: Array, prior: Prior, settings: Settings, likelihood: Likelihood | None
    ) -> None:
        self.likelihood = likelihood
        self.A = A
        self.y = y
        self.prior = prior
        self.settings = settings
        guess = prior.curvature() if prior.gaussian is None else None
        self.prior_curvature = settings.spread**-2 if guess is None else guess
        self._absorbed = prior.sigma**2 if settings.absorb and not prior.has_density else 0.0

    @abstractmethod
    def reframe(self, prior_curvature: Array | float) -> None:
        """Choose T for this guess at the prior's negative Hessian."""

    @abstractmethod
    def to_signal(self, z: Array) -> Array: ...

    @abstractmethod
    def pull_back(self, gradient: Array) -> Array: ...

    def anchored(self, x: Array) -> tuple[Array, Array, Array]:
        """The centre, slope and curvature of `backends.contract.Chains`, for (chains, n)
        anchors."""
        zeros = np.zeros(x.shape, self.y.dtype, like=x)
        return zeros, zeros, zeros

    def gaussian_gradient(self, x: Array) -> Array | float:
        """Of the Gaussian log likelihood in z, as far as `anchored` leaves it out."""
        return 0.0

    def log_likelihood(self, x: Array) -> tuple[Array, Array]:
        """Of `likelihood` for (chains, *shape) signals, and its gradient in z."""
        assert self.likelihood is not None
        y = self.by_chain(self.y, len(x))
        prediction = self.A(x)
        gradient = self.A.adjoint(self.likelihood.gradient(y, prediction)).reshape(len(x), -1)
        return -self.likelihood.value(y, prediction), -self.pull_back(gradient)

    def by_chain(self, values: Array, chains: int) -> Array:
        """From a row for each observation, or one for all, to a row for each of `chains`."""
        return np.repeat(values, chains // len(values), axis=0)


class DenseTarget(Target):
    """`noise` is a covariance, or an array of each observation's own white level."""

    def __init__(
        self,
        A: Operator,
        y: Array,
        prior: Prior,
        noise: Covariance | Array,
        settings: Settings,
        likelihood: Likelihood | None = None,
    ) -> None:
        super().__init__(A, y, prior, settings, likelihood)
        self._dense = Constant(A.to_dense())
        n = A.shape[1]
        self._origin = np.zeros(n)
        self._precision = np.zeros((n, n))
        network = prior.layers()
        widths = [n, *(len(layer.bias) for layer in network)]
        self._fuses = likelihood is None and backend_for(y).fuses(widths, len(y) * settings.chains)
        if (gaussian := prior.gaussian) is not None:
            factor = whitener(gaussian.cov.to_dense(A.in_shape))
            if len(factor) < n:
                raise LinAlgError(
                    "The prior is singular, so it has no density. Use Posterior.sample."
                )
            self._origin = gaussian.mean_of(A.in_shape).ravel()
            self._precision = factor.T @ factor
            self.prior_curvature = self._precision
            self.prior_is_quadratic = likelihood is None
        elif network and self._fuses and not (settings.rule == "paper" and settings.precondition):
            self._origin = network[-1].bias
            self._precision = np.eye(n) / prior.sigma**2
        else:
            self._fuses = False
        self._levels = None if isinstance(noise, Covariance) else noise
        if isinstance(noise, Covariance):
            self._weighted = self._weighted_operator(noise)
        self.reframe(self.prior_curvature)

    def _kept(self, gains: Array) -> Array:
        return np.maximum(1 - self._absorbed * gains, tuning.LEAST_NOISE_KEPT)

    def _weighted_operator(self, noise: Covariance) -> Array:
        """``Se⁻¹ A``."""
        factor = whitener(noise.to_dense(self.A.out_shape))
        if len(factor) < self.A.shape[0]:
            raise singular_error(noise)
        white = factor @ self._dense.host
        if self._absorbed:
            gains, axes = np.linalg.eigh(white.T @ white)
            white = white @ (axes / self._kept(gains)) @ axes.T
        return factor.T @ white

    def reframe(self, prior_curvature: Array | float) -> None:
        self.prior_curvature = prior_curvature
        a = self._dense.host
        n = self.A.shape[1]
        guess = prior_curvature * np.eye(n) if np.ndim(prior_curvature) == 0 else prior_curvature
        if self._levels is None:
            of_data = symmetrized(a.T @ self._weighted)
            basis, curvature, total = self._own_basis(of_data + self._precision, of_data + guess)
            weighted = self._weighted
            self._weights = np.ones((1, 1))
        else:
            gains, basis = np.linalg.eigh(a.T @ a)
            weighted = a
            gains = gains.clip(0)
            levels = self._levels[:, None]
            self._weights = 1 / (levels * self._kept(gains / levels))
            curvature = self._weights * gains + np.diagonal(self._precision)
            total = self._weights * gains + _diagonal_in(basis, guess)
        self._curvature = np.atleast_2d(curvature)
        total = np.atleast_2d(total)
        total = np.maximum(total, 1e-14 * total.max())
        self.unit = (
            total if self.settings.precondition else total.max(axis=1, keepdims=True)
        ) ** -0.5
        self.basis = Constant(np.ascontiguousarray(basis))
        self.inverse = Constant(np.linalg.inv(basis))
        self._pull = Constant(weighted @ basis)
        self._prior_pull = Constant(self._precision @ basis)
        if self._fuses:
            self.layers = tuple(
                Layer(self._beside_y(w), self._beside_y(b), code)
                for w, b, code in self._network(basis)
            )

    def _beside_y(self, array: Array) -> Array:
        return contiguous(to_device_of(array, self.y), self.y.dtype)

    def _network(self, basis: Array) -> list[Layer]:
        if not self.prior.layers():
            return []
        out_of = basis.T / self.prior.sigma**2
        layers = between(self.prior.layers(), basis, self._origin, out_of, -out_of @ self._origin)
        layers[1:-1] = self.prior.layers_like(self.y)[1:-1]
        return layers

    def _own_basis(self, quadratic: Array, whole: Array) -> tuple[Array, Array, Array]:
        """T, and the diagonals in it of the quadratic terms and of the whole curvature."""
        if not self.settings.precondition:
            basis = stable_axes(quadratic)
            return basis, _diagonal_in(basis, quadratic), _diagonal_in(basis, whole)
        try:
            basis = triangular_inverse(np.linalg.cholesky(whole)).T
        except np.linalg.LinAlgError:
            values, axes = np.linalg.eigh(whole)
            basis = axes / np.sqrt(np.maximum(values, 1e-14 * values[-1]))
        ones = np.ones(len(basis))
        if np.array_equal(quadratic, whole):
            return basis, ones, ones
        basis = basis @ stable_axes(basis.T @ quadratic @ basis)
        return basis, _diagonal_in(basis, quadratic), ones

    def to_signal(self, z: Array) -> Array:
        return z @ self.basis.like(z).T

    def pull_back(self, gradient: Array) -> Array:
        return gradient @ self.basis.like(gradient)

    def anchored(self, x: Array) -> tuple[Array, Array, Array]:
        if self.likelihood is not None:
            return super().anchored(x)
        residual = (
            self.by_chain(self.y.reshape(len(self.y), -1), len(x)) - x @ self._dense.like(x).T
        )
        offset = x - to_device_of(self._origin, x)
        weights, curvature = (
            self.by_chain(to_device_of(rows, x), len(x))
            for rows in (self._weights, self._curvature)
        )
        slope = weights * (residual @ self._pull.like(x)) - offset @ self._prior_pull.like(x)
        dtype = self.y.dtype
        centre = offset @ self.inverse.like(x).T
        return contiguous(centre, dtype), contiguous(slope, dtype), contiguous(curvature, dtype)


class OperatorTarget(Target):
    """Forms no matrix. Under a blur, T is the filter that whitens a stationary posterior."""

    def __init__(
        self,
        A: Operator,
        y: Array,
        prior: Prior,
        noise: Covariance,
        settings: Settings,
        likelihood: Likelihood | None = None,
    ) -> None:
        super().__init__(A, y, prior, settings, likelihood)
        self._solve = noise.solver(A.out_shape)
        self._filter: RowMap | None = None
        self.gains: Array | None = None  # T's, in the cosine basis. None if T is the identity.
        blur = blur_of(A)
        curvature = float(np.mean(np.diagonal(np.atleast_2d(self.prior_curvature))))
        prior_spectrum: Array | float = curvature
        if (gaussian := prior.gaussian) is not None:
            power = cosine_spectrum(stationary_lags(gaussian.cov, A.in_shape), A.in_shape)
            prior_spectrum = 1 / np.maximum(power, 1e-14 * power.max())
        if blur is None or not settings.precondition:
            probe = np.random.default_rng(0).standard_normal((1, *A.in_shape))
            image = to_device_of(A(probe), y)
            curvature = float(np.vdot(image, self._solve(image))) / probe.size + float(
                np.mean(prior_spectrum)
            )
            self.unit = np.full((1, 1), curvature**-0.5)
            return
        lags = stationary_lags(noise, blur.grid)

        def spectra(shape: tuple[int, ...]) -> tuple[Array, Array]:
            gain, power = (cosine_spectrum(v, shape).clip(0) for v in (blur.autocorrelation, lags))
            power = np.maximum(power, 1e-14 * power.max())
            return gain, np.maximum(power - self._absorbed * gain, tuning.LEAST_NOISE_KEPT * power)

        gain, power = spectra(A.in_shape)
        self._data_spectrum = gain / power
        self.reframe(prior_spectrum)
        self.unit = np.ones((1, 1))
        if self._absorbed and blur.is_uniform and noise.unmasked.lags(blur.grid) is not None:
            self._solve = cosine_filter(1 / spectra(blur.grid)[1])

    def reframe(self, prior_curvature: Array | float) -> None:
        """The guess is a number, or a spectrum in the cosine basis."""
        self.prior_curvature = prior_curvature
        self.gains = (self._data_spectrum + prior_curvature) ** -0.5
        self._filter = cosine_filter(self.gains)

    def to_signal(self, z: Array) -> Array:
        if self._filter is None:
            return z
        return self._filter(z.reshape(-1, *self.A.in_shape)).reshape(z.shape)

    def pull_back(self, gradient: Array) -> Array:
        return self.to_signal(gradient)

    def gaussian_gradient(self, x: Array) -> Array:
        residual = self.by_chain(self.y, len(x)) - self.A(x.reshape(-1, *self.A.in_shape))
        return self.pull_back(self.A.adjoint(self._solve(residual)).reshape(x.shape))


def targets_for(
    A: Operator,
    y: Array,
    prior: Prior,
    noise: GroupedCov,
    settings: Settings,
    likelihood: Likelihood | None = None,
) -> Iterator[tuple[Any, Target]]:
    """Each set of rows that can share a target, with that target.

    With a `likelihood`, `noise` is a stand-in for each row, which only shapes the steps.
    """
    choice = choose_target(A, prior, noise)
    kind = OperatorTarget if choice == "operator" else DenseTarget
    if likelihood is not None:
        for row, group in enumerate(noise.labels):
            rows = slice(row, row + 1)
            yield rows, kind(A, y[rows], prior, noise[group], settings, likelihood.for_rows(row, 1))
    elif choice == "shared":
        assert noise.levels is not None
        yield slice(None), DenseTarget(A, y, prior, noise.levels[noise.labels], settings)
    else:
        for group, members in group_rows(noise.labels):
            yield members, kind(A, y[members], prior, noise[group], settings)
