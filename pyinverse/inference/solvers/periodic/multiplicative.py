"""Multiplicative steps, which keep a signal above its floor and sharpen it where it is bright.

Under Poisson noise they are Richardson and Lucy's. Momentum makes n of them worth about n² / 4.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ....arrays import Array, on_host, to_device_of
from ....backends.arithmetic import add, row_means, subtract
from ....backends.fourier import filtered
from ....backends.fusion import Formula, Total
from ....covariances.spectra import frequency_axes, outer_product
from ....progress import Progress
from ... import tuning
from .grid import PeriodicBlur, beside, embedded
from .window import Window


def _grain_gains(grid: tuple[int, ...], width: float, like: Array) -> Array:
    """Of a Gaussian blob, as its samples have it."""
    offsets = np.arange(-int(5 * width), int(5 * width) + 1)
    blob = np.exp(-0.5 * (offsets / max(width, 0.1)) ** 2)
    return outer_product(
        [
            to_device_of(np.cos(2 * np.pi * np.outer(axis, offsets)) @ blob / blob.sum(), like)
            for axis in frequency_axes(grid)
        ]
    )


def _floor(window: Window) -> Array:
    """The lower bound, or else the darkness of counts, or else zero."""
    dark = -np.inf if window.likelihood is None else window.likelihood.least_mean
    floor = dark / window.blur.summed(window.blur.kernel)
    if window.bounds is not None:
        floor = np.where(np.isfinite(window.bounds.low), window.bounds.low, floor)
    return np.where(np.isfinite(floor), floor, 0)


@Formula
def _residual(
    prediction: Array, y: Array, dark: Array, information: Array, weights: Array, kept: Array
) -> tuple[Any, ...]:
    """Weighed, and the number of samples whose weighed light has drifted from the `kept` one."""
    precision = information * weights
    drift = abs(precision * (prediction - dark) - kept)
    return precision * (y - prediction), Total(drift > tuning.LIGHT_DRIFT * abs(kept))


@Formula
def _weighed(light: Array, information: Array, weights: Array) -> tuple[Any, ...]:
    weighed = information * weights * light
    return weighed, Total(abs(weighed))


@Formula
def _stepped(
    pushed: Array,
    last: Array,
    pull: Array,
    weight: Array,
    least: Array,
    momentum: float,
    mean: Array,
) -> tuple[Array, Array]:
    """The new signal, and that pushed on by the momentum."""
    # Samples that the window barely sees move slowly. In the dark, rounding can be negative.
    factor = np.maximum(1 + pull / np.maximum(weight, least), tuning.LEAST_FACTOR)
    new = np.maximum(pushed * factor, tuning.DARKEST * mean)
    push = np.clip(momentum * np.log(new / last), -tuning.LARGEST_PUSH, tuning.LARGEST_PUSH)
    return new, new * np.exp(push)


def multiplicative_path(
    window: Window, grain: float, stops: list[int], report: Progress
) -> Iterator[Array]:
    """The estimate after each of the rising `stops`. It is a sum of blobs of width `grain`."""
    y = window.y
    wide = window.blur
    # No spectrum ties the edges together here, so a border as wide as a blob parts them.
    widths = tuple(
        min(k + math.ceil(2 * grain), size - n)
        for k, n, size in zip(wide.taps, wide.shape, wide.grid, strict=True)
    )
    blur = PeriodicBlur.around(wide.kernel, wide.shape, widths, y)
    floor = to_device_of(_floor(window), y, y.dtype)
    passed = blur.passed(y)
    dark = floor * passed
    if floor.size > 1:
        dark = window.predicted(np.broadcast_to(floor, (len(y), *wide.grid)))
    blob = _grain_gains(blur.grid, grain, y)
    backward = blur.adjoint_gains(blob, y)
    forward = backward.conj()

    faintest = window.spectra.noise_variance**0.5 * tuning.FAINTEST_START
    mean = (np.maximum(row_means(subtract(y, dark)), faintest) / passed).astype(y.dtype)
    state = np.zeros((4, len(y), *blur.grid), y.dtype, like=y)
    state[:2] = mean
    source, pushed, pull, weight = state
    light, residual, weighed = np.zeros((3, *y.shape), y.dtype, like=y)
    weights = 1.0 if window.weights is None else window.weights
    has_dark = bool(dark.any())
    for step in range(1, stops[-1] + 1):
        filtered(pushed, forward, out=light)
        prediction = add(light, dark, out=residual) if has_dark else light
        information = _information(window, prediction)
        _, drifted = _residual(prediction, y, dark, information, weights, weighed, out=residual)
        filtered(residual, backward, blur.grid, pull)
        # The weight sets only the pace. Under counts it hardly changes, which spares a filter.
        if step == 1 or not on_host(y) or drifted.max() > tuning.DRIFTED_SHARE * y[0].size:
            _, total = _weighed(light, information, weights, out=weighed)
            filtered(weighed, backward, blur.grid, weight)
            least = total.reshape(mean.shape) * (tuning.LEAST_PULL * passed / math.prod(wide.grid))
        _stepped(pushed, source, pull, weight, least, step / (step + 3), mean, out=(source, pushed))
        report.step()
        if step in stops:
            x = embedded(filtered(source, beside(blob, y), out=blur.in_shape), wide.grid)
            yield window.clipped(add(x, floor, out=x))


def _information(window: Window, prediction: Array) -> Array | float:
    """Only ratios within a row matter."""
    likelihood = window.likelihood
    return 1.0 if likelihood is None else likelihood.information(window.y, prediction)
