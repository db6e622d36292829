"""Collects a result that may be larger than memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from ..arrays import Array
from ..arrays.mapped import scratch_file, scratch_in
from .atomic import naming_failures


class Spool:
    """Joins parts along their first axis, in a file.

    Parts are appended by plain writes: on a full disk, a store to a memory map kills the process.
    """

    def __init__(self, file: IO[bytes], output: Path) -> None:
        self._file = file
        self._output = output
        self._rows = 0

    def append(self, part: Array) -> None:
        with naming_failures(self._output):
            self._file.write(np.ascontiguousarray(part).data)
            self._file.flush()
        self._rows += len(part)
        self._row_shape = part.shape[1:]
        self._dtype = part.dtype

    def joined(self) -> Array:
        shape = (self._rows, *self._row_shape)
        return np.memmap(self._file, self._dtype, "r", shape=shape)


@contextmanager
def spool_beside(output: Path) -> Iterator[Spool]:
    with naming_failures(output), scratch_in(output.resolve().parent):
        file = scratch_file()
    try:
        yield Spool(file, output)
    finally:
        with naming_failures(output):
            file.close()
