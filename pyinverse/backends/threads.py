"""Spreads work that releases the interpreter's lock over threads."""

import contextvars
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from ..arrays import Array, new_array, on_host
from .config import configure, workers

# Long enough to hide the cost of a call, short enough to share work and to answer Ctrl-C.
_TASK_NANOSECONDS = 5e5
_MOST_BLOCKS = 16  # At work at once. Each holds temporaries of its own.


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="pyinverse")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_for[Output](
    items: int, item_nanoseconds: float, task: Callable[[int, int], Output], unit: int = 1
) -> list[Output]:
    """The results of ``task(begin, end)`` for ranges that cover `items`, in no fixed order.

    Each range starts at a multiple of `unit`.
    """
    grain = unit * (1 + int(_TASK_NANOSECONDS / (unit * item_nanoseconds)))
    starts = range(0, items, grain)
    threads = min(workers(), len(starts)) if len(starts) > 1 else 1
    share = -(-len(starts) // threads)
    # Neighbouring ranges go to one thread, so that two seldom fault the same page.
    pending = [list(reversed(starts[t * share : (t + 1) * share])) for t in range(threads)]
    results: list[Output] = []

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


def map_blocks[Item, Output](
    function: Callable[[Item], Output], blocks: Sequence[Item]
) -> list[Output]:
    """In order, and under the caller's settings. The blocks share the workers among them."""
    threads = min(workers(), len(blocks), _MOST_BLOCKS)
    each = workers() // threads
    context = contextvars.copy_context()

    def run(block: Item) -> Output:
        with configure(workers=each):
            return function(block)

    def task(begin: int, end: int) -> tuple[int, Output]:
        return begin, context.copy().run(run, blocks[begin])

    with configure(workers=threads):
        results = dict(parallel_for(len(blocks), float("inf"), task))
    return [results[number] for number in range(len(blocks))]


def map_rows(function: Callable[[Array], Array], rows: Array, nanoseconds: float) -> Array:
    """For a NumPy `function` that gives one number of the rows' type for each, and takes so many
    `nanoseconds` an element."""
    if not on_host(rows) or rows.size * nanoseconds < 2 * _TASK_NANOSECONDS:
        return function(rows)
    result = new_array((len(rows),), rows.dtype)

    def task(begin: int, end: int) -> None:
        result[begin:end] = function(rows[begin:end])

    parallel_for(len(rows), nanoseconds * rows.size / len(rows), task)
    return result
