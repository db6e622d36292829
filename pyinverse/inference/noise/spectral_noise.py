"""White or autoregressive noise of long signals, under a known stationary prior."""

import math
from functools import partial

import numpy as np

from ...arrays import Array, Batch, to_host
from ...covariances import AutoregressiveCov, Covariance, IsotropicCov, MaskedCov
from ...operators.structure import Blur, convolved
from ...operators.toeplitz_inverse import durbin
from ...priors import GaussianPrior
from ..exact import Posterior
from ..problem import Problem
from .exact_em import NoiseFit
from .whittle import Periodogram, fit_across_gaps, fit_powers, pooled

_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_MOST_COLOURED_GROUPS = 64
# Real signals never quite have their prior's spectrum, and coloured noise would soak up the
# difference. Unless it is asked for, it must gain this much log likelihood for each frequency.
_CLEAR_GAIN = 0.05


def _model(signal: Array, waves: Array, parameters: Array) -> tuple[Array, Array]:
    """Parameters: log signal level, log innovation variance, and the error filter past its 1."""
    blurred = np.exp(parameters[:, :1]) * signal
    response = 1 + parameters[:, 2:] @ waves
    noise = np.exp(parameters[:, 1:2]) / (abs(response) ** 2 + 1e-300)
    by_tap = -2 * noise[..., None] * (waves.T / response[..., None]).real
    slopes = np.concatenate([blurred[..., None], noise[..., None], by_tap], axis=2)
    return blurred + noise, slopes / (blurred + noise)[..., None]


def _as_process(parameters: Array, unit: float) -> AutoregressiveCov:
    """Through its spectrum, which makes the filter stable."""
    response = np.fft.rfft(np.append(1, parameters[2:]), 1 << 18)
    lags = np.fft.irfft(np.exp(parameters[1]) / (abs(response) ** 2 + 1e-14))[: len(parameters) - 1]
    error_filter, variances = durbin(lags)
    return AutoregressiveCov.from_error_filter(error_filter, unit * variances[-1])


def fit_spectral_noise(
    problem: Problem, blur: Blur, prior: GaussianPrior, family: str, groupings: list[Array]
) -> NoiseFit:
    """The prior's level is left free here, since recordings differ in loudness."""
    if family == "autoregressive" and len(blur.grid) > 1:
        raise ValueError("Autoregressive noise is for 1-D signals. Fit a StationaryCov instead.")
    periodogram, lags = Periodogram(blur), prior.cov.lags(problem.A.in_shape)
    assert lags is not None
    signal = periodogram.expected(convolved(lags, blur.autocorrelation)).ravel()
    unit, weights = float(signal.mean()) or 1.0, periodogram.weights.ravel()
    centre = blur.convolution(prior.mean_of(problem.A.in_shape)) if prior.mean.any() else 0.0

    def fit_group(power: Array, count: int, coloured: bool) -> tuple[Covariance, float]:
        def fit_order(start: Array) -> tuple[Array, float]:
            order = len(start) - 2
            turns = np.outer(np.arange(1, order + 1), np.arange(len(signal))) / periodogram.segment[-1]
            low, high = (np.array([side * 20, side * 30] + [side * 1e6] * order) for side in (-1, 1))
            model = partial(_model, signal / unit, np.exp(-2j * np.pi * turns))
            found, value = fit_powers(model, start[None], power[None], count * weights, low, high)
            return found[0], value[0] - len(start) / 2 * math.log(max(count * weights.sum(), 8))

        quiet = np.log(np.quantile(power, 0.2) + 1e-13)
        fits = [fit_order(np.array([0, quiet]))]
        for order in _ORDERS if coloured else ():
            last = fits[-1][0]
            starts = [np.pad(last, (0, order + 2 - len(last)))]
            if order == 2:  # Rumble and hiss can hide behind a wrong signal level.
                starts += [np.array([0, quiet, side * 1.8, 0.82]) for side in (-1, 1)]
            fits.append(max(map(fit_order, starts), key=lambda fit: fit[1]))
            if len(fits) > 3 and max(fit[1] for fit in fits[-2:]) < fits[-3][1]:
                break
        best, score = max(fits, key=lambda fit: fit[1])
        clear = score - fits[0][1] > _CLEAR_GAIN * count * weights.sum()
        if family == "autoregressive" or clear:
            process = _as_process(best, unit)
            return MaskedCov(process, blur.mask) if blur.mask else process, score
        return IsotropicCov(var=unit * np.exp(fits[0][0][1])), fits[0][1]

    def summary(y: Array, first: int) -> list[Array]:
        return [to_host(periodogram.powers(y - np.asarray(centre, like=y))) / unit]

    def fit(batch: Batch) -> NoiseFit:
        powers, fits = np.concatenate(batch.total(summary)), []
        for labels in groupings:
            counts = np.bincount(labels)
            affordable = len(blur.grid) == 1 and len(counts) <= _MOST_COLOURED_GROUPS
            coloured = family == "autoregressive" or (family == "auto" and affordable)
            groups = [fit_group(*group, coloured) for group in zip(pooled(powers, labels), counts, strict=True)]
            covs, scores = zip(*groups, strict=True)
            fits.append(NoiseFit(problem.grouped(covs, labels), sum(scores), True))
        return max(fits, key=lambda fit: fit.score)

    return fit_across_gaps(problem, blur, fit, lambda found: Posterior(problem.A, prior, found.noise))
