"""Each signal's unknown constant level, or the offset that stands in its place."""

import math

import numpy as np

from ....arrays import Array, Constant, to_device_of
from ....backends.arithmetic import row_dots, row_means, subtract
from ....covariances import Covariance
from ....covariances.spectra import outer_product
from ....operators import Operator
from ....operators.structure import blur_of
from ... import tuning


def is_level_visible(passed: Array | float, cov: Covariance | None) -> Array:
    """Whether the mean of an observation is the signal's level, and not an offset.

    `passed` is each operator's power gain for a constant, over that for white noise. Where that is
    small, only a signal with power at low frequencies is believed to have a level.
    """
    if cov is None or not cov.has_spectrum:
        return np.greater(passed, tuning.VISIBLE_LEVEL)
    is_plain = np.greater_equal(passed, tuning.PLAIN_LEVEL)
    is_possible = np.greater(passed, tuning.INVISIBLE_LEVEL)
    if not np.count_nonzero(is_possible != is_plain):
        return is_plain
    power = cov.spectrum((tuning.LEVEL_GRID,) * cov.signal_ndim((1, 1, 1)))
    lowest = np.median(power.reshape(-1, power.shape[-1])[0, :4])
    return is_possible if lowest > tuning.LOW_POWER * power.mean() else is_plain


def without_offset(y: Array) -> Array:
    """(rows, *shape) observations, less a constant that the kernel cannot have passed.

    The mean is tapered. A plain one takes in the signal's partial swings at the edges, and a filter
    would magnify what that leaves into a trend.
    """
    tapers = [np.hanning(n + 2)[1:-1] for n in y.shape[1:]]
    weights = outer_product([to_device_of(taper / taper.sum(), y, y.dtype) for taper in tapers])
    offset = row_dots(y, weights)
    return subtract(y, offset.reshape(-1, *[1] * (y.ndim - 1)))


class Level:
    """`A` may have a kernel for each row."""

    def __init__(self, A: Operator) -> None:
        blur = blur_of(A)
        count = math.prod(A.bank_shape)
        self._is_blur = blur is not None
        if blur is not None and blur.is_window and blur.gain is None:
            taps = blur.convolution.kernel.reshape(count, -1)
            response = taps.sum(axis=1, keepdims=True)
            white = (taps * taps).sum(axis=1, keepdims=True)
        else:
            response = A(np.ones(A.in_shape)).reshape(count, -1)
            probed = A(np.random.default_rng(0).standard_normal(A.in_shape)).reshape(count, -1)
            white = np.mean(probed**2, axis=1, keepdims=True)
        power = (response * response).sum(axis=1, keepdims=True)
        self._response = Constant(response)
        self._weights = Constant(response / (power + (power == 0)))
        self._passed = power / response.shape[1] / (white + (white == 0))

    def _fitted(self, flat: Array) -> Array:
        """The level that best explains each row, as (rows, 1) in float64."""
        weights = self._weights.host
        if weights.shape[1] == 1:
            means = row_means(flat)
            return means * (weights.item() if weights.size == 1 else self._weights.like(means))
        exact = flat.astype(np.float64, copy=False)
        return row_dots(exact, self._weights.like(exact))[:, None]

    def removed(self, y: Array, cov: Covariance | None) -> tuple[Array, Array]:
        """The rows without their level or offset, and the level as (rows, 1)."""
        flat = y.reshape(len(y), -1)
        is_visible = is_level_visible(self._passed, cov)
        if is_visible.all():
            level = self._fitted(flat).astype(y.dtype)
            return subtract(flat, level * self._response.like(y)).reshape(y.shape), level
        has_offset = self._is_blur and cov is not None and cov.has_spectrum
        rest = without_offset(y).reshape(flat.shape) if has_offset else flat
        if not is_visible.any():
            return rest.reshape(y.shape), np.zeros((len(y), 1), y.dtype, like=y)
        level = self._fitted(flat).astype(y.dtype)
        is_visible = to_device_of(is_visible, y)
        rest = np.where(is_visible, flat - level * self._response.like(y), rest)
        return rest.reshape(y.shape), level * is_visible

    def doubt(self, y: Array, cov: Covariance | None) -> Array | float:
        """The variance, as (rows, 1), of a level that may have been taken for an offset."""
        is_doubted = (self._passed > tuning.INVISIBLE_LEVEL) & ~is_level_visible(self._passed, cov)
        if not is_doubted.any():
            return 0.0
        chance = to_device_of(tuning.LEVEL_CHANCE * is_doubted, y)
        return chance * self._fitted(y.reshape(len(y), -1)) ** 2
