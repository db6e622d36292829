"""A background that was added after the blur."""

import math

import numpy as np

from ...arrays import Array, Shape
from ...covariances.spectra import outer_product
from .. import tuning

BASELINES = ("constant", "linear", "smooth")


def fit_baseline(y: Array, weights: Array | None, kind: str, is_floor: bool, blur: Shape) -> Array:
    """For one observation on the host.

    Under a signal that lies to one side of it, it is the observation's envelope, and otherwise the
    least-squares fit. `is_floor` says that the signal has a lower bound. `blur` is how many samples
    along each axis are alike.
    """
    from scipy.ndimage import uniform_filter

    weights = np.ones(y.shape) if weights is None else weights.astype(np.float64)
    blur = tuple(width | 1 for width in blur)  # An even mean would shift a slope by half a sample.
    counts = uniform_filter(weights, blur)
    step = math.ceil((y.size / tuning.BASELINE_SAMPLES) ** (1 / y.ndim))
    sampled = (slice(None, None, step),) * y.ndim
    kept = (counts[sampled] > tuning.NEGLIGIBLE_EXTRA).ravel()
    counts = counts[sampled].ravel()[kept]
    values = uniform_filter(weights * y, blur)[sampled].ravel()[kept] / counts

    degree = {"constant": 0, "linear": 1, "smooth": tuning.BASELINE_DEGREE[y.ndim - 1]}[kind]
    axes = [np.polynomial.legendre.legvander(np.linspace(-1, 1, n), degree).T for n in y.shape]
    orders = [order for order in np.ndindex((degree + 1,) * y.ndim) if sum(order) <= degree]

    def polynomial(order: tuple[int, ...], every: int) -> Array:
        return outer_product([axis[k, ::every] for axis, k in zip(axes, order, strict=True)])

    design = np.stack([polynomial(order, step).ravel()[kept] for order in orders], axis=1)
    coefficients = _least_squares(design, values, counts)
    residual = values - design @ coefficients
    skewness = np.mean(residual**3) / (np.mean(residual**2) ** 1.5 or 1)
    if is_floor or abs(skewness) > tuning.ONE_SIDED_SKEWNESS:
        side = 1 if is_floor else np.sign(skewness)
        coefficients = side * _lower_envelope(design, side * values, counts, side * coefficients)
    return sum(
        (c * polynomial(order, 1) for c, order in zip(coefficients, orders, strict=True)),
        np.zeros(y.shape),
    )


def _least_squares(design: Array, values: Array, weights: Array) -> Array:
    weighted = design.T * weights
    return np.linalg.lstsq(weighted @ design, weighted @ values)[0]


def _lower_envelope(design: Array, values: Array, weights: Array, coefficients: Array) -> Array:
    """What lies below the fit is noise. What lies far above by that measure is left out."""
    kept = np.ones(len(values), bool)
    for _ in range(tuning.BASELINE_ITERATIONS):
        residual = values - design @ coefficients
        below = residual[residual <= 0]
        spread = math.sqrt(below @ below / max(len(below), 1))
        before = kept
        kept = residual <= tuning.ENVELOPE_DISTANCE * spread
        if (kept == before).all() or kept.sum() < 2 * len(coefficients):
            break
        coefficients = _least_squares(design, values, weights * kept)
    return coefficients
