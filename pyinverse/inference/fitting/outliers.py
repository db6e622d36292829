"""Samples that the blur cannot have made: clicks, hot pixels and saturation."""

import math
from itertools import product

import numpy as np

from ...arrays import Array, Shape, to_device_of, to_host
from ...backends.arithmetic import absolute, multiply, row_extremes
from ...backends.fourier import filtered
from ...backends.fusion import Formula, Total
from ...backends.threads import map_rows
from ...covariances.spectra import frequency_axes
from .. import tuning
from ..solvers.periodic.grid import beside
from ..solvers.periodic.window import Window

_MAD_TO_STD = 1.4826  # For Gaussian noise.
_SAMPLED = 1 << 14  # Enough for a median.
# What SciPy's maximum filter spends on a sample, and Python on a place, in comparisons.
_FILTER_COST = 50
_PLACE_COST = 20_000
_ONSET_MARGIN = 1  # A wider one hides real clicks beside a spike.
_SORT_NANOSECONDS = 4
_PEERS = 65  # Samples of like brightness. Their median is right to 15%.


def clicks(window: Window, are_expected: bool) -> Array | None:
    """(rows, *shape) flags, on the host, or None if there are none.

    A sample is flagged if a lone impulse there explains far more than chance allows nearby and
    at that brightness, and, unless outliers `are_expected`, more than any blurred impulse does,
    or on a line any blurred step.
    """
    spectra = window.spectra
    blur = window.blur
    innovation = window.pilot.innovation

    def standardised(power: Array | float) -> Array:
        return multiply(spectra.precision, spectra.mean(multiply(spectra.precision, power)) ** -0.5)

    def score(gains: Array) -> Array:
        scores = filtered(innovation, gains)
        return absolute(scores, out=scores)

    lone = score(beside(standardised(1), innovation))[blur.seen]
    usual = _MAD_TO_STD * _medians(to_host(lone[(slice(None), *_sampled(blur.shape))]))
    usual = np.maximum(usual, tuning.LEAST_OUTLIER_SCALE)
    limit = tuning.OUTLIER_SCORE * usual.reshape(-1, *[1] * len(blur.shape))
    is_high = lone > to_device_of(limit, lone, lone.dtype)
    if not is_high.any():
        return None
    places = np.unravel_index(to_host(np.flatnonzero(is_high)), lone.shape)
    places, heights = _peaks(lone, places)
    near = _neighbours(lone, places, tuning.OUTLIER_REACH[len(blur.shape) - 1])
    scale = np.maximum(_MAD_TO_STD * _medians(near), usual[places[0]])
    surplus = heights**2 - (tuning.OUTLIER_SCORE * scale) ** 2
    places = tuple(place[surplus > 0] for place in places)
    if not len(places[0]):
        return None
    rival: Array | float = 0.0
    if not are_expected:
        blurred = score(blur.adjoint_gains(standardised(blur.gain), innovation))
        if len(blur.grid) == 1:
            step = to_device_of(_step_spectrum(blur.grid), blur.gain)
            gains = blur.adjoint_gains(standardised(blur.gain * abs(step) ** 2), innovation)
            np.maximum(blurred, score((gains * step.conj()).astype(gains.dtype)), out=blurred)
        rival = _largest_reaching(to_host(blurred), places, blur.taps)
    is_lone = surplus[surplus > 0] > tuning.BLURRED_RIVAL * rival**2
    if not is_lone.any():
        return None
    flags = np.zeros(lone.shape, bool)
    flags[places] = is_lone
    for row in np.flatnonzero(flags.reshape(len(flags), -1).any(axis=1)):
        own = slice(row, row + 1)
        places = np.unravel_index(np.flatnonzero(flags[own]), flags[own].shape)
        scale = _scale_at_brightness(lone[own], window.y[own], places)
        flags[own][places] = to_host(lone[own][places]) > tuning.OUTLIER_SCORE * scale
    return flags if flags.any() else None


def _step_spectrum(grid: Shape) -> Array:
    """Of a step at sample 0, without its mean."""
    (turns,) = frequency_axes(grid)
    return np.concatenate([[0], 1 / (1 - np.exp(-2j * np.pi * turns[1:]))])


