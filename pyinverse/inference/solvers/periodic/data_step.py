"""ADMM's data step on the periodic grid: one filter, and one pass over the observation.

The noisy observation is split off as a variable of its own. The border, gaps and uneven noise then
act on each of its samples alone.
"""

import numpy as np

from ....arrays import Array, new_array, to_device_of, to_host
from ....backends.arithmetic import add, copy, multiply
from ....backends.fourier import mix
from ....backends.fusion import Formula
from ....covariances.spectra import frequency_axes
from ....priors.terms import CONVEX_OVERRELAXATION, Term
from ... import tuning
from .grid import beside
from .window import Window


@Formula
def split_step(
    image: Array, split: Array, target: Array, data: Array, pull: Array
) -> tuple[Array, Array]:
    """The new split, and the target of the next image, which is the split less its dual."""
    point = 2 * split - target + CONVEX_OVERRELAXATION * (image - split)
    split = point + pull * (data - point)
    return split, 2 * split - point


@Formula
def _gains(
    total: Array, gain: Array, noise: Array, variance: float, least: float
) -> tuple[Array, Array, Array]:
    """From the terms to x, from the target to x but for the blur, and from it to the image."""
    from_terms = 1 / np.maximum(total, least)
    from_data = from_terms / noise
    return from_terms, from_data, 1 + variance / noise * (gain * from_data - 1)


_data_precision = Formula(lambda gain, noise, prior: gain / noise + prior)
_add_multiple = Formula(lambda total, factor, values: total + factor * values)
_pull = Formula(lambda precision, variance: 1 - 1 / (1 + variance * precision))


class PeriodicDataStep:
    """With `has_gaussian_prior`, the window's stationary prior is part of the step."""

    def __init__(self, window: Window, terms: list[Term], has_gaussian_prior: bool) -> None:
        spectra = window.spectra
        blur = window.blur
        y = window.y
        self._window = window
        self._steps = 0
        self.coverage = np.zeros((1, *blur.grid), bool, like=y)
        self.coverage[blur.well_seen] = True

        # Coloured noise stays in the filter. White noise goes with the samples, where it may vary.
        self._is_coloured = not spectra.is_white and window.likelihood is None
        pilot = window.pilot
        self._split = copy(pilot.filled) if self._is_coloured else window.blurred(pilot.x)
        self._target = copy(self._split)
        looseness = 1 if has_gaussian_prior else tuning.LOOSE_SPLIT[y.ndim - 2]
        self._variance = looseness * self._typical_variance()
        noise = self._variance + (spectra.noise if self._is_coloured else 0.0)

        total = _data_precision(blur.gain, noise, 1 / spectra.signal if has_gaussian_prior else 0)
        constant = (0,) * len(blur.grid)
        level_precision = 1 / float(spectra.signal[constant])
        # The stationary prior always holds the level, which a penalty on differences leaves free.
        if not has_gaussian_prior and not spectra.sees_level.all():
            is_held = ~spectra.sees_level.reshape(total[(..., *constant)].shape)
            total[(..., *constant)] += to_device_of(level_precision * is_held, total)
        self._level_pull = window.level * level_precision if has_gaussian_prior else None
        for term in terms:
            gain = term.power_gain(frequency_axes(blur.grid, y))
            _add_multiple(total, term.penalty[0], gain, out=total)
        least = tuning.QUIETEST * total.max()
        from_terms, from_data, kept = _gains(total, blur.gain, noise, self._variance, least)
        to_signal = blur.adjoint_gains(from_data, y)
        self._gains = [
            to_signal,
            beside(from_terms, y),
            beside(kept, y),
            to_signal.conj() * self._variance,
        ]

    def _typical_variance(self) -> float:
        """Of the split's own penalty, which sets only the pace."""
        window = self._window
        if self._is_coloured:
            return float(np.quantile(to_host(window.spectra.noise), 0.3))
        if window.likelihood is None:
            return window.spectra.noise_variance
        information = window.likelihood.information(window.y, self._split[window.blur.seen])
        return float(np.exp(-np.log(information).mean()))

    def _weigh_samples(self, x: Array) -> None:
        window = self._window
        blur = window.blur
        data, precision = window.local_model(
            window.y if window.likelihood is None else window.predicted(x)
        )
        weights = np.ones_like(data[:1]) if window.weights is None else window.weights
        if self._is_coloured:
            pull = weights
        elif precision is None:
            pull = multiply(weights, 1 / (1 + window.spectra.noise_variance / self._variance))
        else:
            pull = _pull(precision, self._variance)
        self._data = blur.padded(data)
        self._pull = blur.padded(pull)

    def solve(self, right_side: Array, x: Array) -> Array:
        window = self._window
        due = window.likelihood is not None and self._steps % tuning.REWEIGHTING_INTERVAL == 0
        if due or not self._steps:
            self._weigh_samples(x)
        self._steps += 1
        if self._level_pull is not None:
            add(right_side, self._level_pull, out=right_side)
        x = new_array(x.shape, x.dtype, x)
        image = right_side
        mix(window.blur.grid, [self._target, right_side], self._gains, [x, image])
        state = self._split, self._target
        split_step(image, *state, self._data, self._pull, out=state)
        return x
