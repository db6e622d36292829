"""Compiles kernels, which `threads.parallel_for` then spreads over threads.

Numba's own ``parallel=True`` is not used, because its OpenMP layer hangs in a forked child.
"""

import functools
import hashlib
import importlib.resources
from collections.abc import Callable, Iterator
from importlib.resources.abc import Traversable
from types import FunctionType
from typing import cast

import numba


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)


@functools.cache
def _source_digest() -> str:
    """Of the `backends` package, which holds every function and constant that a kernel inlines."""
    package = importlib.resources.files(__name__.rsplit(".", 2)[0])
    return hashlib.sha256(b"\0".join(_sources(package))).hexdigest()[:16]


def _named_for_sources(function: Callable[..., object]) -> FunctionType:
    """A copy whose cache files change their name whenever the sources change.

    Numba names them for the function, and checks only the file that defines it. So a kernel would
    keep the old copy of what it inlined from another file.
    """
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__qualname__ = f"{function.__qualname__}_{_source_digest()}"
    return copy


def kernel[Function: Callable[..., object]](
    function: Function, liberties: tuple[str, ...] = ("contract",)
) -> Function:
    options = {"nogil": True, "error_model": "numpy", "fastmath": set(liberties)}
    try:
        return cast(Function, numba.njit(cache=True, **options)(_named_for_sources(function)))
    except RuntimeError:  # No folder to cache in can be written.
        return cast(Function, numba.njit(**options)(function))


def summing_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise."""
    return kernel(function, ("contract", "reassoc"))
