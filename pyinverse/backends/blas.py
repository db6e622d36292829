"""Keeps BLAS on one thread where its own threads would cost time.

After a product they spin for a tenth of a second, on the cores that the kernels need. They also
share a tall product badly, where each of our workers can take some of its rows.
"""

import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .config import workers
from .threads import map_blocks

_Result = TypeVar("_Result")

_LARGEST_SERIAL_ORDER = 400  # Up to here, a few factorisations gain nothing from threads.


@functools.cache
def _libraries() -> list[Any]:
    """NumPy's and SciPy's. Only a library that is loaded can be found."""
    from threadpoolctl import ThreadpoolController

    importlib.import_module("scipy.linalg")
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Limit:
    """The setting is the whole process's, so the last of its users restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Any, int]] = []

    def enter(self) -> None:
        with self._lock:
            if not self._users:
                self._before = [(library, library.get_num_threads()) for library in _libraries()]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users = max(self._users - 1, 0)
            if not self._users:
                self._restore()

    def forget_users(self) -> None:
        """For a forked child, which lacks their threads."""
        self._lock = threading.Lock()
        self._users = 0
        self._restore()

    def _restore(self) -> None:
        while self._before:
            library, count = self._before.pop()
            library.set_num_threads(count)


_limit = _Limit()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_users)


@contextmanager
def serial_blas(order: int = 0) -> Iterator[None]:
    """For work on matrices of up to this `order`. A large one leaves BLAS its threads."""
    if order > _LARGEST_SERIAL_ORDER:
        yield
        return
    _limit.enter()
    try:
        yield
    finally:
        _limit.leave()


def share_rows(function: Callable[[slice], _Result], count: int, least: int) -> list[_Result]:
    """`function` of slices that cover `count` rows. If each worker can have at `least` so many,
    they take one each. Otherwise there is one slice, and BLAS has its threads."""
    if count < 2 * least or (threads := workers()) == 1 or count < threads * least:
        return [function(slice(0, count))]
    ends = [count * thread // threads for thread in range(threads + 1)]
    with serial_blas():
        return map_blocks(function, list(map(slice, ends, ends[1:])))
