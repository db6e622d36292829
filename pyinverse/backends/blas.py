"""Keeps BLAS on one thread where its own threads would cost time.

After a product they spin for a tenth of a second, on the cores that the kernels need. They also
share a tall product badly, where each of our workers can take some of its rows.
"""

import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .config import workers
from .threads import map_blocks

_LARGEST_SERIAL_ORDER = 400  # Up to here, a few factorisations gain nothing from threads.


@functools.cache
def _libraries() -> Any:
    """NumPy's and SciPy's. Only a library that is loaded can be found."""
    from threadpoolctl import ThreadpoolController

    importlib.import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas")


# The setting is the whole process's, so one call at a time changes and restores it.
_changing = threading.Lock()


@contextmanager
def serial_blas(order: int = 0) -> Iterator[None]:
    """For work on matrices of up to this `order`. A large one leaves BLAS its threads."""
    if order > _LARGEST_SERIAL_ORDER or not _changing.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1):
            yield
    finally:
        _changing.release()


def share_rows[Output](function: Callable[[slice], Output], count: int, least: int) -> list[Output]:
    """`function` of slices that cover `count` rows. If each worker can have at `least` so many,
    they take one each. Otherwise there is one slice, and BLAS has its threads."""
    if count < 2 * least or (threads := workers()) == 1 or count < threads * least:
        return [function(slice(0, count))]
    ends = [count * thread // threads for thread in range(threads + 1)]
    with serial_blas():
        return map_blocks(function, list(map(slice, ends, ends[1:])))
