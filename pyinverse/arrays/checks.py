"""Argument checks, each with the one message that every entry point gives."""

import cmath
import operator
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from ..limits import available_memory
from .convert import Array, Shape, on_host, require_no_gradient, to_host
from .mapped import is_large_file, release

_SCAN_ELEMENTS = 1 << 18
_SMALL_JOB_BYTES = 1 << 26  # Below this, asking how much is free would show in the time.
_MISSING_ADVICE = "Replace each NaN or infinity, or describe missing samples with Mask."


class NotFiniteError(ValueError):
    """An argument holds a NaN or an infinity."""


def leading_blocks(shape: Shape, limit: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cut `shape`, in C order, into blocks of at most `limit` elements."""
    axis, inner = len(shape), 1
    while axis and inner * shape[axis - 1] <= limit:
        axis -= 1
        inner *= shape[axis]
    if axis == 0:
        yield (...,)
        return
    step = max(1, limit // inner)
    for outer in np.ndindex(*shape[: axis - 1]):
        for start in range(0, shape[axis - 1], step):
            yield (*outer, slice(start, start + step))


def _first_non_finite(array: Array) -> int | None:
    if array.dtype.kind not in "fc":
        return None
    if not array.ndim and on_host(array) and cmath.isfinite(array):
        return None
    if not on_host(array):
        if np.isfinite(array).all():  # In blocks, each would be a wait.
            return None
    elif array.size <= _SCAN_ELEMENTS and np.count_nonzero(np.isfinite(array)) == array.size:
        return None
    seen = 0
    is_stored = is_large_file(array)
    for index in leading_blocks(array.shape, _SCAN_ELEMENTS):
        finite = np.isfinite(array[index])
        if not finite.all():
            return seen + int(np.argmin(finite))
        seen += finite.size
        if is_stored:
            release(array)
    return None


def all_finite(array: Array) -> bool:
    return _first_non_finite(array) is None


def not_finite_error(
    name: str, shape: Shape, flat: int, value: complex, advice: str = _MISSING_ADVICE
) -> NotFiniteError:
    place = ", ".join(str(int(i)) for i in np.unravel_index(flat, shape))
    where = f"{name}[{place}]" if shape else name
    return NotFiniteError(f"{name} must be finite, but {where} is {value}. {advice}")


def require_finite(array: Array, name: str, advice: str = _MISSING_ADVICE) -> None:
    flat = _first_non_finite(array)
    if flat is not None:
        value = array[tuple(map(int, np.unravel_index(flat, array.shape)))]
        raise not_finite_error(name, array.shape, flat, to_host(value).item(), advice)


def require_integer(value: Any, name: str, minimum: int = 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}.") from None
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {number}.")
    return number


def require_positive(value: Any, name: str, or_zero: bool = False) -> float:
    if type(value) is float and 0 < value < np.inf:
        return value
    require_no_gradient(value, name)
    if isinstance(value, str) or np.ndim(value) or np.iscomplexobj(value) or value is None:
        raise TypeError(f"{name} must be a real number, not {value!r}.")
    number = float(value)
    if not (0 < number < np.inf or (or_zero and number == 0)):
        raise ValueError(f"{name} must be finite and {'≥' if or_zero else '>'} 0, not {number}.")
    return number


def require_choice[Choice](value: Choice, name: str, choices: Collection[object]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def as_shape(value: Any, name: str = "shape") -> Shape:
    lengths = tuple(value) if type(value) is tuple or np.iterable(value) else (value,)
    if not lengths:
        raise ValueError(f"{name} must have at least one axis.")
    return tuple(require_integer(length, f"Each length in {name}") for length in lengths)


def split_batch(array: Array, signal_shape: Shape, name: str) -> Shape:
    """The batch axes of `array`, whose last axes must be `signal_shape`."""
    if array.shape[-len(signal_shape) :] != signal_shape:
        raise ValueError(
            f"{name} has shape {tuple(array.shape)}, but its last axes must be {signal_shape}. "
            "Signal axes come last, and any leading axes are the batch."
        )
    return tuple(array.shape[: -len(signal_shape)])


def require_memory(elements: float, job: str, advice: str) -> None:
    """Refuse a job that needs more float64 `elements` than this process has room for."""
    needed = 8 * elements
    if needed < _SMALL_JOB_BYTES:
        return
    available = available_memory()
    if needed > available:
        raise MemoryError(
            f"{job} needs about {needed / 1e9:,.2f} GB, and {available / 1e9:.2f} GB are free. "
            + advice
        )
