"""ADMM's data step on the periodic grid: one filter, and one pass over the observation.

The noisy observation is split off as a variable of its own. The border, gaps and uneven noise then
act on each of its samples alone.
"""

import numpy as np

from ....arrays import Array
from ....covariances.spectra import frequency_axes
from ....priors.terms import CONVEX_OVERRELAXATION, Term
from ... import tuning
from .grid import beside, inverse_transform, transform
from .window import Window


class PeriodicDataStep:
    """With `has_gaussian_prior`, the window's stationary prior is part of the step."""

    def __init__(self, window: Window, terms: list[Term], has_gaussian_prior: bool) -> None:
        spectra = window.spectra
        blur = window.blur
        y = window.y
        self._window = window
        self._steps = 0
        self.coverage = blur.padded(np.ones_like(y[:1]))

        # Coloured noise stays in the filter. White noise goes with the samples, where it may vary.
        self._is_coloured = not spectra.is_white and window.likelihood is None
        self._split = (
            window.pilot.filled.copy() if self._is_coloured else window.blurred(window.pilot.x)
        )
        self._dual = np.zeros_like(self._split)
        self._variance = self._typical_variance()
        noise = self._variance + (spectra.noise if self._is_coloured else 0)

        # The stationary prior always holds the level, which a penalty on differences leaves free.
        prior = 1 / spectra.signal if has_gaussian_prior else np.zeros_like(blur.gain)
        prior.flat[0] = 1 / spectra.signal.flat[0] * (has_gaussian_prior or not spectra.sees_level)
        total = blur.gain / noise + prior
        for term in terms:
            total = total + term.penalty[0] * term.power_gain(frequency_axes(blur.grid))
        total = np.maximum(total, tuning.QUIETEST * total.max())
        self._from_data = beside(blur.adjoint_transfer / (noise * total), y)
        self._from_terms = beside(1 / total, y)
        self._from_level = window.level * float(prior.flat[0] / total.flat[0])
        self._level_gain = float(blur.kernel.sum() * self._variance / np.ravel(noise)[0])
        self._blurring = beside(blur.transfer * (self._variance / noise), y)
        self._kept = beside(np.asarray(1 - self._variance / noise), y)

    def _typical_variance(self) -> float:
        """Of the split's own penalty, which sets only the pace."""
        window = self._window
        if self._is_coloured:
            return float(np.quantile(window.spectra.noise, 0.3))
        if window.likelihood is None:
            return window.spectra.noise_variance
        information = window.likelihood.information(window.y, self._split[window.blur.seen])
        return float(np.exp(-np.log(information).mean()))

    def _weigh_samples(self, prediction: Array) -> None:
        window = self._window
        self._data, precision = window.local_model(prediction)
        if self._is_coloured:
            self._pull = 1.0 if window.weights is None else window.weights
        else:
            relative = self._variance * (
                1 / window.spectra.noise_variance if precision is None else precision
            )
            self._pull = relative / (1 + relative)

    def solve(self, right_side: Array, x: Array) -> Array:
        window = self._window
        blur = window.blur
        due = window.likelihood is not None and self._steps % tuning.REWEIGHTING_INTERVAL == 0
        if due or not self._steps:
            self._weigh_samples(window.blurred(x)[blur.seen])
        self._steps += 1

        target = transform(self._split - self._dual)
        spectrum = transform(right_side)
        spectrum *= self._from_terms
        spectrum += target * self._from_data
        target *= self._kept
        target += spectrum * self._blurring
        x = inverse_transform(spectrum, blur.grid) + self._from_level
        image = inverse_transform(target, blur.grid) + self._from_level * self._level_gain

        self._dual += CONVEX_OVERRELAXATION * image + (1 - CONVEX_OVERRELAXATION) * self._split
        self._split = self._dual.copy()
        seen = self._split[blur.seen]
        seen += (self._data - seen) * self._pull
        self._dual -= self._split
        return x
