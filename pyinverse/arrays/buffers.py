"""New arrays in the memory of freed ones. Faulting fresh pages in can take half of a large call."""

import ctypes
import math
import mmap
import os
import sys
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .convert import Array, Shape

KEPT_BYTES = 64 << 20
_SMALLEST_BYTES = 256 << 10  # The allocator reuses smaller blocks itself.
# Linux can take back the end of a block. So one just over the limit, as a convolution of 64 MB of
# data gives, is kept in part.
_LARGEST_BYTES = KEPT_BYTES * 3 // 2 if sys.platform == "linux" else KEPT_BYTES
_SLACK = 1.125  # How much larger than an array its block may be.
_ALIGNMENT = 64


class _Block(NamedTuple):
    memory: Array
    address: int
    size: int
    kept_bytes: int

    def release_excess(self) -> None:
        start = self.address + KEPT_BYTES
        start -= start % mmap.PAGESIZE
        length = (self.address + self.size - start) // mmap.PAGESIZE * mmap.PAGESIZE
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_DONTNEED
        )


class _FreeBlocks:
    """Nothing waits for the lock: the collector may free an array while this thread holds it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """For a forked child, whose lock may be held by a thread that it lacks."""
        self._lock = threading.Lock()
        self._blocks: list[_Block] = []  # The most recently freed is last.
        self._bytes = 0

    def take(self, size: int) -> _Block | None:
        if not self._lock.acquire(blocking=False):
            return None
        try:
            for index in reversed(range(len(self._blocks))):
                if size <= self._blocks[index].size <= _SLACK * size:
                    self._bytes -= self._blocks[index].kept_bytes
                    return self._blocks.pop(index)
            return None
        finally:
            self._lock.release()

    def give(self, block: _Block) -> None:
        if not self._lock.acquire(blocking=False):
            return
        try:
            if block.size > KEPT_BYTES:
                block.release_excess()
            self._blocks.append(block)
            self._bytes += block.kept_bytes
            while self._bytes > KEPT_BYTES:
                self._bytes -= self._blocks.pop(0).kept_bytes
        finally:
            self._lock.release()


_free = _FreeBlocks()

forget_freed = _free.reset

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_freed)


class _Loan:
    """The base of an array. It lives until the array's last view is gone."""

    def __init__(self, block: _Block, shape: Shape, dtype: np.dtype[Any]) -> None:
        self._block = block
        self.__array_interface__ = {
            "version": 3,
            "shape": shape,
            "typestr": dtype.str,
            "data": (block.address + -block.address % _ALIGNMENT, False),
        }

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():  # By then, this module's names may be gone.
            _free.give(self._block)


def new_array(shape: Shape, dtype: DTypeLike, like: Array | None = None) -> Array:
    """As `np.empty`, for numbers. A large array on the host does not own its memory."""
    if like is not None and not isinstance(like, np.ndarray):
        return np.empty(shape, dtype, like=like)
    count = math.prod(shape)
    if count < _SMALLEST_BYTES // 16:  # No number is larger. This way is the quickest.
        return np.empty(shape, dtype)
    dtype = np.dtype(dtype)
    size = count * dtype.itemsize + _ALIGNMENT
    if not _SMALLEST_BYTES <= size <= _LARGEST_BYTES:
        return np.empty(shape, dtype)
    block = _free.take(size)
    if block is None:
        memory = np.empty(size, np.uint8)
        block = _Block(memory, memory.ctypes.data, size, min(size, KEPT_BYTES))
    return np.asarray(_Loan(block, shape, dtype))
