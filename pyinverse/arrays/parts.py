"""Complex arrays as their real and imaginary parts, on which the real algorithms run."""

import math
from typing import Any

import numpy as np

from .chunks import RowFunction, row_slices
from .convert import Array, complex_dtype, working_dtype

# Circular noise of variance v has v / 2 in each part. At this scale, each has v itself, and so one
# covariance object describes both a complex signal and its parts.
PART_SCALE = math.sqrt(2)


def to_parts(z: Array, ndim: int) -> Array:
    """From (..., *signal) to the scaled (..., 2, *signal). A Dask array stays lazy."""
    z = z.astype(complex_dtype(working_dtype(z)), copy=False)
    return np.stack([z.real, z.imag], z.ndim - ndim) * PART_SCALE


def split_parts(parts: Any, ndim: int) -> tuple[Array, Array]:
    signal = (slice(None),) * ndim
    return parts[(..., 0, *signal)], parts[(..., 1, *signal)]


def from_parts(parts: Array, ndim: int) -> Array:
    """The reverse of `to_parts`."""
    real, imaginary = split_parts(parts, ndim)
    return (real + 1j * imaginary) / PART_SCALE


def real_matrix(matrix: Array) -> Array:
    """What a complex matrix does to all the real parts, followed by all the imaginary ones."""
    return np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])


def on_each_part(function: RowFunction, x: Array, out: Array, members: Array | None) -> bool:
    """A real linear `function`, as a `RowFunction` of complex rows."""
    for part in row_slices(x, 2 * math.prod(x.shape[1:]) + 2 * math.prod(out.shape[1:])):
        planes = np.concatenate([x[part].real, x[part].imag])
        images = np.empty((len(planes), *out.shape[1:]), planes.dtype, like=x)
        if not function(planes, images, None if members is None else np.tile(members[part], 2)):
            return False
        target = out[part]
        target.real[...] = images[: len(target)]
        target.imag[...] = images[len(target) :]
    return True
