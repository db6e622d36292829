"""The posterior under a Gaussian prior, with no n × n matrix. Solves are in float64."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ....arrays import Array, Cache, contiguous, row_slices, to_device_of
from ....backends.deferred import deferred_checks
from ....covariances import Covariance
from ....covariances.spectra import RowMap, cosine_filter, cropped
from ....linalg import cholesky_banded
from ....linalg.cg import conjugate_gradients
from ....linalg.errors import warn_unconverged
from ....operators import Convolution, Diagonal, Operator, Toeplitz
from ....operators.probing import cosine_gains
from ....priors.forms import GaussianForm
from ... import tuning
from ...circular import blurred_covariance, circular_preconditioner
from ...exact_choice import ExactChoice
from ...stationary import StationaryModel

# The typical ratio of signal to noise power under which a cosine solver starts, and the factor by
# which each later stage lowers the noise's variance.
_CLEAREST_START = 1e3
_QUIETING = 100.0


class StructuredSolver(ABC):
    """`iterations` and `tol` overrule the limit and the relative residual of any iteration."""

    draws_only_edges = False  # Whether `variance_parts` knows all that lies away from them.

    def __init__(
        self,
        A: Operator,
        prior: GaussianForm,
        noise: Covariance,
        choice: ExactChoice,
        iterations: int | None = None,
        tol: float | None = None,
    ) -> None:
        self.A = A
        self.prior = prior
        self.noise = noise
        self.choice = choice
        self.converged = True
        self.cache = Cache()
        self._iterations = iterations or tuning.CG_ITERATIONS
        self._tol = tol

    @cached_property
    def stationary(self) -> StationaryModel | None:
        return self.choice.model or StationaryModel.of(self.A, self.prior.cov, self.noise)

    @abstractmethod
    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        """``Sx Aᵀ Cy⁻¹ y``. A `rough` one is good enough for a variance.

        `rounding` is y's relative precision, past which nothing is fitted.
        """

    def _iterate(
        self,
        apply: RowMap,
        b: Array,
        precondition: RowMap | None,
        rtol: float,
        rough: bool,
        start: Array | None = None,
    ) -> Array:
        if self._tol:
            # A variance keeps the error of its few draws, however well each is solved.
            rtol = max(rtol, self._tol) if rough else self._tol
        result = conjugate_gradients(
            apply, b, precondition, b.ndim - 1, rtol, self._iterations, start
        )
        if not result.converged:
            self.converged = False
            warn_unconverged(
                f"Conjugate gradients stopped at relative residual {result.residual.max():.1e}. "
                "Raise iterations or tol. The noise level may be too small for this operator."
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
        estimate = self.estimate(self.A(x) + e, rough)
        return np.subtract(x, estimate, out=estimate)

    def variance_parts(self, like: Array) -> tuple[float, Callable[[list[list[int]]], Array]]:
        """The error's variance is this number, plus that of the draws for a list of seeds."""
        return 0.0, lambda seeds: self.errors(seeds, like, rough=True)

    def draws(self, y: Array, numbers: Array, key: int) -> Array:
        draws = np.repeat(self.mean(y).reshape(len(y), -1), numbers.shape[1], axis=0)
        for part in row_slices(draws, sum(self.A.shape)):
            seeds = [[key, int(number)] for number in numbers.ravel()[part]]
            draws[part] += self.errors(seeds, y).reshape(len(seeds), -1)
        return draws.reshape(*numbers.shape, -1)


class _ObservationSolver(StructuredSolver):
    """Solves with ``Cy = A Sx Aᵀ + Se``, which needs the inverse of neither covariance."""

    @abstractmethod
    def _solve(self, y: Array, rough: bool, rounding: float) -> Array: ...

    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        return self.prior.cov.multiplier(self.A.in_shape)(
            self.A.adjoint(self._solve(y, rough, rounding))
        )


