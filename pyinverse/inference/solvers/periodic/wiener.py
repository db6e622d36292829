"""The posterior mean of a window, under a stationary signal and noise."""

import math

import numpy as np

from ....arrays import Array, Shape, new_array, to_device_of
from ....backends.arithmetic import multiply, subtract
from ....backends.contract import WRAP
from ....backends.fourier import filtered, inverse_transform, transform
from ....covariances import Covariance
from ....covariances.spectra import fast_shape, flat_top, outer_product
from ....operators.window import SlidingSum
from ... import tuning
from .border import Border
from .grid import PeriodicBlur, beside, border_widths, even_grid, spectral_mean


def extra_variances(weights: Array | None, variance: float, like: Array) -> Array | None:
    """As `Border` takes them, for host `weights` of up to one on a noise of this `variance`."""
    if weights is None:
        return None
    with np.errstate(divide="ignore", invalid="ignore"):
        return to_device_of(np.where(weights > 0, variance * (1 / weights - 1), np.inf), like)


class WholeWiener:
    """By transforms of the whole grid. `extra` is as `Border` takes it."""

    def __init__(
        self, blur: PeriodicBlur, signal: Array, noise: Array, like: Array, extra: Array | None
    ) -> None:
        self.blur = blur
        precision = blur.precision(signal, noise)
        self._spectra = signal, noise, precision
        self._extra = extra
        self._border = Border(blur, precision, like, extra)
        self._gains = blur.adjoint_gains(multiply(precision, signal), like)

    @property
    def converged(self) -> bool:
        return self._border.converged

    def __call__(self, y: Array) -> Array:
        filled = self._border.fill(self.blur.embedded(y))
        return filtered(filled, self._gains, out=self.blur.in_shape)

    @property
    def error_variance(self) -> float:
        """If the whole grid were seen, with no extra noise."""
        signal, noise, precision = self._spectra
        return spectral_mean(multiply(multiply(precision, noise), signal), self.blur.grid)

    def added_errors(self, white: Array, white_extra: Array | None) -> Array:
        """Draws of what the unseen samples add to the error, which is independent of the rest.

        They are made from standard normals on the grid, and on its seen part.
        """
        blur = self.blur
        whole = filtered(white, beside(self._spectra[2] ** -0.5, white))
        y = whole[blur.seen]
        if self._extra is not None and white_extra is not None:
            spread = np.sqrt(np.where(self._extra < np.inf, self._extra, 0))
            y = y + spread.astype(y.dtype) * white_extra
        # Gaps start from their own draws, so only a solve that has converged forgets them.
        filled = self._border.fill(blur.embedded(y), is_draw=True)
        return filtered(subtract(whole, filled), self._gains, out=blur.in_shape)


class LocalWiener:
    """For a window much larger than the filter's `reach`, with no gaps.

    Each band of the border is solved from the samples near it, and the filter is a convolution.
    """

    def __init__(
        self,
        kernel: Array,
        shape: Shape,
        signal: Covariance,
        noise: Covariance,
        taps: Array,
        like: Array,
    ) -> None:
        widths = border_widths(kernel, shape, signal, noise)
        grid = tuple(np.add(shape, widths).tolist())
        if len(shape) > 1:
            grid = even_grid(grid)
        self.blur = PeriodicBlur(kernel, shape, grid, like)
        reach = [(length - k) // 2 for length, k in zip(taps.shape, kernel.shape, strict=True)]
        offset = tuple(1 - k - r for k, r in zip(kernel.shape, reach, strict=True))
        self._sum = SlidingSum(
            np.flip(taps)[None], self.blur.grid, self.blur.in_shape, offset, WRAP
        )
        self._slabs = [
            self._slab(axis, margin, signal, noise, like) for axis, margin in enumerate(reach)
        ]

    def _slab(
        self, axis: int, margin: int, signal: Covariance, noise: Covariance, like: Array
    ) -> Border:
        """The border of the window without its middle along `axis`."""
        shape = list(self.blur.shape)
        grid = list(self.blur.grid)
        width = grid[axis] - shape[axis]
        grid[axis] = fast_shape((width + 2 * margin,))[0]
        shape[axis] = grid[axis] - width
        thin = PeriodicBlur(self.blur.kernel, tuple(shape), tuple(grid), like)
        precision = thin.precision(thin.spectrum(signal), thin.spectrum(noise))
        return Border(thin, precision, like, axes=(axis,))

    @property
    def converged(self) -> bool:
        return all(slab.converged for slab in self._slabs)

    def _fill_band(self, whole: Array, axis: int) -> None:
        slab = self._slabs[axis]
        lines = whole.swapaxes(1, axis + 1)
        n = self.blur.shape[axis]
        kept = slab.blur.shape[axis]
        # The start fades into the end. A cut would be a step, which no blurred signal has.
        way = np.clip((np.arange(kept) + 0.5) / kept * 3 - 1, 0, 1)
        fade = to_device_of(np.sin(np.pi / 2 * way) ** 2, whole, whole.dtype)
        thin = lines[:, n - kept :].copy()
        thin[:, :kept] -= lines[:, :kept]
        thin[:, :kept] *= fade.reshape(-1, *[1] * (whole.ndim - 2))
        thin[:, :kept] += lines[:, :kept]
        lines[:, n:] = slab.fill(thin.swapaxes(1, axis + 1)).swapaxes(1, axis + 1)[:, kept:]

    def __call__(self, y: Array) -> Array:
        whole = self.blur.embedded(y)
        axes = list(range(y.ndim - 1))
        for axis in axes + axes[:-1]:  # The bands meet in the corners.
            self._fill_band(whole, axis)
        x = new_array((len(y), *self.blur.in_shape), y.dtype, y)
        if not self._sum(whole, x, None):
            raise OverflowError(f"The result overflows {y.dtype}. Scale Y down, or use float64.")
        return x


def short_filter(
    kernel: Array, shape: Shape, signal: Covariance, noise: Covariance
) -> Array | None:
    """The Wiener filter's taps, if cutting them well within the window adds next to no error."""
    if math.prod(shape) < tuning.LEAST_CONVOLVED_WINDOW:
        return None
    least = np.maximum(signal.reach(shape), noise.reach(shape))
    reach = np.maximum(np.maximum(least, kernel.shape), tuning.FIRST_FILTER_REACH[len(shape) - 1])
    longest = np.minimum(np.array(shape) // tuning.WINDOW_TO_FILTER, tuning.LONGEST_FILTER)
    while ((lengths := 2 * reach + kernel.shape) <= longest).all():
        blur = PeriodicBlur(kernel, shape, fast_shape(tuple(2 * lengths)), like=kernel)
        power = signal.spectrum(blur.grid)
        floor = noise.spectrum(blur.grid)
        precision = blur.precision(power, floor)
        gains = blur.adjoint_transfer * (power * precision)
        offsets = [np.arange(-r, length - r) for r, length in zip(reach, lengths, strict=True)]
        places = np.ix_(*offsets)
        taper = outer_product([flat_top(n, r // 2) for n, r in zip(lengths, reach, strict=True)])
        cut = np.zeros(blur.grid)
        cut[places] = inverse_transform(gains[None], blur.grid)[0][places] * taper
        added = spectral_mean(abs(transform(cut[None])[0] - gains) ** 2 / precision, blur.grid)
        error = spectral_mean(power * floor * precision, blur.grid)
        if added <= tuning.FILTER_ERROR * error:
            return np.asarray(cut[places])
        reach = 2 * reach
    return None
