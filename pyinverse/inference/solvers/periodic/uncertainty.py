"""How the error of a point estimate varies from place to place.

Near each sample, signal and noise are taken to be stationary, with the fitted spectra at their
local strengths. The error is that of the Wiener filter for those.
"""

import numpy as np

from ....arrays import Array, to_device_of
from ....backends.fourier import filtered
from ....covariances.spectra import radial_frequency
from ... import tuning
from .grid import beside
from .window import Window

_RATIOS = np.geomspace(1e-6, 1e6, 25)  # Of the noise's local strength to the signal's.
_SAMPLED_FREQUENCIES = 20_000


def variance_factor(window: Window, x: Array, known_weights: Array | None) -> Array:
    """For each sample of (rows, *grid) `x`: its error variance over the stationary model's, which
    allows for the `known_weights`. The window's observations are the blur of `x`."""
    spectra = window.spectra
    signal = _signal_strength(window, x)
    noise = _noise_strength(window, x, known_weights)
    step = max(1, spectra.signal.size // _SAMPLED_FREQUENCIES) | 1
    power, gain, floor = (
        np.broadcast_to(values, spectra.signal.shape).ravel()[::step]
        for values in (spectra.signal, window.blur.gain, spectra.noise)
    )
    errors = np.array([np.mean(power / (1 + power * gain / (ratio * floor))) for ratio in _RATIOS])
    table = np.log(errors / errors[len(errors) // 2])
    log_ratio = np.log(noise / signal).astype(np.float64)
    relative = np.interp(log_ratio, to_device_of(np.log(_RATIOS), x), to_device_of(table, x))
    return (signal * np.exp(relative)).astype(x.dtype)


def _local_mean(window: Window, values: Array) -> Array:
    """Over about the length at which the estimate stops resolving detail."""
    spectra = window.spectra
    frequency = radial_frequency(window.blur.grid)
    share = spectra.signal * window.blur.gain * spectra.precision
    edge = spectra.mean(share * frequency) / (spectra.mean(share) + 1e-300) + 1e-300
    width = min(tuning.UNCERTAINTY_WIDTH / edge, max(window.blur.grid))
    return filtered(values, beside(np.exp(-2 * (np.pi * max(width, 1) * frequency) ** 2), values))


def _signal_strength(window: Window, x: Array) -> Array:
    """From the energy of the finest detail that the data show."""
    spectra = window.spectra
    hidden = spectra.hidden
    shown = (1 - hidden).clip(0)
    expected = spectra.mean(hidden * shown**3 * spectra.signal) + 1e-300
    detail = filtered(x - window.level, beside(shown * np.sqrt(hidden / expected), x))
    return np.maximum(_local_mean(window, detail**2), tuning.LEAST_STRENGTH[x.ndim > 2])


def _noise_strength(window: Window, x: Array, known: Array | None) -> Array | float:
    if window.likelihood is None and window.weights is None:
        return 1.0
    blur = window.blur
    weights = np.ones_like(window.y) if window.weights is None else window.weights
    if known is not None:
        known = to_device_of(known, x, x.dtype)
        weights = np.where(known > 0, weights / np.maximum(known, tuning.NEGLIGIBLE_EXTRA), 1)
    if window.likelihood is not None:
        information = window.likelihood.information(window.y, window.y)
        weights = weights * information * window.spectra.noise_variance
    # Each sample of the signal is seen through the kernel's energy.
    energy = type(blur)(blur.kernel**2 / np.sum(blur.kernel**2), blur.shape, blur.grid)
    seen = filtered(blur.embedded(weights), beside(energy.adjoint_transfer, x))
    return 1 / np.maximum(seen, 1 / tuning.LARGEST_EXTRA)
