"""Multiplicative steps, which keep a signal above its floor and sharpen it where it is bright.

Under Poisson noise they are Richardson and Lucy's. Momentum makes n of them worth about n² / 4.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ....arrays import Array, new_array, on_host, to_device_of
from ....backends.arithmetic import add, copy, row_means, subtract
from ....backends.fourier import filtered
from ....backends.fusion import Formula, Total
from ....covariances.spectra import fast_shape, frequency_axes, outer_product
from ....likelihoods.base import InformationFormula
from ....progress import Progress
from ... import tuning
from .grid import PeriodicBlur, beside, embedded
from .window import Window

_fractions = Formula(lambda weights: Total(weights * (1 - weights)))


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


class _Formulas(NamedTuple):
    """Each ends with a likelihood's operands."""

    residual: Formula
    weighed_light: Formula
    drifted: Formula  # The number of samples whose weighed light has left the one that was kept.


@functools.cache
def _formulas(information: Callable[..., Array]) -> _Formulas:
    def residual(light: Array, y: Array, dark: Array, weights: Array, *operands: Array) -> Array:
        prediction = light + dark
        return information(prediction, *operands) * weights * (y - prediction)

    def weighed(light: Array, dark: Array, weights: Array, *operands: Array) -> tuple[Array, Total]:
        product = information(light + dark, *operands) * weights * light
        return product, Total(abs(product))

    def drifted(light: Array, kept: Array, *model: Array) -> Total:
        product, _ = weighed(light, *model)
        return Total(abs(product - kept) > tuning.LIGHT_DRIFT * abs(kept))

    return _Formulas(Formula(residual), Formula(weighed), Formula(drifted))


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
    # This is (new / last) ** momentum to second order, with no logarithm or exponential.
    total = new + last
    largest = math.tanh(tuning.LARGEST_PUSH / 2) * total
    push = np.clip(momentum * (new - last), -largest, largest)
    return new, new * ((total + push) / (total - push))


def multiplicative_path(
    window: Window, grain: float, stops: list[int], report: Progress
) -> Iterator[Array]:
    """The estimate after each of the rising `stops`. It is a sum of blobs of width `grain`."""
    y = window.y
    wide = window.blur
    # No spectrum ties the edges together here, so a border as wide as a blob parts them.
    room = max(math.ceil(2 * grain), 1)
    lengths = (min(n + room, size) for n, size in zip(wide.in_shape, wide.grid, strict=True))
    blur = PeriodicBlur.on(wide.kernel, wide.shape, fast_shape(tuple(lengths)), y)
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
    source, pushed, pull, weight = (new_array((len(y), *blur.grid), y.dtype, y) for _ in range(4))
    for start in (source, pushed):
        copy(np.broadcast_to(mean, start.shape), out=start)
    light, weighed = (new_array(y.shape, y.dtype, y) for _ in range(2))
    residual = pull[blur.seen]
    weights = _compact(window.weights)
    last_weighing = next_check = 0
    for step in range(1, stops[-1] + 1):
        filtered(pushed, forward, out=light)
        information, operands = _information(window, light, dark)
        formulas = _formulas(information)
        model = dark, weights, *operands
        formulas.residual(light, y, *model, out=residual)
        filtered(residual, backward, blur.grid, pull)
        # The weight sets only the pace. Under counts it hardly changes, which spares a filter.
        is_stale = step == 1 or not on_host(y)
        if not is_stale and step >= next_check:
            drifted = formulas.drifted(light, weighed, *model)
            is_stale = drifted.max() > tuning.DRIFTED_SHARE * y[0].size
            next_check = step + (0 if is_stale else (step - last_weighing) // 2)
        if is_stale:
            last_weighing = step
            _, total = formulas.weighed_light(light, *model, out=weighed)
            filtered(weighed, backward, blur.grid, weight)
            least = total.reshape(mean.shape) * (tuning.LEAST_PULL * passed / math.prod(wide.grid))
        _stepped(pushed, source, pull, weight, least, step / (step + 3), mean, out=(source, pushed))
        report.step()
        if step in stops:
            x = embedded(filtered(source, beside(blob, y), out=blur.in_shape), wide.grid)
            yield window.clipped(add(x, floor, out=x), out=x)


def _compact(weights: Array | None) -> Array | float:
    """Every step reads them, and flags take a quarter of the time."""
    if weights is None:
        return 1.0
    return weights > 0 if on_host(weights) and not _fractions(weights).any() else weights


def _information(window: Window, light: Array, dark: Array) -> InformationFormula:
    """Only ratios within a row matter."""
    likelihood = window.likelihood
    if likelihood is None:
        return InformationFormula(_given, (1.0,))
    return likelihood.information_formula(light) or InformationFormula(
        _given, (likelihood.information(window.y, add(light, dark)),)
    )


def _given(prediction: Array, information: Array) -> Array:
    return information
