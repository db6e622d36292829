"""From what a caller passed to an array, and back."""

import importlib
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..extras import require_extra

# A NumPy array, or its counterpart from a library that has no type information here.
Array: TypeAlias = NDArray[Any] | Any
Shape: TypeAlias = tuple[int, ...]

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance for an optional library, without importing it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_distributed(value: object) -> bool:
    return is_instance(value, "dask.array", "Array")


def as_array(value: Any, name: str) -> Array:
    """View `value` as an array of real numbers, without copying where it is one."""
    array: Array
    if is_instance(value, "torch", "Tensor"):
        array = _view_tensor(value, name)
    elif is_instance(value, "cupy", "ndarray"):
        array = _on_current_device(value, name)
    elif is_instance(value, "numpy.ma", "MaskedArray") and value.mask.any():
        raise ValueError(f"{name} has masked entries. Describe missing samples with Mask.")
    else:
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array: {error}") from error
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex. Pass its real and imaginary parts separately.")
    if array.dtype.kind not in "biuf":
        found = type(value).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        raise TypeError(f"{name} must hold real numbers, not {found}.")
    return array


def _view_tensor(tensor: Any, name: str) -> Array:
    if tensor.dtype == sys.modules["torch"].bfloat16:
        tensor = tensor.double()
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.device.type == "cpu":
        return np.asarray(tensor.numpy())
    if tensor.device.type != "cuda":
        raise TypeError(f"{name} is on the device {tensor.device}. Move it to the CPU or to CUDA.")
    # DLPack makes CuPy's stream wait for torch's, and the reverse on the way back.
    return _on_current_device(require_extra("cupy", "cuda").from_dlpack(tensor), name)


def _on_current_device(array: Any, name: str) -> Array:
    current = sys.modules["cupy"].cuda.Device().id
    if array.device.id != current:
        raise ValueError(
            f"{name} is on GPU {array.device.id}, but GPU {current} is current. "
            f"Call within `with cupy.cuda.Device({array.device.id}):`."
        )
    return array


def returned_like(result: Array, original: object) -> Array:
    """`result` as the kind of array that `original` is, sharing its memory."""
    if is_instance(original, "torch", "Tensor"):
        return sys.modules["torch"].from_dlpack(result)
    return result


def on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray | np.generic)


def to_host(array: Any) -> Array:
    return np.asarray(array if on_host(array) else array.get())


def to_device_of(array: Any, like: Array, dtype: DTypeLike | None = None) -> Array:
    """Put one of the library's own host arrays beside `like`."""
    return np.asarray(array, dtype, like=like)


def scipy_for(array: Array, submodule: str) -> Any:
    """That part of SciPy, or of its counterpart on the array's device."""
    return importlib.import_module(f"{'' if on_host(array) else 'cupyx.'}scipy.{submodule}")


def require_same_device(**arrays: Array) -> None:
    places = {name: str(array.device) for name, array in arrays.items()}
    if len(set(places.values())) > 1:
        found = ", ".join(f"{name} is on {place}" for name, place in places.items())
        raise ValueError(f"Arrays are on different devices: {found}. Move them to one.")


def working_dtype(*arrays: Array) -> np.dtype[Any]:
    """float32 if all are float32, and otherwise float64."""
    single = all(array.dtype.kind == "f" and array.dtype.itemsize == 4 for array in arrays)
    return FLOAT32 if single else FLOAT64


def is_contiguous(array: Array, dtype: np.dtype[Any]) -> bool:
    flags = array.flags
    return array.dtype == dtype and flags.c_contiguous and getattr(flags, "aligned", True)


def contiguous(array: Array, dtype: DTypeLike | None = None) -> Array:
    """`array` as kernels take it: aligned, C-contiguous, in native byte order."""
    dtype = working_dtype(array) if dtype is None else np.dtype(dtype)
    return array if is_contiguous(array, dtype) else array.astype(dtype, order="C")
