"""Denoising by local Wiener shrinkage in sliding DCT blocks."""

import functools

import numpy as np

from ..arrays import Array, new_array
from ..backends import backend_for
from ..backends.contract import SlidingBlocks


@functools.lru_cache(maxsize=32)
def analysis_matrix(size: int, windowed: bool) -> Array:
    """The orthonormal DCT-II, times a sine window of unit mean square if `windowed`."""
    from scipy.fft import dct

    matrix: Array = dct(np.eye(size), norm="ortho", axis=0)
    if windowed:
        window = np.sin(np.pi * (np.arange(size) + 0.5) / size)
        matrix *= window / np.sqrt(np.mean(window**2))
    matrix.flags.writeable = False
    return matrix


def denoise_blocks(
    x: Array,
    variances: float | Array,
    block: int,
    stride: int,
    windowed: bool,
    threshold: float = 2.5,
    keep_mean: bool = True,
) -> Array:
    """Thresholds the blocks of `x`, and then Wiener-filters them with that result as the pilot.

    `x` is contiguous and finite, of shape (rows, *shape), with one to three periodic signal axes.
    `variances` is the noise variance of every coefficient, or for one signal axis a host array of
    shape (block,), from low frequency to high. `threshold` is in standard deviations of the noise.
    On an axis shorter than `block`, the block is cut to that length and the stride in proportion.
    """
    shape = (1,) * (4 - x.ndim) + x.shape[1:]
    sizes = [min(block, length) for length in shape]
    if np.ndim(variances) == 1 and sizes[2] < block:
        frequencies = np.arange(sizes[2]) / sizes[2]
        variances = np.interp(frequencies, np.arange(block) / block, variances)
    blocks = SlidingBlocks(
        matrices=tuple(analysis_matrix(size, windowed) for size in sizes),
        strides=tuple(max(stride * size // block, 1) for size in sizes),
        variances=np.full(sizes, variances, np.float64),
        threshold=float(threshold),
        keep_mean=bool(keep_mean),
    )
    signals = x.reshape(len(x), *shape)
    pilot = new_array(signals.shape, x.dtype, x)
    out = new_array(signals.shape, x.dtype, x)
    backend = backend_for(x)
    backend.shrink_blocks(signals, None, pilot, blocks)
    backend.shrink_blocks(signals, pilot, out, blocks)
    return out.reshape(x.shape)
