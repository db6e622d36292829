"""Autoregressive fits, by Burg's lattice on a matrix of lagged products.

The lattice is stable by construction and, unlike Yule-Walker's equations, does not leak a loud band
into a quiet one. An error filter is ``[1, -coefs[0], -coefs[1], ...]``.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array, row_chunks

_LARGEST_REFLECTION = 1 - 1e-12
# White noise that is added to a clean signal, as shares of its power, until the fit is sound.
_FLOORS = (0, *np.logspace(-13, -3, 6))
_LARGEST_ROUNDING = 1e-3  # In the innovation's variance, relative.
_LARGEST_POWER_ERROR = 0.2  # Of the fitted process against the examples, relative.

# products(order) is the mean outer product of all windows of order + 1 samples.
Products = Callable[[int], Array]


def products_of_examples(groups: list[Array], mean: float) -> Products:
    def products(order: int) -> Array:
        total, count = np.zeros((order + 1, order + 1)), 0
        for group in groups:
            if group.shape[1] > order:
                windows = sliding_window_view(group, order + 1, axis=1)
                for (chunk,) in row_chunks(windows.shape[:2], windows, dtype=np.float64):
                    centred = chunk - mean
                    total, count = total + centred.T @ centred, count + len(chunk)
        return total / count

    return products


def products_of_matrix(matrix: Array) -> Products:
    def products(order: int) -> Array:
        blocks = sliding_window_view(matrix, (order + 1, order + 1))
        return np.diagonal(blocks).mean(axis=-1)

    return products


def raised_order(error_filter: Array, reflection: Array | float) -> Array:
    """The error filter of the next order, along the last axis."""
    longer = np.concatenate([error_filter, np.zeros_like(error_filter[..., :1])], axis=-1)
    return longer + reflection * longer[..., ::-1]


def _lattice(products: Array) -> list[tuple[Array, float]]:
    """The error filter and its output's variance, for each order.

    A band with next to no power needs coefficients so large that rounding makes them unstable, so
    such a band is filled with the least white noise that avoids it.
    """
    white = products[0, 0] * np.eye(len(products))
    for floor in _FLOORS:
        fits = _burg(products + floor * white)
        if _is_sound(fits):
            return fits
    return fits[:1]


def _is_sound(fits: list[tuple[Array, float]]) -> bool:
    """Whether rounding has left the last fit the process that the lattice found."""
    error_filter, variance = fits[-1]
    power = fits[0][1]
    if len(fits) == 1:
        return True
    if np.finfo(float).eps * power * (error_filter @ error_filter) > _LARGEST_ROUNDING * variance:
        return False
    try:
        recovered = lower_orders(error_filter, variance)[0][1]
    except ValueError:
        return False
    return math.isclose(recovered, power, rel_tol=_LARGEST_POWER_ERROR)


def _burg(products: Array) -> list[tuple[Array, float]]:
    both_ways = (products + products[::-1, ::-1]) / 2
    fits = [(np.ones(1), float(both_ways[0, 0]))]
    for order in range(1, len(products)):
        forward, block = np.append(fits[-1][0], 0), both_ways[: order + 1, : order + 1]
        backward = forward[::-1]
        power = (forward @ block @ forward + backward @ block @ backward) / 2
        if not power > 1e-13 * fits[0][1]:  # The signal is predictable to rounding error.
            break
        reflection = -(forward @ block @ backward) / power
        reflection = min(max(reflection, -_LARGEST_REFLECTION), _LARGEST_REFLECTION)
        fits.append((raised_order(fits[-1][0], reflection), float(power * (1 - reflection**2))))
    return fits


def fit_error_filter(
    products: Products, length: int, count: float, order: int | None, most: int, bayesian: bool
) -> tuple[Array, float]:
    """For `count` signals of `length`. Unless given, the order is chosen by BIC, or else AIC."""
    if order is None:
        # The longest window should leave half of each signal, or plenty of windows in all.
        most = min(most, length - min(length // 2 + 1, math.ceil(5000 / count)))
        most = min(most, int(count * length) // 8)
        windows = count * (length - most)
        price = math.log(max(windows, 8)) if bayesian else 2
        variances = np.array([variance for _, variance in _lattice(products(most))])
        scores = windows * np.log(np.maximum(variances, np.finfo(float).tiny))
        order = int(np.argmin(scores + price * np.arange(len(scores))))
    elif order >= length:
        raise ValueError(f"order {order} needs examples longer than {length}.")
    return _lattice(products(order))[-1]


def lower_orders(error_filter: Array, variance: float) -> list[tuple[Array, float]]:
    """The same process's best filter and error variance for each order, from 0 up."""
    fits = [(error_filter, variance)]
    while len(error_filter) > 1:
        reflection = error_filter[-1]
        if not abs(reflection) < 1:
            raise ValueError("coefs describe an unstable process, which has no covariance.")
        kept = (1 - reflection) * (1 + reflection)
        error_filter = ((error_filter - reflection * error_filter[::-1]) / kept)[:-1]
        variance /= kept
        fits.append((error_filter, variance))
    return fits[::-1]
