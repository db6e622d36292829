"""How a kernel is called."""

from collections.abc import Callable
from typing import Any

import _pyinverse_cuda
import cupy

from ...arrays import Array, RowFunction
from ..deferred import deferred_flag, new_flag

# x, out, each row's member of a bank, and the flag for results that are not finite.
type Signals = tuple[Array, Array, Array | None, Array]

_KERNELS = {"f": _pyinverse_cuda.float32, "d": _pyinverse_cuda.float64}


def kernels_for(array: Array) -> Any:
    return _KERNELS[array.dtype.char]


def shared_bytes() -> int:
    """The most shared memory that the current card gives a block."""
    runtime = cupy.cuda.runtime
    attribute = runtime.cudaDevAttrMaxSharedMemoryPerBlockOptin
    return int(runtime.deviceGetAttribute(attribute, runtime.getDevice()))


def launch() -> Any:
    return _pyinverse_cuda.Launch(cupy.cuda.get_current_stream().ptr, shared_bytes(), 0)


def flagged(work: Callable[[Signals], None]) -> RowFunction:
    """Reading the flag waits for the work, so `deferred_checks` can put that off."""

    def run(x: Array, out: Array, members: Array | None) -> bool:
        deferred = deferred_flag(x)
        failed = new_flag(x) if deferred is None else deferred
        work((x, out, members, failed))
        return deferred is not None or not failed

    return run


def checked(kernel: Callable[..., None], *constants: Any) -> RowFunction:
    """For work that is one launch."""
    return flagged(lambda signals: kernel(launch(), *constants, signals))
