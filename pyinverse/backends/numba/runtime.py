"""Compiles kernels and spreads them over threads.

Numba's own ``parallel=True`` is not used, because its OpenMP layer hangs in a forked child.
"""

import functools
import hashlib
import importlib.resources
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.resources.abc import Traversable
from types import FunctionType
from typing import TypeVar, cast

import numba

from ..config import workers

_Function = TypeVar("_Function", bound=Callable[..., object])
_Result = TypeVar("_Result")

# Long enough to hide the cost of a call, short enough to share work and to answer Ctrl-C.
_TASK_NANOSECONDS = 5e5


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


def kernel(function: _Function, liberties: tuple[str, ...] = ("contract",)) -> _Function:
    options = {"nogil": True, "error_model": "numpy", "fastmath": set(liberties)}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(_named_for_sources(function)))
    except RuntimeError:  # No folder to cache in can be written.
        return cast(_Function, numba.njit(**options)(function))


def summing_kernel(function: _Function) -> _Function:
    """A kernel whose sums may be reordered, so that they vectorise."""
    return kernel(function, ("contract", "reassoc"))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="pyinverse")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_for(
    items: int, item_nanoseconds: float, task: Callable[[int, int], _Result], unit: int = 1
) -> list[_Result]:
    """The results of ``task(begin, end)`` for ranges that cover `items`, in no fixed order.

    Each range starts at a multiple of `unit`.
    """
    grain = unit * (1 + int(_TASK_NANOSECONDS / (unit * item_nanoseconds)))
    starts = range(0, items, grain)
    threads = min(workers(), len(starts)) if len(starts) > 1 else 1
    share = -(-len(starts) // threads)
    # Neighbouring ranges go to one thread, so that two seldom fault the same page.
    pending = [list(reversed(starts[t * share : (t + 1) * share])) for t in range(threads)]
    results: list[_Result] = []

    def work(own: int) -> None:
        for queue in pending[own:] + pending[:own]:
            while True:
                try:
                    begin = queue.pop()
                except IndexError:
                    break
                results.append(task(begin, min(begin + grain, items)))

    helpers = [_pool().submit(work, t) for t in range(1, threads)]
    try:
        work(0)
    finally:
        for queue in pending:
            queue.clear()
        wait(helpers)
    for helper in helpers:
        helper.result()
    return results
