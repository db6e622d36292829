"""The posterior under a Gaussian prior, with no n × n matrix. Solves are in float64."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from ...arrays import Array, Cache, contiguous, row_slices, to_device_of
from ...covariances import AutoregressiveCov, Covariance, DiagonalCov, IsotropicCov
from ...covariances.base import RowMap
from ...covariances.spectra import cropped
from ...linalg import BandedCholesky, cholesky_banded
from ...linalg.cg import conjugate_gradients
from ...linalg.errors import warn_unconverged
from ...operators import Convolution, Operator, Toeplitz
from ...operators.structure import Blur, blur_of
from ...priors import GaussianPrior
from .stationary import StationaryModel

_WIDEST_BAND = 128
_MOST_ITERATIONS = 5000


class StructuredSolver(ABC):
    method: str
    converged, iterations = True, 0

    def __init__(self, A: Operator, prior: GaussianPrior, noise: Covariance) -> None:
        self.A, self.prior, self.noise = A, prior, noise
        self._cache = Cache()

    @cached_property
    def stationary(self) -> StationaryModel | None:
        return StationaryModel.of(self.A, self.prior.cov, self.noise)

    @abstractmethod
    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        """``Sx Aᵀ Cy⁻¹ y``. A `rough` one is good enough for a variance.

        `rounding` is y's relative precision, past which nothing is fitted.
        """

    def _iterate(self, apply: RowMap, b: Array, precondition: RowMap | None, rtol: float) -> Array:
        result = conjugate_gradients(apply, b, precondition, b.ndim - 1, rtol, _MOST_ITERATIONS)
        self.iterations = result.iterations
        if not result.converged:
            self.converged = False
            warn_unconverged(
                f"Conjugate gradients stopped at relative residual {result.residual.max():.1e}. "
                "The noise level may be too small for this operator."
            )
        return result.x

    def mean(self, y: Array) -> Array:
        x = np.empty((len(y), *self.A.in_shape), y.dtype, like=y)
        rounding = float(np.finfo(y.dtype).eps)
        for part in row_slices(y, sum(self.A.shape) // 2):
            rows = contiguous(y[part], np.float64)
            if self.prior.mean.any():
                mean = to_device_of(self.prior.mean_of(self.A.in_shape), rows)
                x[part] = self.estimate(rows - self.A(mean), rounding=rounding) + mean
            else:
                x[part] = self.estimate(rows, rounding=rounding)
        return x

    def errors(self, seeds: list[list[int]], like: Array, rough: bool = False) -> Array:
        """Draws of the estimate's error, whose distribution is the centred posterior."""
        generators = [np.random.default_rng(seed) for seed in seeds]
        x, e = (
            to_device_of(np.stack([cov.sample(shape, rng=rng) for rng in generators]), like)
            for cov, shape in ((self.prior.cov, self.A.in_shape), (self.noise, self.A.out_shape))
        )
        e += self.A(x)
        x -= self.estimate(e, rough)
        return x

    def draws(self, y: Array, numbers: Array, key: int) -> Array:
        draws = np.repeat(self.mean(y).reshape(len(y), -1), numbers.shape[1], axis=0)
        for part in row_slices(draws, sum(self.A.shape)):
            seeds = [[key, int(number)] for number in numbers.ravel()[part]]
            draws[part] += self.errors(seeds, y).reshape(len(seeds), -1)
        return draws.reshape(*numbers.shape, -1)

    def variance(self, error: float, like: Array) -> Array:
        from .variances import posterior_variance

        key = "variance", error, str(like.device)
        return self._cache.get_or_make(key, lambda: posterior_variance(self, error, like))


class _ObservationSolver(StructuredSolver):
    """Solves with ``Cy = A Sx Aᵀ + Se``, which needs the inverse of neither covariance."""

    @abstractmethod
    def _solve(self, y: Array, rough: bool, rounding: float) -> Array: ...

    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        return self.prior.cov.multiplier(self.A.in_shape)(
            self.A.adjoint(self._solve(y, rough, rounding))
        )


