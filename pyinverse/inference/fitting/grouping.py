"""Which observations share a fit: those whose spectra cannot be told apart."""

from collections.abc import Callable

import numpy as np

from ...arrays import Array, to_host
from ...backends.fusion import Formula, Total
from .. import tuning
from .scoring import deviances, schwarz_penalty


def similar_rows(powers: Array, weights: Array, kinds: Array) -> Array:
    """A label from 0 up for each row of (rows, cells) `powers`. Different `kinds` never mix."""
    if len(powers) == 1:
        return np.zeros(1, int)
    bands, counts = _band_powers(powers, weights)
    limit = tuning.GROUP_PARAMETERS * schwarz_penalty(1, weights.sum())
    # Chance gives each row half a unit a band, and the oddest of many rows more.
    limit += len(counts) / 2 + np.log(len(powers)) + tuning.GROUP_ODDS
    labels = np.full(len(powers), -1)
    for group in range(tuning.MOST_SHARED_GROUPS):
        left = np.flatnonzero(labels < 0)
        if not len(left):
            break
        # A typical row gathers its like, and then their mean does.
        leader = left[np.argsort(bands[left].sum(axis=1), kind="stable")[len(left) // 2]]
        peers = left[kinds[left] == kinds[leader]]
        near = peers[_deviance(bands[peers], bands[leader], counts) <= 2 * limit]
        near = peers[_deviance(bands[peers], bands[near].mean(axis=0), counts) <= limit]
        labels[near] = labels[leader] = group
    alone = labels < 0
    labels[alone] = labels.max() + 1 + np.arange(alone.sum())
    # In the order of the batch.
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(firsts))[inverse])


def pooled_sample(gains: Array) -> slice:
    """The rows of a bank that enter a shared fit."""
    count = max(tuning.POOLED_POWERS // gains[0].size, tuning.LEAST_POOLED_ROWS)
    return slice(None, None, -(-len(gains) // count))


def has_scaled_noise(
    gains: Array,
    powers: Array,
    weights: Array | float,
    shared: Callable[[Array], Array],
    refitted: Callable[[Array, Array], Array],
) -> bool:
    """Whether the noise scales with a bank's kernels. A shared fit would then take it for signal.

    The arrays are (rows, *frequencies). ``shared(gains)`` is the power that such a fit expects,
    and ``refitted(gains, powers)`` is that of a fit to other rows.
    """
    energies = gains.mean(tuple(range(1, gains.ndim)), keepdims=True)
    if energies.max() < tuning.ALIKE_ENERGIES * energies.min():
        return False
    sample = pooled_sample(gains)
    gains, powers, energies = (own[sample] for own in (gains, powers, energies))

    def cost(expected: Array) -> float:
        return float(np.sum(deviances(powers, expected) * weights)) / len(expected)

    scaled = energies * refitted(gains / energies, powers / energies)
    return cost(shared(gains)) - cost(scaled) >= tuning.SCALED_NOISE_LEAD


@Formula
def _detail_moments(values: Array, before: Array, unit: Array) -> tuple[Total, Total]:
    squares = ((values - before) / unit) ** 2
    return Total(squares), Total(squares**2)


def are_spiky(values: Array) -> Array:
    """For each of (rows, ...) `values`. Steps or spikes may have the spectrum of a smooth signal,
    but call for another prior."""
    lines = values.reshape(len(values), -1, values.shape[-1])
    ranges = lines.max(axis=(1, 2), keepdims=True) - lines.min(axis=(1, 2), keepdims=True)
    sums = _detail_moments(lines[..., 1:], lines[..., :-1], ranges + (ranges == 0))
    second, fourth = to_host(np.stack(sums))
    count = max(lines[0, :, 1:].size, 1)
    kurtosis = count * fourth / (second**2 + 1e-300) - 3
    chance = tuning.KURTOSIS_ERRORS * np.sqrt(24 / count)
    return np.asarray(kurtosis > tuning.SPIKY_KURTOSIS + chance)


def _band_powers(powers: Array, weights: Array) -> tuple[Array, Array]:
    """Relative to the batch's usual shape, in a few bands, and the independent powers in each."""
    powers = powers + 1e-300
    shapes = powers / powers.mean(axis=1, keepdims=True)
    usual = shapes.mean(axis=0)
    count = max(1, min(tuning.GROUP_BANDS, len(weights) // 4))
    starts = np.arange(count) * len(weights) // count
    counts = np.add.reduceat(weights, starts)
    return np.add.reduceat(powers * (weights / usual), starts, axis=1) / counts, counts


def _deviance(bands: Array, reference: Array, counts: Array) -> Array:
    ratio = bands / reference
    return np.asarray((ratio - 1 - np.log(ratio)) @ counts)


def pooled(rows: Array, labels: Array) -> Array:
    """The mean of each group's rows."""
    counts = np.bincount(labels)
    sums = np.add.reduceat(rows[np.argsort(labels, kind="stable")], np.cumsum(counts) - counts)
    return np.asarray(sums / counts[:, None])
