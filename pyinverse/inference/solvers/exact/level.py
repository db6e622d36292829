"""Each signal's unknown constant level, or the offset that stands in its place."""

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
    def __init__(self, A: Operator) -> None:
        blur = blur_of(A)
        self._is_blur = blur is not None
        if blur is not None and blur.is_window and blur.gain is None:
            kernel = blur.convolution.kernel
            response = kernel.reshape(1, -1).sum(axis=1)
            white = float((kernel * kernel).sum())
        else:
            response = A(np.ones(A.in_shape)).ravel()
            white = float(np.mean(A(np.random.default_rng(0).standard_normal(A.in_shape)) ** 2))
        self._response = Constant(response)
        self._power = float((response * response).sum()) / len(response)
        self._passed = self._power / (white or 1)

    def _fitted(self, flat: Array) -> Array:
        """The level that best explains each row, as (rows, 1) in float64."""
        if len(self._response.host) == 1:
            return row_means(flat) / self._response.host[0]
        exact = flat.astype(np.float64, copy=False)
        return row_dots(exact, self._response.like(exact))[:, None] / (self._power * flat.shape[1])

    def removed(self, y: Array, cov: Covariance | None) -> tuple[Array, Array]:
        """The rows without their level or offset, and the level as (rows, 1)."""
        flat = y.reshape(len(y), -1)
        if is_level_visible(self._passed, cov):
            level = self._fitted(flat).astype(y.dtype)
            return subtract(flat, level * self._response.like(y)).reshape(y.shape), level
        level = np.zeros((len(y), 1), y.dtype, like=y)
        if self._is_blur and cov is not None and cov.has_spectrum:
            return without_offset(y), level
        return y, level

    def doubt(self, y: Array, cov: Covariance | None) -> Array | float:
        """The variance, as (rows, 1), of a level that may have been taken for an offset."""
        if self._passed <= tuning.INVISIBLE_LEVEL or is_level_visible(self._passed, cov):
            return 0.0
        return tuning.LEVEL_CHANCE * self._fitted(y.reshape(len(y), -1)) ** 2
