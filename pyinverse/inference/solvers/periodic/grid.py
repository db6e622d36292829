"""A window on a blurred signal, set in a periodic grid.

Signals are (rows, *grid). The observation fills the grid from its corner, and the rest is its
unseen border. The signal that reaches it fills the same corner, and is longer by the kernel.
"""

import math
from functools import cached_property

import numpy as np

from ....arrays import Array, Shape, scipy_for, to_device_of
from ....covariances import Covariance
from ....covariances.spectra import fast_shape, fft_threads
from ... import tuning


def transform(signals: Array, grid: Shape | None = None) -> Array:
    """Of signals that are padded to `grid`, if they do not fill it."""
    fft = scipy_for(signals, "fft")
    if signals.ndim == 2:
        return fft.rfft(signals, grid and grid[0], **fft_threads(signals))
    return fft.rfftn(signals, grid, tuple(range(1, signals.ndim)), **fft_threads(signals))


def inverse_transform(spectra: Array, grid: Shape) -> Array:
    """It may overwrite `spectra`."""
    fft = scipy_for(spectra, "fft")
    if spectra.ndim == 2:
        return fft.irfft(spectra, grid[0], overwrite_x=True, **fft_threads(spectra))
    axes = tuple(range(1, spectra.ndim))
    return fft.irfftn(spectra, grid, axes, overwrite_x=True, **fft_threads(spectra))


def beside(gains: Array, signals: Array) -> Array:
    """Host `gains`, real or complex, on the device and at the precision of `signals`."""
    dtype = (
        np.result_type(signals.dtype, np.complex64) if gains.dtype.kind == "c" else signals.dtype
    )
    return to_device_of(gains, signals, dtype)


def filtered(signals: Array, gains: Array) -> Array:
    """`gains` are beside the signals."""
    spectra = transform(signals)
    spectra *= gains
    return inverse_transform(spectra, signals.shape[1:])


def spectral_mean(values: Array, grid: Shape) -> float:
    """The mean over all frequencies, of which a real transform holds half."""
    half = (*grid[:-1], grid[-1] // 2 + 1)
    values = values if np.shape(values) == half else np.broadcast_to(values, half)
    doubled = values[..., 1 : (grid[-1] + 1) // 2]
    return float(values.sum() + doubled.sum()) / math.prod(grid)


def border_widths(kernel: Array, shape: Shape, *covariances: Covariance) -> Shape:
    """The least for each axis: the kernel, and room for the two edges to part."""
    room = np.full(len(shape), tuning.BORDER_ROOM[len(shape) - 1])
    if len(shape) == 1:
        reach = max(cov.reach(shape)[0] for cov in covariances)
        room = np.maximum(room, min(reach, shape[0] // 4))
    return tuple(
        int(k - 1 + r) if n > 1 or k > 1 else 0
        for n, k, r in zip(shape, kernel.shape, room, strict=True)
    )


class PeriodicBlur:
    """For observations of `shape`."""

    def __init__(self, kernel: Array, shape: Shape, grid: Shape) -> None:
        self.kernel = kernel
        self.shape = shape
        self.grid = grid
        self.in_shape = tuple(n + k - 1 for n, k in zip(shape, kernel.shape, strict=True))
        self.seen = (slice(None), *map(slice, shape))
        self.reaching = (slice(None), *map(slice, self.in_shape))

    @classmethod
    def around(cls, kernel: Array, shape: Shape, widths: Shape) -> "PeriodicBlur":
        """On the first fast grid with a border of at least `widths`."""
        return cls(kernel, shape, fast_shape(tuple(np.add(shape, widths))))

    @cached_property
    def adjoint_transfer(self) -> Array:
        """Axis by axis, since most lines of the padded kernel are zero."""
        from scipy.fft import fft, rfft

        spectrum: Array = rfft(np.flip(self.kernel), self.grid[-1])
        for axis, size in enumerate(self.grid[:-1]):
            spectrum = fft(spectrum, size, axis)
        return spectrum

    @cached_property
    def transfer(self) -> Array:
        return self.adjoint_transfer.conj()

    @cached_property
    def gain(self) -> Array:
        """Of power."""
        return self.adjoint_transfer.real**2 + self.adjoint_transfer.imag**2

    def precision(self, signal: Array, noise: Array) -> Array:
        """The spectrum of ``Cy⁻¹``, from the signal's and the noise's."""
        total = signal * self.gain
        total += noise
        return 1 / np.maximum(total, tuning.QUIETEST * total.max() or 1.0, out=total)

    def embedded(self, y: Array) -> Array:
        """With a border that runs straight from each edge to the opposite one."""
        whole = np.empty((len(y), *self.grid), y.dtype, like=y)
        whole[self.seen] = y
        for axis, (n, size) in enumerate(zip(self.shape, self.grid, strict=True), 1):
            lines = whole[(slice(None),) * (axis + 1) + self.seen[axis + 1 :]].swapaxes(axis, -1)
            way = to_device_of(np.arange(1, size - n + 1) / (size - n + 1), y, y.dtype)
            last = lines[..., n - 1 : n]
            lines[..., n:] = last + (lines[..., :1] - last) * way
        return whole

    def padded(self, values: Array, fill: float = 0.0) -> Array:
        """(rows, *shape) values on the grid, with `fill` in the border."""
        whole = np.empty((len(values), *self.grid), values.dtype, like=values)
        whole[...] = fill
        whole[(slice(None), *map(slice, values.shape[1:]))] = values
        return whole
