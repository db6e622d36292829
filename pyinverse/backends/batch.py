"""A large batch in memory, on which no pass is left to one thread."""

from typing import Any

import numpy as np

from .. import arrays
from ..arrays import Array, Batch, Shape
from ..arrays.convert import is_contiguous, working_dtype
from ..arrays.mapped import is_large_file
from . import arithmetic
from .contract import FORMULA_AXES

_LEAST_ELEMENTS = 1 << 18


class ThreadedBatch(Batch):
    def _require_finite(self, array: Array) -> None:
        is_plain = is_contiguous(array, working_dtype(array))
        if not (is_plain and np.isfinite(arithmetic.row_sums(array.reshape(-1))[0])):
            super()._require_finite(array)

    def _store(self, target: Array, values: Array) -> None:
        is_plain = target.flags.aligned and target.dtype == values.dtype == self.dtype
        if is_plain and target.ndim <= FORMULA_AXES:
            arithmetic.copy(values, out=target)
        else:
            super()._store(target, values)


def as_batch(value: Any, name: str, shape: Shape) -> Batch:
    is_large = isinstance(value, np.ndarray) and value.size >= _LEAST_ELEMENTS
    if is_large and not is_large_file(value):
        return ThreadedBatch(value, name, shape)
    return arrays.as_batch(value, name, shape)
