"""Filters by cuFFT's plans. Called through `cupyx.scipy.fft`, a small one is nearly all Python."""

import functools
import math
import threading
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from ...arrays import Array, Shape
from ...arrays.convert import complex_dtype, scipy_for
from ..contract import spectrum_shape
from .launch import kernels_for, launch

# A plan holds a work area about as large as its signals, so only a few large ones are kept.
_LARGE_PLAN = 1 << 19


def filter_by_plans(
    grid: Shape, inputs: Sequence[Array], gains: Sequence[Array], outputs: Sequence[Array]
) -> None:
    """`Backend.filter`."""
    like = (inputs or outputs)[0]
    if not len(like):
        return
    if not outputs:
        transform_into(gains[0], like, grid)
        return
    shape = (len(like), *spectrum_shape(grid))
    count = max(len(inputs), len(outputs))
    spectra = [cupy.empty(shape, complex_dtype(like.dtype)) for _ in range(count)]
    for own, signals in zip(spectra, inputs, strict=False):
        transform_into(own, signals, grid)
    kernels_for(like).mix(launch(), spectra, len(inputs), gains, 1 / math.prod(grid))
    for own, out in zip(spectra, outputs, strict=False):
        invert_into(out, own, grid)


def transform_into(spectra: Array, signals: Array, grid: Shape) -> None:
    if not _fills(signals, grid):
        padded = np.zeros((len(signals), *grid), signals.dtype, like=signals)
        padded[tuple(map(slice, signals.shape))] = signals
        signals = padded
    _plan(signals, is_inverse=False).fft(signals, spectra, 0)


def invert_into(out: Array, spectra: Array, grid: Shape) -> None:
    """It does not divide by the grid's size, and it overwrites the `spectra`."""
    whole = out if _fills(out, grid) else cupy.empty((len(out), *grid), out.dtype)
    _plan(whole, is_inverse=True).fft(spectra, whole, 0)
    if whole is not out:
        out[...] = whole[tuple(map(slice, out.shape))]


def _fills(signals: Array, grid: Shape) -> bool:
    """cuFFT wants real numbers aligned as complex ones are."""
    memory: Any = signals.data
    is_aligned = memory.ptr % (2 * signals.itemsize) == 0
    return bool(signals.shape[1:] == grid and signals.flags.c_contiguous and is_aligned)


def _plan(signals: Array, is_inverse: bool) -> Any:
    """Threads and streams do not share one, since they would share its work area."""
    cuda = cupy.cuda
    user = cuda.runtime.getDevice(), cuda.get_current_stream().ptr, threading.get_ident()
    kept = _large_plans if signals.size > _LARGE_PLAN else _small_plans
    return kept(signals.shape, signals.itemsize, is_inverse, user)


def _new_plan(shape: Shape, itemsize: int, is_inverse: bool, user: object) -> Any:
    lengths = (*(length for length in shape[1:-1] if length > 1), shape[-1])
    real = np.dtype(f"f{itemsize}")
    dtype = complex_dtype(real) if is_inverse else real
    # Only its type and batch are read. It must not also count as column-major, which CuPy refuses.
    example = cupy.empty((shape[0], *[2] * len(lengths)), dtype)
    axes = tuple(range(1, example.ndim))
    kind = "C2R" if is_inverse else "R2C"
    return scipy_for(example, "fftpack").get_fft_plan(example, lengths, axes, kind)


_small_plans = functools.lru_cache(maxsize=128)(_new_plan)
_large_plans = functools.lru_cache(maxsize=24)(_new_plan)
