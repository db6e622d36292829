"""Checks, conversion and chunking: all that knows what kind of array a caller passed.

The layers above write plain NumPy and create arrays with ``like=``, so NumPy's dispatch carries
the same code to device arrays.
"""

from .batch import Batch
from .buffers import new_array
from .checks import (
    NotFiniteError,
    all_finite,
    as_shape,
    require_choice,
    require_finite,
    require_integer,
    require_memory,
    require_positive,
    split_batch,
)
from .chunks import CHUNK_BYTES, RowFunction, row_chunks, row_slices
from .constant import Cache, Constant, as_parameter
from .convert import (
    Array,
    Shape,
    ShapeLike,
    as_array,
    contiguous,
    holds_complex,
    on_host,
    require_same_device,
    returned_like,
    scipy_for,
    split_masked,
    to_device_of,
    to_host,
    working_dtype,
)
from .dispatch import as_batch, map_linear, map_rows
from .examples import RandomLike, as_examples, as_generator, as_table

__all__ = [
    "CHUNK_BYTES",
    "Array",
    "Batch",
    "Cache",
    "Constant",
    "NotFiniteError",
    "RandomLike",
    "RowFunction",
    "Shape",
    "ShapeLike",
    "all_finite",
    "as_array",
    "as_batch",
    "as_examples",
    "as_generator",
    "as_parameter",
    "as_shape",
    "as_table",
    "contiguous",
    "holds_complex",
    "map_linear",
    "map_rows",
    "new_array",
    "on_host",
    "require_choice",
    "require_finite",
    "require_integer",
    "require_memory",
    "require_positive",
    "require_same_device",
    "returned_like",
    "row_chunks",
    "row_slices",
    "scipy_for",
    "split_batch",
    "split_masked",
    "to_device_of",
    "to_host",
    "working_dtype",
]