class ToeplitzSolver(_ObservationSolver):
    method = "toeplitz"

    @cached_property
    def _matrix(self) -> Toeplitz:
        assert self.stationary is not None
        lags, m = self.stationary.observed_lags, self.A.shape[0]
        half = lags[len(lags) // 2 :][:m]
        return Toeplitz(np.pad(half, (0, m - len(half))))

    def _solve(self, y: Array, rough: bool, rounding: float) -> Array:
        return self._matrix.solve(y)


class IterativeSolver(_ObservationSolver):
    method = "cg"

    @cached_property
    def _multiply(self) -> RowMap:
        A, model = self.A, self.stationary
        noise = self.noise.multiplier(A.out_shape)
        if model is None or not model.exact_signal or not model.blur.is_window:
            prior = self.prior.cov.multiplier(A.in_shape)
            return lambda v: A(prior(A.adjoint(v))) + noise(v)
        grid, mask = model.blur.grid, model.blur.mask
        lags = model.observed_lags if model.exact_noise else model.blurred_lags
        on_grid: Operator = Convolution(cropped(lags, grid), grid, "same")
        both = on_grid if mask is None else mask @ on_grid @ mask.T
        return both if model.exact_noise else lambda v: both(v) + noise(v)

    @cached_property
    def _precondition(self) -> RowMap | None:
        return None if self.stationary is None else self.stationary.preconditioner()

    def _solve(self, y: Array, rough: bool, rounding: float) -> Array:
        # The residual passes through the Wiener filter, so it need only be small beside the noise.
        noise = float(np.sqrt(np.mean(self.noise.std**2)))
        size = float(np.sqrt((y * y).reshape(len(y), -1).mean(axis=1).max()))
        rtol = min(
            max((0.03 if rough else 3e-3) * noise / (size or 1), 1e-10), 1e-3 if rough else 1e-4
        )
        return self._iterate(self._multiply, y, self._precondition, max(rtol, rounding))


class _SignalSolver(StructuredSolver):
    """Solves with the precision ``Aᵀ Se⁻¹ A + Sx⁻¹``."""

    def _pull(self, y: Array) -> Array:
        return self.A.adjoint(self.noise.solver(self.A.out_shape)(y))

    def _precision(self, x: Array) -> Array:
        return self._pull(self.A(x)) + self.prior.cov.solver(self.A.in_shape)(x)


class WholeResponseSolver(_SignalSolver):
    """For a full convolution it is the precision that is nearly Toeplitz, and Cy that is not."""

    method = "cg"

    @cached_property
    def _precondition(self) -> RowMap:
        assert self.stationary is not None
        return self.stationary.signal_preconditioner()

    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        rtol = 1e-5 if rough else 1e-8
        return self._iterate(self._precision, self._pull(y), self._precondition, rtol)


class BandedSolver(_SignalSolver):
    method = "banded"

    def __init__(self, A: Operator, prior: GaussianPrior, noise: Covariance, reach: int) -> None:
        super().__init__(A, prior, noise)
        self._reach = min(reach, A.shape[1] - 1)

    def _factor(self, like: Array) -> BandedCholesky:
        """Columns a whole band apart do not overlap, so one product with a comb reads them all."""
        n, reach = self.A.shape[1], self._reach
        bands, period = np.zeros((n, reach + 1), like=like), 2 * reach + 1
        for phase in range(min(period, n)):
            comb = np.zeros((1, n), like=like)
            comb[0, phase::period] = 1
            image = self._precision(comb)
            teeth = np.concatenate([image[0, phase:], np.zeros(period, like=like)])
            count = len(range(phase, n, period))
            bands[phase::period] = teeth[: count * period].reshape(count, period)[:, : reach + 1]
        return cholesky_banded(bands.T)

    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        return self._cache.get_or_make(str(y.device), lambda: self._factor(y)).solve(self._pull(y))


def _memory(cov: Covariance) -> float:
    """How many earlier samples a sample depends on."""
    if isinstance(cov, AutoregressiveCov) and cov.innovation_std:
        return len(cov.coefs)
    return 0 if isinstance(cov, IsotropicCov | DiagonalCov) and np.all(cov.std) else math.inf


def _band_reach(blur: Blur, prior: Covariance, noise: Covariance) -> float:
    convolution = blur.convolution
    if len(blur.grid) > 1 or convolution.boundary == "wrap" or (blur.mask and _memory(noise)):
        return math.inf
    return max(convolution.kernel.size - 1 + _memory(noise), _memory(prior))


def structured_solver(A: Operator, prior: GaussianPrior, noise: Covariance) -> StructuredSolver:
    """The fastest for the structure that these objects declare."""
    blur, toeplitz = blur_of(A), ToeplitzSolver(A, prior, noise)
    if blur is None:
        return IterativeSolver(A, prior, noise)
    model = toeplitz.stationary
    uniform = model is not None and model.exact_signal and model.exact_noise and not blur.mask
    if uniform and blur.is_window and len(blur.grid) == 1:
        return toeplitz
    reach, n = _band_reach(blur, prior.cov, noise), A.shape[1]
    # Where only the edges are irregular, a few iterations cost less than a long band's set-up.
    if reach <= _WIDEST_BAND and n * (reach + 1) <= (4e6 if uniform else 6e7):
        return BandedSolver(A, prior, noise, int(reach))
    whole = blur.convolution.mode == "full" and blur.convolution.boundary == "zero"
    if model and whole and len(blur.grid) == 1 and not blur.mask and model.is_invertible():
        return WholeResponseSolver(A, prior, noise)
    return IterativeSolver(A, prior, noise)
