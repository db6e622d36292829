"""White or autoregressive noise of long signals, under a known stationary prior.

Real signals never quite have their prior's spectrum, and coloured noise would soak up the
difference, at a cost of up to 20 dB on speech. So while the noise is fitted, the signal's level
is free, and a smooth correction to its spectrum competes with the noise.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...arrays import Array, Batch, to_device_of, to_host
from ...covariances import AutoregressiveCov, Covariance, GroupedCov, IsotropicCov, MaskedCov
from ...operators.structure import Blur, convolved
from ...operators.toeplitz_columns import durbin
from ...priors import Prior
from ..problem import Problem
from ..solvers.exact.posterior import Posterior
from .scoring import Fit
from .whittle import Cells, Periodogram, fit_across_gaps, fit_powers, pooled

_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_KNOTS = 32
_BANDS = 400
_MOST_COLOURED_GROUPS = 64
# Taking signal for noise does far more harm than the reverse, so noise parameters cost more.
_NOISE_PRICE = 3


@dataclass(frozen=True)
class _Fit:
    """Parameters: the log signal level at each knot, the log innovation variance, and the error
    filter past its 1."""

    knots: int
    parameters: Array
    score: float
    converged: bool

    @property
    def noise(self) -> Array:
        return self.parameters[self.knots :]


@dataclass(frozen=True)
class _Spectrum:
    """One group's powers, and what the prior expects of them."""

    power: Array
    signal: Array
    frequency: Array  # In turns a sample.
    weights: Array

    def fit(self, levels: Array, noise: Array) -> _Fit:
        knots, order = len(levels), len(noise) - 1
        # Knots crowd towards low frequencies, as the detail of real spectra does.
        place = np.sqrt(2 * self.frequency) * (knots - 1)
        hats = np.maximum(0, 1 - abs(place[:, None] - np.arange(knots)))
        waves = np.exp(-2j * np.pi * np.outer(np.arange(1, order + 1), self.frequency))
        high = np.array([15.0] * knots + [30] + [1e6] * order)
        model, start = partial(self._model, hats, waves), np.append(levels, noise)
        found, value, converged = fit_powers(
            model, start[None], self.power[None], self.weights, -high, high
        )
        size = knots + 1 + _NOISE_PRICE * order
        return _Fit(
            knots, found[0], value[0] - size / 2 * math.log(max(self.weights.sum(), 8)), converged
        )

    def _model(self, hats: Array, waves: Array, parameters: Array) -> tuple[Array, Array]:
        levels, noise = np.split(parameters[0], [hats.shape[1]])
        signal, response = self.signal * np.exp(hats @ levels), 1 + noise[1:] @ waves
        power = np.exp(noise[0]) / (abs(response) ** 2 + 1e-200)
        by_tap = -2 * power * (waves / response).real
        slopes = np.vstack([hats.T * signal, power, by_tap]) / (signal + power)
        return (signal + power)[None], slopes.T[None]

    def white(self, knots: int) -> _Fit:
        return self.fit(np.zeros(knots), np.log([np.quantile(self.power, 0.1) + 1e-13]))

    def coloured(self, white: _Fit) -> _Fit:
        fits = [white]
        for order in _ORDERS:
            last = fits[-1]
            starts = [
                (
                    last.parameters[: last.knots],
                    np.pad(last.noise, (0, order + 1 - len(last.noise))),
                )
            ]
            if order == 2:  # Rumble and hiss can hide behind a wrong signal level.
                starts += [
                    (np.zeros(last.knots), np.array([white.noise[0], side * 1.8, 0.82]))
                    for side in (-1, 1)
                ]
            fits.append(max((self.fit(*start) for start in starts), key=lambda fit: fit.score))
            if len(fits) > 3 and max(fit.score for fit in fits[-2:]) < fits[-3].score:
                break
        return max(fits, key=lambda fit: fit.score)


def _as_covariance(noise: Array, unit: float, family: str, blur: Blur) -> Covariance:
    if len(noise) == 1 and family != "autoregressive":
        return IsotropicCov(var=unit * np.exp(noise[0]))
    # By way of its spectrum, which makes the filter stable.
    response = np.fft.rfft(np.append(1, noise[1:]), 1 << 18)
    error_filter, variances = durbin(np.fft.irfft(1 / (abs(response) ** 2 + 1e-14))[: len(noise)])
    process = AutoregressiveCov.from_error_filter(
        error_filter, unit * np.exp(noise[0]) * variances[-1]
    )
    return MaskedCov(process, blur.mask) if blur.mask else process


def fit_spectral_noise(problem: Problem, prior: Prior) -> Fit[GroupedCov]:
    blur = problem.blur
    form = prior.gaussian
    family = problem.family.name
    assert blur is not None
    assert form is not None
    if family == "autoregressive" and len(blur.grid) > 1:
        raise ValueError("Autoregressive noise is for 1-D signals. Fit a StationaryCov instead.")
    periodogram, lags = Periodogram(blur), form.cov.lags(problem.A.in_shape)
    assert lags is not None
    signal = periodogram.expected(convolved(lags, blur.autocorrelation)).ravel()
    unit, frequency = float(signal.mean()) or 1.0, periodogram.frequency()
    bands = np.sqrt(2 * frequency) * (_BANDS if len(blur.grid) == 1 else _KNOTS)
    cells = Cells(periodogram, bands, 4 * np.log(signal / unit + 1e-14))
    signal, frequency = cells.means(signal) / unit, cells.means(frequency)
    centre = blur.convolution(form.mean_of(problem.A.in_shape)) if form.mean.any() else np.zeros(())

    def fit_group(power: Array, count: int, thorough: bool) -> _Fit:
        spectrum = _Spectrum(power, signal, frequency, count * cells.weights)
        fits = [spectrum.white(knots) for knots in ((1, _KNOTS) if thorough else (1,))]
        if family == "autoregressive" or (family == "auto" and thorough and len(blur.grid) == 1):
            fits = [spectrum.coloured(fit) for fit in fits]
        return max(fits, key=lambda fit: fit.score)

    def summary(y: Array, first: int) -> list[Array]:
        return [cells.means(to_host(periodogram.powers(y - to_device_of(centre, y)))) / unit]

    def fit(batch: Batch) -> Fit[GroupedCov]:
        powers, fits = np.concatenate(batch.total(summary)), []
        for labels in problem.groupings:
            counts = np.bincount(labels)
            groups = zip(pooled(powers, labels), counts, strict=True)
            found = [fit_group(*group, len(counts) <= _MOST_COLOURED_GROUPS) for group in groups]
            covs = [_as_covariance(group.noise, unit, family, blur) for group in found]
            fits.append(
                Fit(
                    value=problem.grouped(covs, labels),
                    score=sum(f.score for f in found),
                    converged=all(f.converged for f in found),
                )
            )
        return max(fits, key=lambda fit: fit.score)

    return fit_across_gaps(problem, blur, fit, lambda found: Posterior(problem.A, prior, found))
