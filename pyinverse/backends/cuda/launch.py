"""How a kernel is called."""

from collections.abc import Callable
from typing import Any

import _pyinverse_cuda
import cupy
import numpy as np

from ...arrays import Array, RowFunction


def kernels_for(array: Array) -> Any:
    return getattr(_pyinverse_cuda, array.dtype.name)


def launch() -> Any:
    return _pyinverse_cuda.Launch(cupy.cuda.get_current_stream().ptr, 0)


def checked(kernel: Callable[..., None], *constants: Any) -> RowFunction:
    """Reading the flag waits for the kernel: that is the price of an error for every NaN."""

    def run(x: Array, out: Array, members: Array | None) -> bool:
        failed = np.zeros(1, np.int32, like=x)
        kernel(launch(), *constants, (x, out, members, failed))
        return not failed[0]

    return run
