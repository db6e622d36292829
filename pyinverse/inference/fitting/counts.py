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
from .scoring import Fit, schwarz_penalty

_ITERATIONS = 12


def fit_counts(window: Window) -> Fit[PoissonNoise]:
    """Its score is the gain in log likelihood over noise of one level.

    The band that holds only noise gives each sample's variance, which is regressed on its mean.
    """
    spectra = window.spectra
    seen = window.blur.seen
    hidden = spectra.hidden
    # A high power keeps out the signal, whose bright parts would otherwise pass for noise.
    band = (hidden / hidden.max()) ** 3
    unit = spectra.mean(band**2 / hidden)
    innovation = window.pilot.innovation
    residual = filtered(
        innovation, beside(band / (unit * spectra.noise_variance) ** 0.5, innovation)
    )
    squares = to_host(residual[seen]).astype(np.float64) ** 2
    mean = to_host(window.predicted(window.pilot.x)).astype(np.float64)
    if window.weights is not None:
        keep = np.broadcast_to(to_host(window.weights) > 0, mean.shape)
        squares = squares[keep]
        mean = mean[keep]
    darkest = float(np.quantile(mean, tuning.DARK_SHARE))
    light = (mean.ravel() - darkest).clip(0)
    doubt = spectra.mean(spectra.error * window.blur.gain) ** 0.5
    slope, floor, variances = _regressed(squares.ravel() + 1e-12, light, doubt)

    independent = spectra.mean(band**2) * light.size
    terms = np.log(variances) + squares.ravel() / variances
    evidence = independent / 2 * (math.log(squares.mean() + 1e-12) + 1 - terms.mean())
    price = tuning.COUNTS_PRICE * independent + 2 * float(schwarz_penalty(2, independent))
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
    return Fit(noise, evidence - price, True)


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
