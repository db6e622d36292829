"""Shortcuts for one small array, where checks in Python would take longer than the work.

The native back end checks the arguments itself. It returns None for anything unusual, a failure
too, and the caller's general path then deals with that.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array, Cache
from .config import chosen_backend, configured

type LoneMap = Callable[[Any], Array | None]


def _declines(*arguments: object) -> None:
    return None


class _NoKernels:
    cholesky = cholesky_solve = largest_magnitude = affine_map = staticmethod(_declines)


@functools.cache
def _kernels(isa: str | None) -> Any:
    if isa is None:
        return _NoKernels()
    import _pyinverse_native

    return _pyinverse_native.LoneKernels(isa)


def lone_kernels() -> Any:
    """Those of csrc/bindings/lone.cpp."""
    return _kernels(chosen_backend()[1])


def largest_magnitude(values: Array) -> float:
    """Of all entries. It is not finite if any is not."""
    largest = lone_kernels().largest_magnitude(values)
    return float(abs(values).max()) if largest is None else largest


def shortcut(maps: Cache, make: Callable[[Array], LoneMap | None], x: object) -> Array | None:
    """The map of `x`. `maps` keeps what `make` gives for each back end, type and ndim."""
    if type(x) is not np.ndarray:
        return None
    settings = configured()
    key = settings and settings.info, x.dtype, x.ndim
    lone: LoneMap | None = maps.get(key)
    if lone is None:
        is_plain = x.dtype.char in "fd" and x.dtype.isnative
        lone = maps[key] = (make(x) if is_plain else None) or _declines
    return lone(x)
