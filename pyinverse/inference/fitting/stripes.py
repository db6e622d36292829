"""Noise that is constant along an axis of an image. Its power lies on a line of the spectrum."""

import numpy as np

from ...arrays import Array
from .. import tuning
from .periodogram import Periodogram, Segments


def stripe_variances(power: Array, gain: Array, periodogram: Periodogram) -> Array:
    """For each axis of one image; zero where it has none.

    Edges in a scene put power on that line too, but only where the kernel passes it.
    """
    variances = np.zeros(power.ndim)
    if power.ndim != 2 or min(periodogram.segment) < tuning.SMALLEST_STRIPED:
        return variances
    for axis in range(2):
        lines = np.moveaxis(power, axis, 0)
        own_gain = np.moveaxis(gain, axis, 0)[0]
        stopped = own_gain < tuning.STOP_BAND * gain.max()
        if stopped.sum() < tuning.SMALLEST_STRIPED // 2:
            continue
        # The weaker half of the stop band, where stripes show best and the scene least.
        weakest = stopped & (own_gain <= np.quantile(own_gain[stopped], 0.5))
        beside = lines[len(lines) // 8 : len(lines) // 4].mean(axis=0)
        if np.median(lines[0, weakest] / beside[weakest].clip(1e-300)) > tuning.STRIPE_PROMINENCE:
            variances[axis] = np.median(lines[0, weakest]) / np.log(2) / periodogram.segment[axis]
    return variances


def without_stripes(segments: Segments, variances: Array, periodogram: Periodogram) -> Segments:
    values = segments.values
    for axis in np.flatnonzero(variances).tolist():
        taper = periodogram.axis_tapers[axis]
        values = values - np.average(values, axis + 2, taper, keepdims=True)
    return Segments(values, segments.shares)
