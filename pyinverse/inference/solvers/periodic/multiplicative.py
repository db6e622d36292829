"""Multiplicative steps, which keep a signal above its floor and sharpen it where it is bright.

Under Poisson noise they are Richardson and Lucy's. Momentum makes n of them worth about n² / 4.
"""

from collections.abc import Iterator

import numpy as np

from ....arrays import Array, to_device_of
from ....covariances.spectra import frequency_axes, outer_product
from ....progress import Progress
from ... import tuning
from .grid import beside, filtered
from .window import Window


def _grain_gains(grid: tuple[int, ...], width: float) -> Array:
    """Of a Gaussian blob, as its samples have it."""
    offsets = np.arange(-int(5 * width), int(5 * width) + 1)
    blob = np.exp(-0.5 * (offsets / max(width, 0.1)) ** 2)
    return outer_product(
        [
            np.cos(2 * np.pi * np.outer(axis, offsets)) @ blob / blob.sum()
            for axis in frequency_axes(grid)
        ]
    )


def _floor(window: Window) -> Array:
    """The lower bound, or else the darkness of counts, or else zero."""
    dark = -np.inf if window.likelihood is None else window.likelihood.least_mean
    floor = np.asarray(dark / window.blur.kernel.sum())
    if window.bounds is not None:
        floor = np.where(np.isfinite(window.bounds.low), window.bounds.low, floor)
    return np.where(np.isfinite(floor), floor, 0)


def multiplicative_path(
    window: Window, grain: float, stops: list[int], report: Progress
) -> Iterator[Array]:
    """The estimate after each of the rising `stops`. It is a sum of blobs of width `grain`."""
    blur = window.blur
    y = window.y
    floor = np.zeros((len(y), *blur.grid), y.dtype, like=y)
    floor += to_device_of(_floor(window), y, y.dtype)
    dark = window.blurred(floor)[blur.seen]
    blob = _grain_gains(blur.grid, grain)
    smoothing = beside(blob, y)
    forward = beside(blur.transfer * blob, y)
    backward = forward.conj()

    axes = tuple(range(1, y.ndim))
    faintest = window.spectra.noise_variance**0.5 * tuning.FAINTEST_START
    mean = np.maximum((y - dark).mean(axes, keepdims=True), faintest) / float(blur.kernel.sum())
    log_gain = np.zeros_like(floor)  # Over that flat start.
    previous = log_gain
    for step in range(stops[-1]):
        push = np.clip(
            step / (step + 3) * (log_gain - previous), -tuning.LARGEST_PUSH, tuning.LARGEST_PUSH
        )
        previous = log_gain
        log_gain = log_gain + push
        light = filtered(mean * np.exp(log_gain), forward)[blur.seen]
        precision = _precision(window, dark + light)
        pull = filtered(blur.padded(precision * (y - dark - light)), backward)
        weight = filtered(blur.padded(precision * light), backward)
        # Samples that the window barely sees move slowly. In the dark, rounding can be negative.
        weight = np.maximum(weight, tuning.LEAST_PULL * abs(weight).mean(axes, keepdims=True))
        log_gain += np.log(np.maximum(1 + pull / weight, tuning.LEAST_FACTOR))
        np.maximum(log_gain, tuning.DARKEST, out=log_gain)
        report.step()
        if step + 1 in stops:
            yield window.clipped(floor + filtered(mean * np.exp(log_gain), smoothing))


def _precision(window: Window, prediction: Array) -> Array | float:
    """Only ratios within a row matter."""
    if window.likelihood is None:
        return 1.0 if window.weights is None else window.weights
    information = window.likelihood.information(window.y, prediction)
    return information if window.weights is None else information * window.weights
