"""Keeps what depends only on a kernel, so that a loop of small calls works it out once."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..arrays import Array, Shape
from . import tuning


def kept_by_kernel[Value](function: Callable[..., Value]) -> Callable[..., Value]:
    """For ``function(kernel, *others)`` on the host, whose other arguments can be hashed."""

    @functools.lru_cache(maxsize=tuning.KEPT_ANALYSES)
    def kept(taps: bytes, dtype: np.dtype[Any], shape: Shape, *others: Hashable) -> Value:
        return function(np.frombuffer(taps, dtype).reshape(shape), *others)

    @functools.wraps(function)
    def call(kernel: Array, *others: Hashable) -> Value:
        if kernel.size > tuning.LARGEST_KEPT_GRID:
            return function(kernel, *others)
        return kept(kernel.tobytes(), kernel.dtype, kernel.shape, *others)

    return call
