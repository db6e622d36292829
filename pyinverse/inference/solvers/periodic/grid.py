"""A window on a blurred signal, set in a periodic grid.

Signals are (rows, *grid). The observation fills the grid from its corner, and the rest is its
unseen border. The signal that reaches it fills the same corner, and is longer by the kernel.
"""

import math
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import DTypeLike

from ....arrays import Array, Constant, Shape, new_array, on_host, to_device_of
from ....backends.arithmetic import copy, powers, row_sums, scaled
from ....backends.contract import spectrum_shape
from ....backends.fourier import transform
from ....backends.fusion import Formula
from ....covariances import Covariance
from ....covariances.spectra import fast_shape
from ... import tuning
from ...kept import kept_by_kernel

_total_power = Formula(lambda gain, signal, noise: signal * gain + noise)
_between = Formula(lambda start, end, share: start + (end - start) * share)
_inverse = Formula(
    lambda power, peak: np.where(peak > 0, 1 / np.maximum(power, tuning.QUIETEST * peak), 1)
)


@lru_cache(maxsize=tuning.KEPT_ANALYSES)
def _ramp(width: int) -> Constant:
    return Constant(np.arange(1, width + 1) / (width + 1))


def beside(gains: Array, signals: Array) -> Array:
    """Real or complex `gains` on the device and at the precision of `signals`."""
    is_complex = gains.dtype.kind == "c"
    dtype = np.result_type(signals.dtype, np.complex64) if is_complex else signals.dtype
    return to_device_of(gains, signals, dtype)


def spectral_means(values: Array, grid: Shape) -> Array:
    """For each row of a spectrum, or its only one, the mean over all frequencies. A real transform
    holds half of those."""
    half = spectrum_shape(grid)
    if values.shape[-len(half) :] != half:
        values = np.broadcast_to(values, values.shape[: -len(half)] + half)
    rows = values if values.ndim > len(half) else values[None]
    # The first frequency of the last axis has no mirror image, nor has the last of an even length.
    lone = rows[..., :: half[-1] - 1 if grid[-1] % 2 == 0 else half[-1]]
    return (2 * row_sums(rows) - lone.sum(tuple(range(1, rows.ndim)))) / math.prod(grid)


def spectral_mean(values: Array, grid: Shape) -> float:
    """Over all frequencies and rows."""
    means = values if values.size == 1 else spectral_means(values, grid)
    return float(means.sum()) / means.size


def embedded(values: Array, grid: Shape) -> Array:
    """(rows, *shape) values on the grid, whose border runs straight from edge to opposite edge."""
    whole = new_array((len(values), *grid), values.dtype, values)
    corner = (slice(None), *map(slice, values.shape[1:]))
    copy(values, out=whole[corner])
    for axis, (n, size) in enumerate(zip(values.shape[1:], grid, strict=True), 1):
        before, after = (slice(None),) * axis, corner[axis + 1 :]
        first, last, border = (
            whole[(*before, span, *after)] for span in (slice(1), slice(n - 1, n), slice(n, None))
        )
        ramp = _ramp(size - n).like(values).reshape(-1, *[1] * len(after))
        _between(np.broadcast_to(last, border.shape), first, ramp, out=border)
    return whole


def bordered(corner: Array, whole: Shape, dtype: DTypeLike, fill: float) -> Array:
    """(rows, *whole), with nothing yet in the place of the `corner`, and `fill` around that."""
    result = new_array((len(corner), *whole), dtype, corner)
    for axis, n in enumerate(corner.shape[1:], 1):
        result[(slice(None),) * axis + (slice(n, None),)] = fill
    return result


def padded(values: Array, whole: Shape) -> Array:
    """(rows, *whole), with the `values` in the corner and zeros around them."""
    result = bordered(values, whole, values.dtype, 0)
    copy(values, out=result[tuple(map(slice, values.shape))])
    return result


def even_grid(lengths: Shape) -> Shape:
    """A fast one. The border's bands are transformed along each axis, as if it were the last."""
    return tuple(fast_shape((length,))[0] for length in lengths)


