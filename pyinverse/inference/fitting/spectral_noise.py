"""The noise of long signals, under a known stationary prior.

Real signals never quite have their prior's spectrum, and coloured noise would soak up the
difference, at a cost of up to 20 dB on speech. So the fit is the blind one, in which the prior's
spectrum is part of the gain. Only a prior that fits as it stands is trusted further.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce

import numpy as np

from ...arrays import Array, Batch, to_device_of
from ...covariances import AutoregressiveCov, Covariance, GroupedCov, group_rows, masked
from ...covariances.lattice import raised_order
from ...operators.structure import convolved
from ...priors import Prior
from .. import tuning
from ..problem import Problem
from ..solvers.exact.posterior import Posterior
from .analysis import Analysis, analysis_for
from .blind import fitted_noise, group_labels
from .families import NoiseFamily
from .gaps import fit_across_gaps
from .periodogram import Periodogram
from .scoring import Fit, best_fit, schwarz_penalty
from .separation import Separation
from .whittle import Whittle

_DIFFERENCE = 1e-7  # The step of a parameter, which is a logarithm or an atanh.


def fit_spectral_noise(problem: Problem, prior: Prior) -> Fit[GroupedCov]:
    blur = problem.blur
    form = prior.gaussian
    assert blur is not None
    assert form is not None
    family = problem.family
    if family.needs_recursion and len(blur.grid) > 1:
        raise ValueError('Autoregressive noise is for 1-D signals. Use noise="stationary".')
    lags = form.cov.lags(problem.A.in_shape)
    assert lags is not None
    kernel = blur.convolution.kernel
    periodogram = Periodogram(blur.grid, kernel.shape, problem.Y.count)
    analysis = Analysis(periodogram, convolved(lags, blur.autocorrelation))
    centre = blur.convolution(form.mean_of(problem.A.in_shape)) if form.mean.any() else np.zeros(())

    def fit(Y: Batch) -> Fit[GroupedCov]:
        spectra = _Spectra(analysis, Y, centre)
        blind = cache(lambda: _Spectra(analysis_for(kernel, blur.grid, Y.count), Y, centre))
        labels = group_labels(problem, spectra.means, analysis.cells.weights, np.zeros(Y.count))
        fits = [_fit_group(spectra, blind, rows, family) for _, rows in group_rows(labels)]
        noise = problem.grouped([masked(own.value, blur.mask) for own in fits], labels)
        return Fit(noise, sum(own.score for own in fits), all(own.converged for own in fits))

    return fit_across_gaps(problem, fit, lambda found: Posterior(problem.A, prior, found.value))


@dataclass
class _Spectra:
    """Each observation's powers in the cells of one analysis, found on first use."""

    analysis: Analysis
    Y: Batch
    centre: Array

    @cached_property
    def means(self) -> Array:
        return np.concatenate(self.Y.total(partial(self._powers, False)))

    @cached_property
    def _typical(self) -> Array:
        return np.concatenate(self.Y.total(partial(self._powers, True)))

    def _powers(self, is_typical: bool, y: Array, first: int) -> list[Array]:
        periodogram = self.analysis.periodogram
        segments = periodogram.segments(y - to_device_of(self.centre, y))
        return [self.analysis.summary(periodogram.powers(segments), segments, is_typical)]

    def whittle(self, rows: slice | Array, is_typical: bool = False) -> Whittle:
        powers = self._typical if is_typical else self.means
        return self.analysis.whittle(powers[rows], is_typical)


def _fit_group(
    spectra: _Spectra, blind: Callable[[], _Spectra], rows: slice | Array, family: NoiseFamily
) -> Fit[Covariance]:
    price = family.colour_price

    def kernel_shows_colour() -> bool:
        plain = blind()
        typical = partial(plain.whittle, rows, True)
        fit = plain.analysis.separator.with_any_noise(plain.whittle(rows), price, typical)
        return not fit.value.is_white

    whittle = spectra.whittle(rows)
    typical = partial(spectra.whittle, rows, True)
    fit = spectra.analysis.separator.under_prior(
        whittle, family.may_be_coloured, price, typical, kernel_shows_colour
    )
    is_line = whittle.cells.ndim == 1
    if family.needs_recursion or (family.is_open and is_line and not fit.value.is_white):
        process = _as_autoregression(whittle, fit.value)
        return Fit(process.value, process.score, fit.converged and process.converged)
    return Fit(fitted_noise(whittle, fit.value), fit.score, fit.converged)


def _as_autoregression(whittle: Whittle, separation: Separation) -> Fit[Covariance]:
    """The process that fits best beside this signal, whose level alone stays free.

    Beside a prior that fits as it stands, the data alone settle it.
    """
    from scipy.optimize import least_squares

    cells = whittle.cells
    levels = separation.levels
    hold = tuning.RECURSION_HOLD
    if np.ptp(levels.signal) < tuning.FITTING_PRIOR:
        levels = replace(levels, signal=np.full_like(levels.signal, np.median(levels.signal)))
        hold = 0.0
    signal, noise = whittle.parts(levels)
    waves = np.exp(-2j * np.pi * np.outer(np.arange(tuning.HIGHEST_ORDER + 1), cells.frequency))

    def error_filter(parameters: Array) -> Array:
        reflections = np.tanh(parameters.T[2:, ..., None])
        return reduce(raised_order, reflections, np.ones((*parameters.shape[:-1], 1)))

    def deviances(parameters: Array) -> Array:
        """For one point, or for each row."""
        response = error_filter(parameters) @ waves[: parameters.shape[-1] - 1]
        power = np.exp(parameters[..., 1:2]) / abs(response) ** 2
        ratio = whittle.power / (signal * np.exp(parameters[..., :1]) + power)
        misfit = np.sign(ratio - 1) * np.sqrt(2 * whittle.weights * (ratio - 1 - np.log(ratio)))
        # Where the signal hides the noise, nothing else would keep it from vanishing.
        shortfall = np.maximum(np.log(noise / power) - tuning.RECURSION_SLACK, 0)
        drift = np.sqrt(hold * whittle.weights) * shortfall
        return np.concatenate([misfit, drift], axis=-1)

    def slopes(parameters: Array) -> Array:
        """By differences, all in one pass."""
        count = len(parameters)
        values = deviances(parameters + _DIFFERENCE * np.eye(count + 1, count))
        return (values[:-1] - values[-1]).T / _DIFFERENCE

    fits: list[Fit[Covariance]] = []
    parameters = np.array([0, np.average(np.log(noise), weights=cells.weights)])
    for order in tuning.AUTOREGRESSIVE_ORDERS:
        start = np.pad(parameters, (0, order + 2 - len(parameters)))
        limits = np.array([10, 40] + [5] * order)
        solved = least_squares(
            deviances,
            start.clip(1 - limits, limits - 1),
            slopes,
            bounds=(-limits, limits),
            ftol=1e-5,
        )
        parameters = solved.x
        variance = whittle.unit * math.exp(parameters[1])
        process = AutoregressiveCov.from_error_filter(error_filter(parameters), variance)
        penalty = float(schwarz_penalty(order, whittle.weights.sum()))
        fits.append(Fit(process, -solved.cost - penalty, bool(solved.success)))
        if len(fits) > tuning.LOOK_AHEAD and best_fit(fits) in fits[: -tuning.LOOK_AHEAD]:
            break
    return best_fit(fits)
