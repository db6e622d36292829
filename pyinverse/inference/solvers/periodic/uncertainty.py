"""How the error of a point estimate varies from place to place.

Near each sample, signal and noise are taken to be stationary, with the fitted spectra at their
local strengths. The error is that of the Wiener filter for those.
"""

import numpy as np

from ....arrays import Array, to_device_of, to_host
from ....backends.arithmetic import multiply, subtract
from ....backends.fourier import filtered
from ....backends.fusion import Formula
from ....covariances.spectra import radial_frequency
from ... import tuning
from .grid import beside
from .window import Window

_RATIOS = np.geomspace(1e-6, 1e6, 25)  # Of the noise's local strength to the signal's.
_SAMPLED_FREQUENCIES = 20_000

_shown = Formula(lambda hidden: np.maximum(1 - hidden, 0))
_bell = Formula(lambda frequency, width: np.exp(-2 * (np.pi * width * frequency) ** 2))
_detail_power = Formula(lambda hidden, shown, signal: hidden * shown**2 * shown * signal)
_detail_gains = Formula(lambda hidden, shown, expected: shown * np.sqrt(hidden / expected))


def variance_factor(window: Window, x: Array, known_weights: Array | None) -> Array:
    """For each sample of (rows, *grid) `x`: its error variance over the stationary model's, which
    allows for the `known_weights`. The window's observations are the blur of `x`."""
    spectra = window.spectra
    signal = _signal_strength(window, x)
    noise = _noise_strength(window, x, known_weights)
    step = max(1, window.blur.gain.size // _SAMPLED_FREQUENCIES) | 1
    power, gain, floor = (
        to_host(np.broadcast_to(values, window.blur.gain.shape).reshape(-1)[::step])
        for values in (spectra.signal, window.blur.gain, spectra.noise)
    )
    errors = np.array([np.mean(power / (1 + power * gain / (ratio * floor))) for ratio in _RATIOS])
    table = np.log(errors / errors[len(errors) // 2])
    log_ratio = np.log(noise / signal).astype(np.float64)
    relative = np.interp(log_ratio, to_device_of(np.log(_RATIOS), x), to_device_of(table, x))
    return (signal * np.exp(relative)).astype(x.dtype)


def _local_mean(window: Window, values: Array) -> Array:
    """Over about the length at which the estimate stops resolving detail. It overwrites them."""
    spectra = window.spectra
    frequency = radial_frequency(window.blur.grid, values)
    share = _shown(spectra.hidden)
    edge = spectra.mean(multiply(share, frequency)) / (spectra.mean(share) + 1e-300) + 1e-300
    width = min(tuning.UNCERTAINTY_WIDTH / edge, max(window.blur.grid))
    return filtered(values, beside(_bell(frequency, max(width, 1)), values), out=values)


def _signal_strength(window: Window, x: Array) -> Array:
    """From the energy of the finest detail that the data show."""
    spectra = window.spectra
    hidden = spectra.hidden
    shown = _shown(hidden)
    expected = spectra.mean(_detail_power(hidden, shown, spectra.signal)) + 1e-300
    detail = filtered(subtract(x, window.level), beside(_detail_gains(hidden, shown, expected), x))
    energy = _local_mean(window, multiply(detail, detail, out=detail))
    return np.maximum(energy, tuning.LEAST_STRENGTH[x.ndim > 2], out=energy)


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
    energy = type(blur)(blur.kernel**2 / blur.summed(blur.kernel**2), blur.shape, blur.grid, x)
    weights = np.broadcast_to(weights, window.y.shape)
    seen = filtered(blur.embedded(weights), beside(energy.adjoint_transfer, x))
    return 1 / np.maximum(seen, 1 / tuning.LARGEST_EXTRA)
