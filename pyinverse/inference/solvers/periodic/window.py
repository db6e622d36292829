"""Rows that share a fitted model, as the iterative solvers on the periodic grid see them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ....arrays import Array, to_device_of, to_host
from ....arrays.convert import fits_float32
from ....backends.arithmetic import add, multiply, row_means, subtract
from ....backends.fourier import filtered
from ....backends.fusion import Formula
from ....covariances import Covariance
from ....covariances.spectra import frequency_axes
from ....likelihoods import Likelihood
from ....priors.terms import Bounds, Differences, Scale, per_row
from ... import tuning
from ..exact.level import is_level_visible, without_offset
from .border import Border
from .grid import PeriodicBlur, beside, border_widths, spectral_mean, spectral_means

_error = Formula(lambda precision, noise, signal: precision * noise * signal)


@Formula
def _extra(precision: Array, least: float) -> Array:
    return np.maximum(1 / np.maximum(precision, 1 / (tuning.LARGEST_EXTRA * least)) - least, 0)


@Formula
def _where_exact(solved: Array, observed: Array, extra: Array, variance: float) -> Array:
    return np.where(extra > tuning.NEGLIGIBLE_EXTRA * variance, solved, observed)


class Spectra:
    """A stationary signal and noise, on the grid about observations of `shape`, and on the device
    of `like`."""

    def __init__(
        self,
        kernel: Array,
        shape: tuple[int, ...],
        signal: Covariance,
        noise: Covariance,
        like: Array,
        further_room: int = 0,
    ) -> None:
        widths = tuple(w + further_room for w in border_widths(kernel, shape, signal, noise))
        self.blur = PeriodicBlur.around(kernel, shape, widths, like)
        self.signal = self.blur.spectrum(signal)
        gain = self.blur.gain.mean(axis=0) if self.blur.is_bank else self.blur.gain
        floor = tuning.QUIETEST_FITTED * self.mean(multiply(gain, self.signal))
        self.noise = np.maximum(self.blur.spectrum(noise), floor)
        self.is_white = self.noise.size == 1
        self.precision = self.blur.precision(self.signal, self.noise)
        # On the host, to broadcast against the rows.
        self.sees_level = is_level_visible(self.blur.level_shares, signal)
        self._covariances = signal, noise

    def repeated(self, times: int) -> "Spectra":
        """For the rows, so many times over."""
        blur = self.blur
        if not blur.is_bank:
            return self
        kernels = np.concatenate([blur.kernel] * times)
        return Spectra(kernels, blur.shape, *self._covariances, blur.like)

    def mean(self, values: Array) -> float:
        return spectral_mean(values, self.blur.grid)

    @property
    def hidden(self) -> Array:
        """The noise's share of the observation's power."""
        return multiply(self.precision, self.noise)

    @property
    def error(self) -> Array:
        """The spectrum of the Wiener filter's error."""
        return _error(self.precision, self.noise, self.signal)

    @cached_property
    def error_variance(self) -> float:
        return self.mean(self.error)

    @cached_property
    def noise_variance(self) -> float:
        return self.mean(self.noise)

    @cached_property
    def scale(self) -> Scale:
        ndim = len(self.blur.grid)
        roughness = Differences().power_gain(frequency_axes(self.blur.grid, self.signal))
        return Scale(
            precision=per_row(self.mean(self.blur.gain / self.noise), ndim),
            rms_difference=per_row(math.sqrt(self.mean(multiply(roughness, self.signal))), ndim),
            seen_share=max(1 - self.mean(self.hidden), 0),
            wraps=True,
        )


def _fits_float32(spectra: Spectra) -> bool:
    """The kernel's gain lies between the noise and the signal's error."""
    return fits_float32(spectra.noise_variance, spectra.error_variance)


