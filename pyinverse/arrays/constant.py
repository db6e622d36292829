"""The arrays that objects own, and what is derived from them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .checks import require_finite
from .convert import FLOAT64, Array, as_array, complex_dtype, to_device_of, to_host


class Cache(dict[Any, Any]):
    """Values that can be worked out again, and so are neither pickled nor copied.

    Two threads may both compute a missing value; either result serves.
    """

    def get_or_make[Value](self, key: object, make: Callable[[], Value]) -> Value:
        if key not in self:
            self[key] = make()
        value: Value = self[key]
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()


class Constant:
    """A host array, with a copy for each type and device that it is used with."""

    def __init__(self, host: Array) -> None:
        self.host = host
        self._copies = Cache()

    def like(self, other: Array) -> Array:
        key = other.dtype if type(other) is np.ndarray else (other.dtype, str(other.device))
        copy = self._copies.get(key)
        if copy is None:
            kind = self.host.dtype.kind
            dtype = other.dtype if kind == "f" else self.host.dtype
            dtype = complex_dtype(other.dtype) if kind == "c" else dtype
            copy = self._copies[key] = to_device_of(self.host, other, dtype)
        return copy


def as_parameter(
    value: Any, name: str, ndim: int | None = None, allows_complex: bool = False
) -> Array:
    """A private, read-only, finite copy in double precision, so the caller may reuse theirs."""
    if isinstance(value, float) or type(value) is int:
        value = np.array(float(value))
    is_plain = type(value) is np.ndarray and value.dtype is FLOAT64
    array = value if is_plain else to_host(as_array(value, name, allows_complex))
    if ndim is not None and array.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-dimensional, not of shape {array.shape}.")
    if array.size == 0:
        raise ValueError(f"{name} is empty.")
    require_finite(array, name)
    copy = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, order="C")
    copy.flags.writeable = False
    return copy
