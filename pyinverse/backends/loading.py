"""Imports each back end when an array first needs it."""

import functools
import importlib.util

from ..arrays import Array, on_host
from .config import chosen_backend
from .contract import Backend


def backend_for(array: Array) -> Backend:
    """The kernels that process `array` under the current settings."""
    return _load(chosen_backend()[1]) if on_host(array) else _load_cuda()


@functools.cache
def _load_cuda() -> Backend:
    if importlib.util.find_spec("_pyinverse_cuda") is None:
        raise RuntimeError(
            "pyinverse was built without its CUDA kernels. Reinstall it with nvcc on the PATH and "
            "PYINVERSE_CUDA=ON, or move the arrays to the host."
        )
    from .cuda import CudaBackend

    return CudaBackend()


@functools.cache
def _load(isa: str | None) -> Backend:
    if isa is not None:
        from .native import NativeBackend

        return NativeBackend(isa)
    from .numba import NumbaBackend

    return NumbaBackend()
