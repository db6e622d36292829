"""Whether the noise grows with the signal as that of counts does, and with what gain."""

import math

import numpy as np

from ...arrays import Array, to_host
from ...backends.fourier import filtered
from ...backends.fusion import Formula, Total
from ...likelihoods import PoissonNoise
from .. import tuning
from ..solvers.periodic.grid import beside
from ..solvers.periodic.window import Window
from .leakage import deviance_beyond_leak, leaked_power
from .scoring import Fit, deviances, schwarz_penalty

_ITERATIONS = 12


def fit_counts(window: Window) -> Fit[PoissonNoise]:
    """Its score is the gain in log likelihood over noise of one level, and then over what the
    signal itself may leak into the band that is measured.

    The band that holds only noise gives each sample's variance, which is regressed on its mean.
    """
    spectra = window.spectra
    seen = window.blur.seen
    hidden = spectra.hidden
    # A high power keeps out the signal, whose bright parts would otherwise pass for noise.
    band = (hidden / hidden.max()) ** 3
    unit = spectra.mean(band**2 / hidden)
    innovation = window.pilot.innovation
    gains = band / (unit * spectra.noise_variance) ** 0.5
    residual = filtered(innovation, beside(gains, innovation))
    squares = _present(window, residual[seen]) ** 2 + 1e-12
    mean = _present(window, window.predicted(window.pilot.x))
    darkest = float(np.quantile(mean, tuning.DARK_SHARE))
    light = (mean - darkest).clip(0)
    doubt = spectra.mean(spectra.error * window.blur.gain) ** 0.5
    slope, floor, variances = _regressed(squares, light, doubt)

    independent = spectra.mean(band**2) * light.size
    saved = math.log(squares.mean()) + 1 - deviances(squares, variances).mean()
    price = tuning.COUNTS_PRICE * independent + 2 * float(schwarz_penalty(2, independent))
    if independent / 2 * saved > price:
        leak = _present(window, leaked_power(window, gains))
        saved = deviance_beyond_leak(squares, leak, np.maximum(light, doubt))
    level = spectra.noise_variance
    if not slope > 0:  # Plain counts of this variance, which nothing speaks for.
        gain = level / max(float(mean.mean()), level**0.5)
        return Fit(PoissonNoise(gain, std=level**0.5), -math.inf, True)
    gain = slope * level
    dark_variance = floor * level - gain * darkest
    noise = PoissonNoise(
        gain=gain,
        read_std=math.sqrt(max(dark_variance, 0)),
        offset=max(-dark_variance / gain, 0),
        std=level**0.5,
    )
    return Fit(noise, independent / 2 * saved - price, True)


def _present(window: Window, values: Array) -> Array:
    """Those at the samples that are not missing, flat, on the host and in float64."""
    own = to_host(values).astype(np.float64)
    if window.weights is None:
        return own.ravel()
    return own[np.broadcast_to(to_host(window.weights) > 0, own.shape)]


def _regressed(squares: Array, light: Array, doubt: float) -> tuple[float, float, Array]:
    """The line through the `squares`, by least squares with the weights that it implies.

    `doubt` is the standard error of each sample's `light`.
    """
    slope = 0.0
    floor = float(squares.mean())
    centre = float(light.mean())
    for _ in range(_ITERATIONS):
        sums = _weighted_sums(light, squares, centre, slope, floor, doubt)
        shift, typical, spread, product = (float(total[0] / sums[0][0]) for total in sums[1:])
        centre += shift
        slope = max((product - shift * typical) / ((spread - shift**2) or 1), 0.0)
        floor = max(typical - slope * centre, 0.0)
    return slope, floor, _variances(light, slope, floor, doubt)


def _variances(light: Array, slope: float, floor: float, doubt: float) -> Array:
    """Without the `doubt`, the samples that only seem darkest would have all the weight."""
    return np.maximum(floor + slope * light, slope * doubt)


@Formula
def _weighted_sums(light: Array, squares: Array, centre: float, *line: float) -> tuple[Total, ...]:
    weights = 1 / _variances(light, *line) ** 2
    offsets = light - centre
    terms = 1, offsets, squares, offsets**2, offsets * squares
    return tuple(Total(weights * term) for term in terms)
