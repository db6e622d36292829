"""Shrinkage in sliding blocks."""

import functools

import numpy as np

from ...arrays import Array, Cache, to_device_of
from ..contract import SlidingBlocks
from .launch import kernels_for, launch


def shrink_blocks(x: Array, pilot: Array | None, out: Array, blocks: SlidingBlocks) -> None:
    matrices, transposes = zip(*(_uploaded(matrix, x) for matrix in blocks.matrices), strict=True)
    on_device = blocks._replace(matrices=matrices, variances=to_device_of(blocks.variances, x))
    kernels_for(x).shrink_blocks(launch(), x, pilot, out, on_device, transposes)


def _uploaded(matrix: Array, like: Array) -> tuple[Array, Array]:
    """It and its transpose."""

    def upload() -> tuple[Array, Array]:
        both = to_device_of(np.array([matrix, matrix.T]), like, like.dtype)
        return both[0], both[1]

    return _uploads(matrix[0].tobytes()).get_or_make((like.dtype, str(like.device)), upload)


@functools.lru_cache(maxsize=32)
def _uploads(first_row: bytes) -> Cache:
    """That row holds the window, and so tells one matrix from another."""
    return Cache()
