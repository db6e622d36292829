"""The cache of freed output buffers."""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pyinverse.arrays.buffers import KEPT_BYTES, new_array

from oracles import run_python

SHAPE = (301, 1003)


def test_memory_returns_only_after_the_last_view():
    first = new_array(SHAPE, np.float32)
    first[...] = 1
    address, view = first.ctypes.data, first[3:].T
    del first
    second = new_array(SHAPE, np.float32)
    second[...] = 2
    assert (view == 1).all()
    del view
    assert new_array(SHAPE, np.float32).ctypes.data == address


def test_what_is_kept_is_bounded():
    tracemalloc.start()
    arrays = [new_array((megabytes << 20,), np.uint8) for megabytes in range(1, 30)]
    del arrays
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert KEPT_BYTES / 2 < kept < KEPT_BYTES + 100_000


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere such a block is not kept.")
def test_a_block_over_the_limit_is_kept_in_part():
    shape = (KEPT_BYTES + (4 << 20),)
    new_array(shape, np.uint8).fill(7)
    again = new_array(shape, np.uint8)
    assert (again[: KEPT_BYTES - (1 << 20)] == 7).all()
    assert not again[KEPT_BYTES : -(1 << 20)].any()  # Pages that were given back return as zeros.


def test_threads_never_share_a_buffer():
    def holds_its_own(number):
        array = new_array(SHAPE, np.int32)
        array[...] = number
        return (array == number).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(holds_its_own, range(200)))


@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
def test_a_child_forked_under_the_lock_reuses_its_own_memory():
    run_python("""
        import os, numpy as np
        from pyinverse.arrays import buffers
        held = buffers.new_array((1 << 20,), np.uint8)
        held[:] = 1
        with buffers._free._lock:
            child = os.fork()
        if not child:
            held[:] = 2
            del held
            os._exit(0 if (buffers.new_array((1 << 20,), np.uint8) == 2).all() else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert (held == 1).all()
    """)