def _medians(values: Array) -> Array:
    """Of each row. A vectorised sort is several times as fast as NumPy's own selection."""
    count = values.shape[1]
    middle = slice((count - 1) // 2, count // 2 + 1)
    return map_rows(lambda rows: np.sort(rows)[:, middle].mean(axis=1), values, _SORT_NANOSECONDS)


def _peaks(values: Array, places: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
    """The places that no neighbour exceeds, and their values. Each neighbour rules some out for
    the next."""
    heights = to_host(values[places])
    for offset in filter(any, product((1, -1, 0), repeat=values.ndim - 1)):
        moved = zip(places[1:], offset, values.shape[1:], strict=True)
        neighbours = [np.clip(place + step, 0, n - 1) for place, step, n in moved]
        is_higher = heights >= to_host(values[(places[0], *neighbours)])
        places = tuple(place[is_higher] for place in places)
        heights = heights[is_higher]
    return places, heights


def _largest_reaching(values: Array, places: tuple[Array, ...], taps: Shape) -> Array:
    """Of the (rows, *grid) `values` that the blur carries to each place, or close beside it.

    The sample just before a sharp onset is unlike its neighbours too, though the blur passes it by.
    """
    from scipy.ndimage import maximum_filter

    sides = [k + 2 * _ONSET_MARGIN for k in taps]
    if len(places[0]) * (math.prod(sides) + _PLACE_COST) >= _FILTER_COST * values.size:
        origin = [0, *(-(k // 2) for k in taps)]
        return np.asarray(maximum_filter(values, (1, *sides), mode="wrap", origin=origin)[places])
    offsets = [np.arange(side) - _ONSET_MARGIN for side in sides]

    def largest(row: int, *place: int) -> float:
        axes = zip(place, offsets, values.shape[1:], strict=True)
        return float(values[row][np.ix_(*((at + near) % n for at, near, n in axes))].max())

    return np.array([largest(*place) for place in zip(*places, strict=True)])


def _sampled(shape: Shape) -> tuple[Array, ...]:
    """Places that are spread evenly over an array."""
    size = math.prod(shape)
    return np.unravel_index(np.arange(0, size, max(1, size // _SAMPLED) | 1), shape)


def _scale_at_brightness(scores: Array, y: Array, places: tuple[Array, ...]) -> Array:
    """The spread of one row's scores among samples as bright as each of the `places`.

    On a narrow peak of counts, the noise is far larger than it is nearby.
    """

    def brightness(at: tuple[Array, ...]) -> Array:
        return _medians(_neighbours(y, at, 1))

    sampled = _sampled(y.shape)
    levels = brightness(sampled)
    order = np.argsort(levels, kind="stable")
    count = min(_PEERS, len(order))
    ranks = np.searchsorted(levels[order], brightness(places))
    peers = np.clip(ranks - count // 2, 0, len(order) - count)[:, None] + np.arange(count)
    return np.asarray(_MAD_TO_STD * _medians(to_host(scores[sampled])[order][peers]))


def _neighbours(values: Array, places: tuple[Array, ...], reach: int) -> Array:
    """(places, neighbours), on the host, within each place's own row."""
    offsets = np.indices((2 * reach + 1,) * (values.ndim - 1)).reshape(values.ndim - 1, -1) - reach
    index = [
        np.clip(place[:, None] + offset, 0, n - 1)
        for place, offset, n in zip(places[1:], offsets, values.shape[1:], strict=True)
    ]
    return to_host(values[(places[0][:, None], *index)])


@Formula
def _on_limits(y: Array, highest: Array, lowest: Array) -> tuple[Total, Total]:
    return Total(1 - (y < highest)), Total(1 - (y > lowest))


def piled_up(y: Array) -> Array | None:
    """+1 or −1 where a sample sits on a limit that far more samples share than chance allows.

    It is None if none does. A floor of zero or more is left alone, since dark counts pile up there
    by nature.
    """
    flat = y.reshape(len(y), -1)
    lowest, highest = row_extremes(flat)
    piles = _on_limits(flat, highest[:, None], lowest[:, None])
    found = to_host(np.stack([highest, lowest, *piles]))
    sides = None
    for side, extremes, counts in zip((1, -1), found[:2], found[2:], strict=True):
        shares = counts / flat.shape[1]
        plausible = (counts >= tuning.LEAST_PILE) & (shares <= tuning.LARGEST_NOISY_PILE)
        for row in np.flatnonzero(plausible & (side * extremes > 0)):
            own = to_host(flat[int(row)])
            on_limit = own == extremes[row]
            inside = side * own[~on_limit]
            if shares[row] > tuning.LARGEST_PILE and not _is_noisy_line(own.reshape(y.shape[1:])):
                continue
            runners_up = np.count_nonzero(inside == inside.max())
            if counts[row] >= tuning.LEAST_PILE * runners_up:
                sides = np.zeros(flat.shape, np.int8) if sides is None else sides
                sides[row, on_limit] = side
    if sides is None:
        return None
    # A lone sample on the limit is more likely a dead or a hot one.
    sides = sides.reshape(y.shape)
    places = np.nonzero(sides)
    alike = _neighbours(sides, places, 1) == sides[places][:, None]
    sides[places] *= alike.sum(axis=1) > 1
    return sides


def without_stuck(sides: Array, flags: Array) -> Array:
    """The `sides` of `piled_up`, less each small patch that these `flags` show to be clicks.

    Hot pixels also read the limit, and some lie side by side.
    """
    from scipy.ndimage import label

    touching = np.zeros((3,) * sides.ndim, bool)
    touching[1] = True  # Within a row.
    patches, count = label(sides, touching)
    sizes = np.bincount(patches[sides != 0], minlength=count + 1)
    clicked = np.bincount(patches[flags], minlength=count + 1)
    return np.where((sizes <= tuning.STUCK_PATCH * clicked)[patches], np.int8(0), sides)


def _is_noisy_line(y: Array) -> bool:
    """Between its limits. Noise leaves no true plateau flat."""
    inside = y[(y > y.min()) & (y < y.max())]
    repeats = int(np.count_nonzero(inside[1:] == inside[:-1]))
    return y.ndim == 1 and repeats < tuning.RARE_REPEATS * len(inside)
