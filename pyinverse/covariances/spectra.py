"""Between autocovariances and spectra. Autocovariances have lag 0 in the middle of odd axes."""

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array, Constant, Shape, on_host, row_chunks, scipy_for, to_device_of
from ..backends.fourier import filtered, transform
from ..backends.portable import fft_threads

# Maps contiguous (rows, *shape) signals to new ones of the same shape and type.
RowMap = Callable[[Array], Array]


def outer_product(factors: list[Array]) -> Array:
    return functools.reduce(lambda product, factor: product[..., None] * factor, factors)


def bohman_taper(reach: int) -> Array:
    """From lag −reach to reach. It is an autocorrelation, so its spectrum is nowhere negative."""
    t = abs(np.arange(-reach, reach + 1)) / (reach + 1)
    return (1 - t) * np.cos(np.pi * t) + np.sin(np.pi * t) / np.pi


def flat_top(length: int, ramp: int) -> Array:
    """A taper that rises smoothly over `ramp` samples at each end."""
    distance = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    return np.sin(np.pi / 2 * np.minimum(distance / max(min(ramp, length // 2), 0.5), 1)) ** 2


@functools.cache
def _smooth_lengths() -> list[int]:
    """Each further factor of 7 is slower than the few samples that it would save."""
    powers = [base ** np.arange(count) for base, count in ((2, 34), (3, 9), (5, 6), (7, 2))]
    return list(np.sort(outer_product(powers), axis=None).tolist())


def fast_shape(lengths: Shape) -> Shape:
    """At least as long, with only small factors. The last is even, unless it is one."""
    smooth = _smooth_lengths()
    *outer, last = lengths
    half = smooth[bisect.bisect_left(smooth, (last + 1) // 2)]
    return (*(smooth[bisect.bisect_left(smooth, n)] for n in outer), 2 * half if last > 1 else 1)


def frequency_axes(grid: Shape, like: Array | None = None) -> list[Array]:
    """Of a real FFT along each axis, in turns a sample. By default they are on the host."""
    axes = [*map(np.fft.fftfreq, grid[:-1]), np.arange(grid[-1] // 2 + 1.0) / grid[-1]]
    return axes if like is None or on_host(like) else [to_device_of(axis, like) for axis in axes]


def outer_sum(terms: list[Array]) -> Array:
    """Of one term along each axis."""
    last = len(terms) - 1
    return functools.reduce(
        operator.add, [term.reshape(-1, *[1] * (last - axis)) for axis, term in enumerate(terms)]
    )


def radial_frequency(grid: Shape, like: Array | None = None, positive: bool = False) -> Array:
    """The distance from zero of each frequency of a real FFT, or of the `positive` ones."""
    axes = frequency_axes(grid, like)
    if len(axes) == 1:
        return axes[0]
    kept = [axis[: n // 2 + 1] for axis, n in zip(axes, grid, strict=True)] if positive else axes
    squares = outer_sum([axis**2 for axis in kept])
    return np.sqrt(squares, out=squares)


def cropped(lags: Array, shape: Shape) -> Array:
    """Without the lags that two samples of such a signal cannot be apart."""
    spare = [max(0, size // 2 - n + 1) for size, n in zip(lags.shape, shape, strict=True)]
    return lags[tuple(slice(cut, size - cut) for cut, size in zip(spare, lags.shape, strict=True))]


def wrapped(taps: Array, grid: Shape, origin: Shape) -> Array:
    """`taps` wound onto a periodic grid, with tap `origin` at index 0."""
    if all(map(operator.le, taps.shape, grid)):
        whole = np.zeros(grid, taps.dtype)
        halves = [
            [(slice(start, None), slice(n - start)), (slice(start), slice(size - start, size))]
            for n, start, size in zip(taps.shape, origin, grid, strict=True)
        ]
        for corner in itertools.product(*halves):
            source, target = zip(*corner, strict=True)
            whole[target] = taps[source]
        return whole
    for axis, (size, start) in enumerate(zip(grid, origin, strict=True)):
        widths = [(0, 0)] * taps.ndim
        widths[axis] = -start % size, (start - taps.shape[axis]) % size
        taps = np.pad(taps, widths)
        taps = taps.reshape(*taps.shape[:axis], -1, size, *taps.shape[axis + 1 :]).sum(axis=axis)
    return taps


def spectrum_on(lags: Array, grid: Shape) -> Array:
    """The power at each frequency of a real FFT over `grid`."""
    centred = wrapped(lags, grid, tuple(size // 2 for size in lags.shape))
    return np.array(transform(centred[None])[0].real)


def circulant(gains: Array, grid: Shape, shape: Shape) -> RowMap:
    """Pads signals to `grid`, multiplies their spectrum by `gains`, and crops to `shape`."""
    constant = Constant(gains)

    def apply(x: Array) -> Array:
        batch = x.shape[: x.ndim - len(grid)]
        rows = x.reshape(-1, *x.shape[len(batch) :])
        return filtered(rows, constant.like(x), grid, shape).reshape(batch + shape)

    return apply


def cosine_spectrum(lags: Array, shape: Shape) -> Array:
    """The power at each frequency of a cosine transform, averaged over mirror images."""
    from scipy.fft import rfft

    for axis, n in enumerate(shape):
        line = np.moveaxis(lags, axis, -1)
        grid = (*line.shape[:-1], 2 * n)
        origin = (0,) * (line.ndim - 1) + (line.shape[-1] // 2,)
        lags = np.moveaxis(rfft(wrapped(line, grid, origin)).real[..., :n], -1, axis)
    return np.ascontiguousarray(lags)


def cosine_filter(gains: Array) -> RowMap:
    """A symmetric filter of signals that are reflected at their edges."""
    constant, axes = Constant(gains), tuple(range(-gains.ndim, 0))

    def apply(x: Array) -> Array:
        fft, threads = scipy_for(x, "fft"), fft_threads(x)
        spectrum = fft.dctn(x, axes=axes, norm="ortho", **threads)
        spectrum *= constant.like(x)
        return fft.idctn(spectrum, axes=axes, norm="ortho", overwrite_x=True, **threads)

    return apply


def welch_lags(groups: list[Array], mean: float) -> Array:
    """From Hann-tapered segments that overlap by half. Its spectrum is never negative."""
    from scipy.fft import irfftn, rfftn

    ndim, total = groups[0].ndim - 1, sum(group.size for group in groups)
    longest = max(8, round(2 * total ** (0.5 / ndim)))
    segment = tuple(np.minimum(np.min([g.shape[1:] for g in groups], axis=0), longest).tolist())
    taper = outer_product([np.hanning(size + 2)[1:-1] for size in segment])
    grid, axes = tuple(2 * size - 1 for size in segment), tuple(range(1, ndim + 1))
    power, count = np.zeros(()), 0
    for group in groups:
        hops = (slice(None), *(slice(None, None, math.ceil(size / 2)) for size in segment))
        windows = sliding_window_view(group, segment, axes)[hops]
        for (chunk,) in row_chunks(windows.shape[: ndim + 1], windows, dtype=np.float64):
            power = power + (abs(rfftn((chunk - mean) * taper, grid, axes)) ** 2).sum(axis=0)
            count += len(chunk)
    return np.fft.fftshift(irfftn(power, grid)) / (count * float(np.vdot(taper, taper)))
