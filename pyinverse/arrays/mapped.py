"""Arrays that are mapped from files, and may be larger than memory."""

import math
import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from .buffers import new_array
from .convert import Array, Shape

# Elements of a mapped array from which all that is made of it goes to files too.
LARGE_ELEMENTS = 1 << 24

_FOLDER: ContextVar[Path | None] = ContextVar("scratch folder", default=None)


def _mapping_of(array: Any) -> "np.memmap[Any, Any] | None":
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def is_mapped(array: Any) -> bool:
    return _mapping_of(array) is not None


def is_large_file(array: Any) -> bool:
    return is_mapped(array) and array.size > LARGE_ELEMENTS


def release(*arrays: Any) -> None:
    """Hands back the pages of those that are mapped. They would count as this process's memory."""
    for mapped in map(_mapping_of, arrays):
        # Changes to a copy-on-write mapping exist only in its pages.
        if mapped is not None and mapped.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
            assert isinstance(mapped.base, mmap.mmap)
            mapped.base.madvise(mmap.MADV_DONTNEED)


@contextmanager
def scratch_in(folder: Path) -> Iterator[None]:
    """Within it, scratch files lie in `folder`, and not in the system's temporary one."""
    token = _FOLDER.set(folder)
    try:
        yield
    finally:
        _FOLDER.reset(token)


def scratch_file() -> IO[bytes]:
    """It has no name, so nothing is left behind however the process ends."""
    return tempfile.TemporaryFile(dir=_FOLDER.get())


def scratch_array(shape: Shape, dtype: DTypeLike) -> Array:
    """An array in a scratch file, which lasts as long as the array does."""
    with scratch_file() as file:
        if hasattr(os, "posix_fallocate"):  # On a full disk, a store would kill the process.
            size = math.prod(shape) * np.dtype(dtype).itemsize
            try:
                os.posix_fallocate(file.fileno(), 0, size)
            except OSError as error:
                folder = _FOLDER.get() or tempfile.gettempdir()
                raise OSError(
                    error.errno,
                    f"Cannot write a scratch file of {size / 1e9:.2f} GB in {folder}: "
                    f"{error.strerror}",
                ) from None
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def empty_beside(source: Array, shape: Shape, dtype: DTypeLike) -> Array:
    """For what is made of `source`: on its device, or in a scratch file if it is a large file."""
    if is_large_file(source):
        return scratch_array(shape, dtype)
    return new_array(shape, dtype, source)
