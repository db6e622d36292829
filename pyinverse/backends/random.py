"""Normal draws from the kernels' counted stream, on any device."""

import numpy as np

from ..arrays import Array
from .loading import backend_for


def philox_normals(like: Array, key: int, step: int, numbers: Array | None = None) -> Array:
    """Of the shape, type and device of `like`. Row r is drawn as chain ``numbers[r]``, or r."""
    zeros = np.zeros(like.shape, like.dtype, like=like).reshape(len(like), -1)
    if numbers is None:
        numbers = np.arange(len(like), dtype=np.int64, like=like)
    normals = np.empty_like(zeros)
    backend_for(like).propose(zeros, zeros, zeros + 1, numbers, key, step, normals)
    return normals.reshape(like.shape)
