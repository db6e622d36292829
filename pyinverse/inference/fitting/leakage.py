"""Spikes and edges that show in the band which a stationary fit gives to the noise.

They come where the signal is bright, and so would pass for the noise of counts.
"""

import numpy as np

from ...arrays import Array, to_host
from ...backends.arithmetic import multiply
from ...backends.fourier import filtered, inverse_transform, transform
from ...backends.fusion import Formula, Total
from ..solvers.periodic.grid import beside
from ..solvers.periodic.window import Window
from .scoring import deviances

_ITERATIONS = 20


def leaked_power(window: Window, gains: Array) -> Array:
    """For each sample, on the host: about the most that the signal adds to the square of the
    observation, once that is filtered by the real `gains`.

    The fit has the signal fade in that band, so here it goes on at the level of its finest detail.
    """
    spectra = window.spectra
    blur = window.blur
    hidden = spectra.hidden
    shown = 1 - hidden / hidden.max()
    innovation = window.pilot.innovation
    to_jumps = blur.adjoint_gains(spectra.precision * np.sqrt(spectra.signal) * shown, innovation)
    jumps = filtered(innovation, to_jumps)
    passed = (blur.transfer * gains).reshape(-1, *hidden.shape[-len(blur.grid) :])
    spread = transform(inverse_transform(passed, blur.grid) ** 2)
    spread /= float(abs(spread).max()) or 1
    energy = filtered(multiply(jumps, jumps), beside(spread if blur.is_bank else spread[0], jumps))
    shape = to_host(energy[blur.seen]).astype(np.float64).clip(0)

    finest = hidden * (1 - hidden) * shown**2
    level = spectra.mean(finest * spectra.signal) / (spectra.mean(finest) or 1)
    return np.asarray(shape * (level * spectra.mean(gains**2 * blur.gain) / (shape.mean() or 1)))


def deviance_beyond_leak(squares: Array, leak: Array, light: Array) -> float:
    """By how much a variance that grows with the `light` lowers the mean deviance of the `squares`,
    where up to all of the `leak` may be in them too."""
    without = _least_deviance(squares, leak, np.zeros_like(light))
    return without - _least_deviance(squares, leak, light)


def _least_deviance(squares: Array, leak: Array, light: Array) -> float:
    """By multiplicative steps on the three strengths, which keeps them positive."""
    parts = np.ones(()), leak, light
    strengths = np.array([squares.mean() / 3 / (part.mean() or 1) for part in parts])
    for _ in range(_ITERATIONS):
        seen, expected = np.reshape(_pulls(squares, leak, light, *strengths.tolist()), (2, 3))
        strengths *= seen / (expected + (expected == 0))
        strengths[1] = min(strengths[1], 1)
    return float(deviances(squares, _variances(leak, light, *strengths.tolist())).mean())


def _variances(leak: Array, light: Array, floor: float, share: float, slope: float) -> Array:
    return floor + share * leak + slope * light


@Formula
def _pulls(squares: Array, leak: Array, light: Array, *strengths: float) -> tuple[Total, ...]:
    """The two sides of the likelihood's gradient in each strength."""
    precision = 1 / _variances(leak, light, *strengths)
    sides = squares * precision**2, precision
    return tuple(Total(side * part) for side in sides for part in (1, leak, light))