@dataclass(frozen=True, eq=False)
class Window:
    """Signals here are (rows, *grid), in the data's units."""

    spectra: Spectra
    y: Array  # (rows, *shape), with a first guess in each gap, and without any offset.
    weights: Array | None = None  # (1 or rows, *shape), up to one. Zero is a missing sample.
    likelihood: Likelihood | None = None  # If the noise is not the Gaussian one of the spectra.
    bounds: Bounds | None = None  # They broadcast against the grid.

    @classmethod
    def of(cls, spectra: Spectra, y: Array, weights: Array | None) -> "Window":
        if not _fits_float32(spectra):
            y = y.astype(np.float64)
        if not spectra.sees_level.all():
            y = np.where(to_device_of(spectra.sees_level, y), y, without_offset(y))
        return cls(spectra, y, None if weights is None else to_device_of(weights, y, y.dtype))

    @classmethod
    def predicted_by(cls, spectra: Spectra, x: Array, weights: Array | None) -> "Window":
        """With the blur of these signals in place of observations."""
        blur = spectra.blur
        return cls.of(spectra, filtered(x, beside(blur.transfer, x), out=blur.shape), weights)

    @property
    def blur(self) -> PeriodicBlur:
        return self.spectra.blur

    def at_least_precision(self) -> "Window":
        """In float32, if that rounds far below the noise."""
        rounding = (float(abs(self.y).max()) * float(np.finfo(np.float32).eps)) ** 2
        if not _fits_float32(self.spectra) or rounding > tuning.NEGLIGIBLE_ROUNDING * float(
            self.spectra.noise.min()
        ):
            return self
        return self.of(self.spectra, self.y.astype(np.float32), self.weights)

    def with_perturbed_rows(self, changes: list[Array]) -> "Window":
        """The rows as they are, and then again with each of the `changes` added."""
        weights = self.weights
        if weights is not None and len(weights) > 1:
            weights = np.concatenate([weights] * (1 + len(changes)))
        y = np.concatenate([self.y] + [self.y + c for c in changes])
        return replace(self, spectra=self.spectra.repeated(1 + len(changes)), y=y, weights=weights)

    @cached_property
    def level(self) -> Array:
        """Of each signal, to broadcast against it."""
        passed = np.where(self.spectra.sees_level, self.blur.summed(self.blur.kernel), np.inf)
        return (row_means(self.y) / to_device_of(passed, self.y)).astype(self.y.dtype)

    @cached_property
    def _transfer(self) -> Array:
        return beside(self.blur.transfer, self.y)

    def blurred(self, x: Array) -> Array:
        return filtered(x, self._transfer)

    def predicted(self, x: Array) -> Array:
        """The seen part of its blur."""
        return filtered(x, self._transfer, out=self.blur.shape)

    def with_model(self, likelihood: Likelihood | None, bounds: Bounds | None) -> "Window":
        """Neither bears on the pilot, so that is not solved again."""
        window = replace(self, likelihood=likelihood, bounds=bounds)
        vars(window).update(vars(self) | vars(window))
        return window

    def with_weights(self, weights: Array) -> "Window":
        """Its pilot starts from this one's."""
        window = replace(self, weights=to_device_of(weights, self.y, self.y.dtype))
        vars(window)["pilot"] = window._pilot_from(self.pilot.filled)
        return window

    def left_out_errors(self, places: tuple[Array, ...]) -> Array:
        """By how much the sample at each of these places exceeds what all the others predict."""
        spectra = self.spectra
        innovation = self.pilot.innovation
        diagonals = spectral_means(spectra.precision, self.blur.grid)
        pulls = to_host(filtered(innovation, beside(spectra.precision, innovation))[places])
        return np.asarray(pulls / to_host(diagonals)[places[0] % len(diagonals)])

    def clipped(self, x: Array, out: Array = None) -> Array:
        return x if self.bounds is None else self.bounds.clipped(x, out)

    def local_model(self, prediction: Array) -> tuple[Array, Array | None]:
        """The working data of a Gaussian model at this prediction of y, and each sample's
        precision. That is None if all have just the stationary noise."""
        if self.likelihood is None:
            unit = 1 / self.spectra.noise_variance
            return self.y, None if self.weights is None else unit * self.weights
        quadratic = self.likelihood.quadratic(self.y, prediction)
        assert quadratic.weights is not None
        if self.weights is None:
            return quadratic.data, quadratic.weights
        return quadratic.data, quadratic.weights * self.weights

    @cached_property
    def pilot(self) -> "GaussianStep":
        """The posterior mean under the stationary signal and the stationary noise."""
        return self._pilot_from(self.blur.embedded(self.y))

    def _pilot_from(self, filled: Array) -> "GaussianStep":
        step = GaussianStep(replace(self, likelihood=None), filled)
        step.solve_stationary(self.y, tuning.PILOT_ITERATIONS)
        return step


class GaussianStep:
    """Posterior means under stationary priors. Each starts from the last one's unseen samples."""

    def __init__(self, window: Window, filled: Array) -> None:
        self.window = window
        self.filled = filled  # The observation on the whole grid, without its extra noise.
        self.x = filled  # The last mean.
        self.innovation = filled  # Its `filled`, less what the prior's mean predicts.

    def _noise_and_extra(self, precision: Array | None) -> tuple[Array | float, Array | None]:
        """The stationary noise, and each sample's further variance."""
        spectra = self.window.spectra
        if precision is None:
            return spectra.noise, None
        if self.window.likelihood is None:
            return spectra.noise, _extra(precision, spectra.noise_variance)
        # A few very precise samples must not set the scale for all.
        typical = precision.mean() + 2 * precision.var() ** 0.5
        least = 1 / float(np.minimum(typical, precision.max()))
        return least, _extra(precision, least)

    def solve_stationary(self, prediction: Array, iterations: int | None) -> Array:
        """Under the window's own prior. The noise is weighed at the `prediction` of y."""
        window = self.window
        expected = window.level * window.blur.passed(window.y)
        return self.solve(window.level, expected, window.spectra.signal, prediction, iterations)

    def solve(
        self,
        mean: Array,
        expected: Array,
        spectrum: Array,
        prediction: Array,
        iterations: int | None,
    ) -> Array:
        """For a prior about `mean`, whose blur is `expected`. Both broadcast against the grid."""
        window = self.window
        blur = window.blur
        spectra = window.spectra
        data, precision = window.local_model(prediction)
        noise, extra = self._noise_and_extra(precision)
        residual = subtract(self.filled, expected)
        observed = None
        if extra is not None:
            observed = subtract(data, np.broadcast_to(expected, residual.shape)[blur.seen])
            variance = spectra.noise_variance if noise is spectra.noise else noise
            seen = residual[blur.seen]
            _where_exact(seen, observed, extra, variance, out=seen)
        is_own = spectrum is spectra.signal and noise is spectra.noise
        whitening = spectra.precision if is_own else blur.precision(spectrum, noise)
        self.innovation = Border(blur, whitening, residual, extra).fill(
            residual, observed, iterations
        )
        self.filled = add(self.innovation, expected)
        gains = blur.adjoint_gains(multiply(whitening, spectrum), residual)
        change = filtered(self.innovation, gains)
        self.x = add(change, mean, out=change)
        return self.x