class ToeplitzSolver(_ObservationSolver):
    @cached_property
    def _matrix(self) -> Toeplitz:
        assert self.stationary is not None
        lags = self.stationary.observed_lags
        m = self.A.shape[0]
        half = lags[len(lags) // 2 :][:m]
        return Toeplitz(np.pad(half, (0, m - len(half))))

    def _solve(self, y: Array, rough: bool, rounding: float) -> Array:
        return self._matrix.solve(y)


class IterativeSolver(_ObservationSolver):
    @cached_property
    def _multiply(self) -> RowMap:
        A = self.A
        model = self.stationary
        noise = self.noise.multiplier(A.out_shape)
        if (blurred := blurred_covariance(A, self.prior.cov)) is not None:
            return lambda v: blurred(v) + noise(v)
        if model is None or not model.exact_signal or not model.blur.is_window:
            prior = self.prior.cov.multiplier(A.in_shape)
            return lambda v: A(prior(A.adjoint(v))) + noise(v)
        grid = model.blur.grid
        mask = model.blur.mask
        holds_noise = model.exact_noise and model.blur.gain is None
        lags = model.observed_lags if holds_noise else model.blurred_lags
        on_grid: Operator = Convolution(cropped(lags, grid), grid, "same")
        both = on_grid if mask is None else mask @ on_grid @ mask.T
        if model.blur.gain is not None:
            gain = Diagonal(model.blur.gain)
            both = gain @ both @ gain
        return both if holds_noise else lambda v: both(v) + noise(v)

    @cached_property
    def _precondition(self) -> RowMap | None:
        if self.stationary is not None:
            return self.stationary.preconditioner()
        return circular_preconditioner(self.A, self.prior.cov, self.noise)

    def _solve(self, y: Array, rough: bool, rounding: float) -> Array:
        # The residual passes through the Wiener filter, so it need only be small beside the noise.
        noise = float(np.sqrt(np.mean(self.noise.std**2)))
        size = float(np.sqrt((y * y).reshape(len(y), -1).mean(axis=1).max()))
        share = tuning.ROUGH_CG_NOISE_SHARE if rough else tuning.CG_NOISE_SHARE
        loosest = tuning.LOOSEST_ROUGH_CG if rough else tuning.LOOSEST_CG
        rtol = min(max(share * noise / (size or 1), tuning.TIGHTEST_CG), loosest)
        return self._iterate(self._multiply, y, self._precondition, max(rtol, rounding), rough)


class _SignalSolver(StructuredSolver):
    """Solves with the precision ``Aᵀ Se⁻¹ A + Sx⁻¹``."""

    def _pull(self, y: Array) -> Array:
        return self.A.adjoint(self.noise.solver(self.A.out_shape)(y))

    def _precision(self, x: Array, loudness: float = 1) -> Array:
        """Times `loudness`, for a noise whose variance is so many times the real one's."""
        return self._pull(self.A(x)) + loudness * self.prior.cov.solver(self.A.in_shape)(x)


class WholeResponseSolver(_SignalSolver):
    """For a full convolution it is the precision that is nearly Toeplitz, and Cy that is not."""

    @cached_property
    def _precondition(self) -> RowMap:
        assert self.stationary is not None
        return self.stationary.signal_preconditioner()

    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        rtol = tuning.ROUGH_PRECISION_CG if rough else tuning.PRECISION_CG
        return self._iterate(self._precision, self._pull(y), self._precondition, rtol, rough)


class CosineSolver(_SignalSolver):
    """For any operator, under a prior that a cosine transform makes diagonal.

    Where the noise is faint, no residual shows what only the prior decides. So it solves under
    louder noises first, and each solution starts the next.
    """

    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        power = self.choice.cosine_power
        assert power is not None
        data = cosine_gains(self.A) * np.mean(self.noise.std**-2.0)
        excess = max(float(np.median(data * power)) / _CLEAREST_START, 1)
        pull = self._pull(y)
        x = None
        for stage in range(math.ceil(math.log(excess, _QUIETING)), -1, -1):
            loudness = _QUIETING**stage
            rtol = tuning.ROUGH_PRECISION_CG if rough else tuning.PRECISION_CG
            precondition = cosine_filter(1 / (data + loudness / power))
            apply = partial(self._precision, loudness=loudness)
            x = self._iterate(apply, pull, precondition, rtol, rough, x)
        return x


class BandedSolver(_SignalSolver):
    @deferred_checks()
    def _bands(self, like: Array) -> Array:
        """Columns a whole band apart do not overlap, so one product with a comb reads them all."""
        n = self.A.shape[1]
        reach = min(self.choice.band, n - 1)
        bands = np.zeros((n, reach + 1), like=like)
        period = 2 * reach + 1
        for phase in range(min(period, n)):
            comb = np.zeros((1, n), like=like)
            comb[0, phase::period] = 1
            image = self._precision(comb)
            teeth = np.concatenate([image[0, phase:], np.zeros(period, like=like)])
            count = len(range(phase, n, period))
            bands[phase::period] = teeth[: count * period].reshape(count, period)[:, : reach + 1]
        return bands.T

    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        factor = self.cache.get_or_make(str(y.device), lambda: cholesky_banded(self._bands(y)))
        return factor.solve(self._pull(y))