def border_widths(kernel: Array, shape: Shape, *covariances: Covariance) -> Shape:
    """The least for each axis: the kernel, and room for the two edges to part."""
    room = tuning.BORDER_ROOM[len(shape) - 1]
    if len(shape) == 1:
        reach = max(cov.reach(shape)[0] for cov in covariances)
        room = max(room, min(reach, shape[0] // 4))
    return tuple(
        k - 1 + room if n > 1 or k > 1 else 0
        for n, k in zip(shape, kernel.shape[-len(shape) :], strict=True)
    )


class PeriodicBlur:
    """For observations of `shape`. Its spectra are in float64, on the device of `like`.

    The `kernel` may have a first axis, with one for each row. The spectra then have that too.
    """

    def __init__(self, kernel: Array, shape: Shape, grid: Shape, like: Array) -> None:
        self.like = np.empty(0, like=like)
        self.kernel = kernel
        self.shape = shape
        self.grid = grid
        self.is_bank = kernel.ndim > len(shape)
        self.taps: Shape = kernel.shape[-len(shape) :]
        self.in_shape = tuple(n + k - 1 for n, k in zip(shape, self.taps, strict=True))
        self.seen = (slice(None), *map(slice, shape))
        self.reaching = (slice(None), *map(slice, self.in_shape))

    @classmethod
    def around(cls, kernel: Array, shape: Shape, widths: Shape, like: Array) -> "PeriodicBlur":
        """On the first fast grid with a border of at least `widths`."""
        grid = even_grid(tuple(n + width for n, width in zip(shape, widths, strict=True)))
        return cls.on(kernel, shape, grid, like)

    @classmethod
    def on(cls, kernel: Array, shape: Shape, grid: Shape, like: Array) -> "PeriodicBlur":
        """A small one is kept for later calls."""
        if (
            math.prod(grid) > tuning.LARGEST_KEPT_GRID
            or not on_host(like)
            or kernel.ndim > len(shape)
        ):
            return cls(kernel, shape, grid, like)
        return _kept_blur(kernel, shape, grid)

    @cached_property
    def adjoint_transfer(self) -> Array:
        flipped = np.flip(self.kernel, self._axes).copy().reshape(-1, *self.taps)
        spectra = transform(to_device_of(flipped, self.like), self.grid)
        return spectra if self.is_bank else spectra[0]

    @property
    def _axes(self) -> Shape:
        return tuple(range(-len(self.shape), 0))

    def summed(self, values: Array) -> Array:
        """Over the taps of each kernel, to broadcast against the rows."""
        return np.asarray(values.sum(self._axes, keepdims=True))

    def passed(self, like: Array) -> Array | float:
        """The gain for a constant, to broadcast against the rows `like`."""
        sums = self.summed(self.kernel)
        return to_device_of(sums, like, like.dtype) if self.is_bank else float(sums.item())

    @cached_property
    def level_shares(self) -> Array:
        """Each kernel's power gain for a constant, over that for white noise."""
        return np.asarray(self.summed(self.kernel) ** 2 / self.summed(self.kernel**2))

    @cached_property
    def well_seen(self) -> tuple[slice, ...]:
        """The signal's samples of which the window sees at least half the energy."""
        energy = (self.kernel**2 / self.summed(self.kernel**2)).reshape(-1, *self.taps)
        spans = []
        for axis, n in enumerate(self.shape, 1):
            profile = np.moveaxis(energy, axis, -1).reshape(-1, energy.shape[axis]).sum(axis=0)
            start = int(np.searchsorted(np.cumsum(profile[::-1]), profile.sum() / 2))
            spans.append(slice(start, start + n))
        return (slice(None), *spans)

    @cached_property
    def transfer(self) -> Array:
        return self.adjoint_transfer.conj()

    @cached_property
    def gain(self) -> Array:
        """Of power."""
        return powers(self.adjoint_transfer)

    def adjoint_gains(self, factors: Array, like: Array) -> Array:
        """Of the adjoint, followed by the real `factors`, at the precision of `like`."""
        return scaled(self.adjoint_transfer, factors, like.dtype)

    def spectrum(self, cov: Covariance) -> Array:
        return cov.spectrum_beside(self.grid, self.like)

    def precision(self, signal: Array, noise: Array | float) -> Array:
        """The spectrum of ``Cy⁻¹``, from the signal's and the noise's."""
        total = _total_power(self.gain, signal, noise)
        return _inverse(total, total.max(), out=total)

    def embedded(self, y: Array) -> Array:
        return embedded(y, self.grid)

    def padded(self, values: Array) -> Array:
        return padded(values, self.grid)


@kept_by_kernel
def _kept_blur(kernel: Array, shape: Shape, grid: Shape) -> PeriodicBlur:
    return PeriodicBlur(kernel, shape, grid, np.empty(0))
