"""Lets a loop on a device run ahead of the host, by reading its kernels' flags once at the end."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from ..arrays import Array, all_finite, on_host

# Within deferred_checks, a list that holds the shared flag once a kernel has asked for it.
_shared: ContextVar[list[Array] | None] = ContextVar("pyinverse_deferred_flag", default=None)


def new_flag(like: Array) -> Array:
    """What a kernel sets to say that a result is not finite."""
    return np.zeros(1, np.int32, like=like)


def deferred_flag(like: Array) -> Array | None:
    """The flag that `deferred_checks` will read, or None outside it."""
    held = _shared.get()
    if held is None:
        return None
    if not held:
        held.append(new_flag(like))
    return held[0]


def seems_finite(array: Array) -> bool:
    """`all_finite`, but within `deferred_checks` a device's answer is put off to its end."""
    flag = None if on_host(array) else deferred_flag(array)
    if flag is None:
        return all_finite(array)
    flag |= ~np.isfinite(array).all()
    return True


@contextmanager
def deferred_checks() -> Iterator[None]:
    """Within it, the CUDA kernels report success without waiting. The host's are unaffected.

    The outermost block raises as it ends if a result was not finite. That error takes the place of
    any other, which may be only its consequence.
    """
    if _shared.get() is not None:
        yield
        return
    held: list[Array] = []
    token = _shared.set(held)
    try:
        yield
    except Exception:
        _require_clear(held)
        raise
    finally:
        _shared.reset(token)
    _require_clear(held)


def _require_clear(flags: list[Array]) -> None:
    if any(flags):
        raise OverflowError(
            "A step of the iteration is not finite. Scale the data down, or use float64."
        )
