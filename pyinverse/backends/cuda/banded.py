"""Banded solves: by inverted diagonal blocks, or a signal to a thread."""

import math

import _pyinverse_cuda
import numpy as np

from ...arrays import Array
from .launch import checked, kernels_for, launch

# The inverses may take this many elements, or this multiple of the factors' own.
_FREE_ELEMENTS = 1 << 26
_LARGEST_GROWTH = 4


def band_solve(band: Array, b: Array, out: Array, members: Array | None) -> bool:
    kernels = kernels_for(b)
    side = _pyinverse_cuda.BAND_BLOCK
    count, n, _ = band.shape
    shape = (count, -(-n // side), side, side)
    if n <= side or math.prod(shape) > max(_FREE_ELEMENTS, _LARGEST_GROWTH * band.size):
        return checked(kernels.band_solve, band)(b, out, members)
    # Unlike the solve, this is parallel along the signal, so it costs too little to keep.
    inverses = np.empty(shape, band.dtype, like=band)
    kernels.invert_band_blocks(launch(), band, inverses)
    return checked(kernels.band_solve_by_blocks, band, inverses)(b, out, members)
