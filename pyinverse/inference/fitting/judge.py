"""The error of an estimate on a window, and of the window's noise, judged without the truth.

Stein's unbiased risk estimate is the residual's energy, plus twice what the estimate follows of the
noise. A second solve, with a little more noise, measures that. Both pass through an inverse filter,
so that they count as errors in the signal and not in the observation.
"""

import math
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from ...arrays import Array, to_device_of, to_host
from ...backends.arithmetic import dot, multiply, powers
from ...backends.fourier import filtered, transform
from ...covariances.spectra import flat_top, outer_product, radial_frequency
from .. import tuning
from ..solvers.periodic.estimates import Effort
from ..solvers.periodic.grid import beside
from ..solvers.periodic.window import Window


@dataclass(frozen=True)
class _Trial:
    """Of one estimate, in units of the noise that the filter lets through."""

    residual: float
    followed: float  # The share of that noise that the estimate follows.
    invented: float

    @property
    def risk(self) -> float:
        risk = self.residual + 2 * self.followed + self.invented - 1
        return risk if math.isfinite(risk) else math.inf

    @property
    def cross_validated(self) -> float:
        """The generalised score, which needs no level of noise."""
        return (self.residual + self.invented) / (1 - self.followed) ** 2


class Judge:
    """Solvers take its `window`, whose first rows are the original ones."""

    def __init__(self, window: Window) -> None:
        spectra = window.spectra
        self._original = window
        precision = window.blur.precision(spectra.signal, tuning.JUDGED_NOISE * spectra.noise)
        self._inverse = window.blur.adjoint_gains(spectra.signal * precision, window.y)
        self._unseen = (tuning.JUDGED_NOISE * spectra.noise * precision) ** 2
        self.unseen_share = spectra.mean(self._unseen)
        frequency = radial_frequency(window.blur.grid)
        self._bands = (frequency / frequency.max() * tuning.JUDGED_BANDS).astype(int).ravel()
        usual = tuning.SPECTRUM_MARGIN * np.stack([spectra.signal] * len(window.y))
        self._usual_sizes = self._unseen_sizes(usual)
        self._fading = _fading(window)
        self._taper = _edge_taper(window)
        iterations = tuning.CONTEST_ITERATIONS[len(window.blur.shape) - 1]
        self.effort = Effort(iterations=iterations)
        count = min(max(1, tuning.PROBED_SAMPLES // window.y.size), tuning.MOST_PROBES)
        probes = [_noise_like(window, seed) for seed in range(count)]
        self.window = window.with_perturbed_rows([tuning.PROBE_SIZE * probe for probe in probes])
        self._probes = [self._as_signal(probe) for probe in probes]
        self._unit = float(np.mean([dot(probe, probe) for probe in self._probes])) + 1e-300
        self._trials: list[_Trial] = []
        self._noise_margin = _noise_margin(window, precision)

    def _as_signal(self, values: Array) -> Array:
        return filtered(multiply(values, self._taper), self._inverse, self._original.blur.grid)

    def _unseen_sizes(self, power: Array) -> Array:
        """In each band, the root of the rows' `power` that the filter does not see."""
        return np.sqrt(
            np.bincount(self._bands, to_host((self._unseen * power).sum(axis=0)).ravel())
        )

    def _invented(self, x: Array) -> float:
        """The least error beyond the filter's band: that of having more power there than the
        signal's spectrum does."""
        window = self._original
        inside = (x[window.blur.seen] - window.level) * self._fading
        power = powers(transform(inside, window.blur.grid)) / window.y[0].size
        surplus = np.maximum(self._unseen_sizes(power) - self._usual_sizes, 0)
        return float(surplus @ surplus * window.y[0].size / power[0].size)

    def risk(self, x: Array) -> float:
        """In units of the noise that the filter lets through."""
        y = self._original.y
        plain, *perturbed = self.window.predicted(x).reshape(-1, *y.shape)
        residual = self._as_signal(plain - y)
        followed = np.mean(
            [
                dot(self._as_signal(prediction - plain), probe) / tuning.PROBE_SIZE
                for prediction, probe in zip(perturbed, self._probes, strict=True)
            ]
        )
        parts = dot(residual, residual), float(followed), self._invented(x[: len(y)])
        self._trials.append(_Trial(*(part / self._unit for part in parts)))
        return self._trials[-1].risk

    def understatement(self) -> float:
        """The real noise's variance over the window's, if that is above one beyond chance. The
        residual of the trial that predicts best shows it."""
        usable = [trial for trial in self._trials if trial.followed < 1 and trial.risk < math.inf]
        best = min(usable, key=attrgetter("cross_validated"), default=None)
        if best is None or best.followed > tuning.MOST_FOLLOWED:
            return 1.0
        share = best.residual / (1 - best.followed)
        return share if share > 1 + self._noise_margin else 1.0

    def real_share(self, risk: float) -> float:
        """Of the window's noise. No error is negative, so a `risk` that is so beyond chance shows
        that the stationary fit took some signal for noise."""
        return max(1 + risk, tuning.LEAST_NOISE_SHARE) if risk < -self._noise_margin else 1.0


def _noise_margin(window: Window, precision: Array) -> float:
    """By which the noise must seem wrong, to be corrected. A likelihood's never is."""
    if window.likelihood is not None:
        return math.inf
    spectra = window.spectra
    passed = window.blur.gain * (spectra.signal * precision) ** 2 * spectra.noise
    passed /= float(passed.max()) or 1
    independent = window.y.size * spectra.mean(passed) ** 2 / (spectra.mean(passed**2) or 1)
    return tuning.LEAST_DEFICIT + tuning.RISK_ERRORS * math.sqrt(2 / (independent or 1))


def _fading(window: Window) -> Array:
    tapers = [flat_top(n, n // tuning.SEGMENT_TO_RAMP) for n in window.blur.shape]
    return to_device_of(outer_product(tapers), window.y, window.y.dtype)


def _edge_taper(window: Window) -> Array:
    """Zero in gaps. Under loud hum or rumble it also fades at the edges, where those would leak."""
    noise = to_host(window.spectra.noise)
    leaks = noise.max() > tuning.LEAKING_NOISE * np.median(noise)
    taper = _fading(window) if leaks else np.ones_like(window.y[:1])
    return taper if window.weights is None else taper * (window.weights > 0)


def _noise_like(window: Window, seed: int) -> Array:
    """A draw of the noise, with signs for normals since they measure with less scatter."""
    blur = window.blur
    y = window.y
    signs = 2.0 * np.random.default_rng(seed).integers(2, size=(len(y), *blur.grid)) - 1
    white = to_device_of(signs, y, y.dtype)
    if window.likelihood is None:
        noise = filtered(white, beside(np.sqrt(window.spectra.noise), y))[blur.seen]
    else:
        prediction = window.predicted(window.pilot.x)
        noise = white[blur.seen] / np.sqrt(window.likelihood.information(y, prediction))
    if window.weights is None:
        return noise
    return (
        noise * (window.weights > 0) / np.sqrt(np.maximum(window.weights, tuning.NEGLIGIBLE_EXTRA))
    )
