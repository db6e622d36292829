"""Which back end runs, on which instruction set and with how many threads."""

import functools
import importlib.util
import os
import warnings
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Self

from ..arrays import require_choice, require_integer
from ..limits import usable_cpus

_BACKENDS = ("native", "numba")


class BackendWarning(RuntimeWarning):
    """The compiled kernels are missing, so the slower Numba ones run.

    Example:
        To make that an error:

        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=pi.BackendWarning):
        ...     pi.Convolution([1, 1], 1)([2])
        array([2., 2.])
    """


@dataclass(frozen=True)
class BackendInfo:
    """What `backend_info` returns.

    Attributes:
        name: The back end for host arrays: "native" or "numba".
        isa: The instruction set: "baseline", "avx2" or "avx512", or None for Numba.
        workers: How many threads a call may use.
        cuda: Whether GPU arrays can be processed.

    Example:
        >>> with pi.configure(backend="numba", workers=3) as info:
        ...     info
        BackendInfo(name='numba', isa=None, workers=3, cuda=...)
    """

    name: str
    isa: str | None
    workers: int
    cuda: bool


@dataclass(frozen=True)
class _Settings:
    backend: str | None = None
    isa: str | None = None
    workers: int | None = None

    def updated(self, backend: str | None, isa: str | None, workers: int | None) -> Self:
        if backend is not None:
            require_choice(backend, "backend", _BACKENDS)
        if (backend == "native" or isa is not None) and not native_isas():
            raise RuntimeError(
                "The native back end is not built. Reinstall pyinverse with a C++ compiler."
            )
        if isa is not None:
            require_choice(isa, "On this CPU, isa", native_isas())
        if workers is not None:
            workers = require_integer(workers, "workers")
        return replace(
            self,
            backend=backend or self.backend,
            isa=isa or self.isa,
            workers=workers or self.workers,
        )

    @functools.cached_property
    def info(self) -> tuple[str, str | None]:
        if self.backend == "numba":
            return "numba", None
        if native_isas():
            return "native", self.isa or native_isas()[-1]
        _warn_of_fallback()
        return "numba", None


_configured: ContextVar[_Settings | None] = ContextVar("pyinverse_settings", default=None)
configured = _configured.get  # None where the environment decides.


@functools.cache
def native_isas() -> tuple[str, ...]:
    """The instruction sets that are built and that this CPU runs, oldest first."""
    try:
        import _pyinverse_native
    except ModuleNotFoundError:
        return ()
    return tuple(_pyinverse_native.supported_isas())


@functools.cache
def _warn_of_fallback() -> None:
    warnings.warn(
        "pyinverse was installed without its C++ kernels and runs on the slower Numba back end. "
        "Reinstall with a C++ compiler, or set PYINVERSE_BACKEND=numba to silence this.",
        BackendWarning,
        stacklevel=2,
    )


@functools.cache
def _from_environment() -> _Settings:
    backend, isa, count = (
        os.environ.get(f"PYINVERSE_{name}") or None for name in ("BACKEND", "ISA", "WORKERS")
    )
    try:
        return _Settings().updated(backend, isa, int(count) if count else None)
    except ValueError as error:
        raise ValueError(
            f"Check PYINVERSE_BACKEND, PYINVERSE_ISA and PYINVERSE_WORKERS: {error}"
        ) from None


def _settings() -> _Settings:
    return _configured.get() or _from_environment()


def chosen_backend() -> tuple[str, str | None]:
    """The name of the back end for host arrays, and its instruction set."""
    return _settings().info


@functools.cache
def _cuda_is_ready() -> bool:
    if not all(map(importlib.util.find_spec, ("_pyinverse_cuda", "cupy"))):
        return False
    try:
        return bool(importlib.import_module("cupy").cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):  # No driver, or none that fits.
        return False


def workers() -> int:
    return _settings().workers or usable_cpus()


def backend_info() -> BackendInfo:
    """Report what a call made now, in this thread, would run on.

    Returns:
        The back end, its instruction set, the number of threads, and whether a GPU is usable.

    Example:
        >>> pi.backend_info().name in ("native", "numba")
        True
    """
    return BackendInfo(*chosen_backend(), workers(), _cuda_is_ready())


class configure:
    """Choose the back end, instruction set or number of threads for the calling thread.

    In a ``with`` statement the choice ends with the block; otherwise it stays. New threads start
    from PYINVERSE_BACKEND, PYINVERSE_ISA and PYINVERSE_WORKERS. An argument that is None leaves
    that setting as it is.

    Args:
        backend: "native" for the compiled kernels, or "numba".
        workers: How many threads a call may use. BLAS keeps its own threads.
        isa: The native kernels' instruction set: "baseline", "avx2" or "avx512".

    Example:
        >>> with pi.configure(workers=1):
        ...     pi.backend_info().workers
        1
    """

    def __init__(
        self, backend: str | None = None, workers: int | None = None, isa: str | None = None
    ) -> None:
        self._token = _configured.set(_settings().updated(backend, isa, workers))

    def __enter__(self) -> BackendInfo:
        return backend_info()

    def __exit__(self, *exception: object) -> None:
        _configured.reset(self._token)
