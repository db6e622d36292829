"""From what a caller passed to an array, and back."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..extras import require_extra
from .kinds import (
    arrays_within,
    is_distributed,
    is_instance,
    is_nested,
    is_sparse,
    is_tensor,
    needs_gradient,
)

# A NumPy array, or its counterpart from a library that has no type information here.
type Array = NDArray[Any] | Any
type Shape = tuple[int, ...]
type ShapeLike = int | Sequence[int] | NDArray[Any]

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_FLOAT32_VARIANCES = 1e16
_SINGLE = {("f", 4), ("c", 8)}
_HOST_TYPES = (np.ndarray, np.generic)


class ComplexError(TypeError, ValueError):
    """An argument is complex. scikit-learn expects a ValueError for that."""


def holds_complex(value: Any) -> bool:
    """Whether `value` is an array, or nested lists, of complex numbers. It reads no array."""
    if type(value) is np.ndarray:
        return bool(value.dtype.kind == "c")
    if is_tensor(value):
        return bool(value.is_complex())
    if is_nested(value):
        return any(holds_complex(entry) for _, entry in arrays_within(value))
    return isinstance(value, complex) or getattr(getattr(value, "dtype", None), "kind", "") == "c"


def as_array(value: Any, name: str, allows_complex: bool = False) -> Array:
    """View `value` as an array of numbers, without copying where it is one.

    What a plain array cannot hold is refused: masked entries, and a tensor's gradient.
    """
    if type(value) is np.ndarray:
        return _numbers(value, value, name, allows_complex)
    data, keep = _view(value, name)
    if keep is not None:
        raise masked_error(name, keep)
    return _numbers(data, value, name, allows_complex)


def split_masked(values: Any, name: str) -> tuple[Any, Array | None]:
    """Take a masked array apart, also where it stands inside nested lists.

    Returns:
        The data, with zero in place of what was hidden, and a boolean array of the same shape that
        is True where a sample was kept. If nothing is masked, they are `values` itself and None.
    """
    if type(values) is np.ndarray or is_distributed(values) or is_tensor(values):
        return values, None
    data, keep = _view(values, name)
    if keep is None:
        return values, None
    data = _numbers(data, values, name, allows_complex=True)
    return np.where(keep, data, data.dtype.type(0)), keep


def masked_error(name: str, keep: Array) -> ValueError:
    place = ", ".join(map(str, np.unravel_index(np.argmin(keep), keep.shape)))
    return ValueError(
        f"{name}{f'[{place}]' if place else ''} is masked, and this argument cannot have masked "
        "entries. Fill them in, or describe missing samples with Mask."
    )


def require_no_gradient(value: object, name: str) -> None:
    if needs_gradient(value):
        raise ValueError(
            f"{name} requires a gradient, which cannot flow through this call. Pass it with "
            ".detach(), or call within `with torch.no_grad():`, and outside torch.func and vmap."
        )


def _view(value: Any, name: str) -> tuple[Array, Array | None]:
    """The numbers in `value`, and where they are not masked, if any are."""
    if is_nested(value):
        return _view_nested(value, name)
    if is_tensor(value):
        return _view_tensor(value, name), None
    if is_instance(value, "cupy", "ndarray"):
        return _on_current_device(value, name), None
    array = np.asanyarray(value.compute() if is_distributed(value) else value)
    masked = is_instance(array, "numpy.ma", "MaskedArray") and np.ma.is_masked(array)
    return np.asarray(array), ~np.ma.getmaskarray(array) if masked else None


def _view_nested(value: Any, name: str) -> tuple[Array, Array | None]:
    """NumPy's own conversion of a list drops the masks of its entries."""
    masks = []
    for index, entry in arrays_within(value):
        if type(entry) is np.ndarray or isinstance(entry, np.generic):
            continue
        keep = _view(entry, name + "".join(f"[{position}]" for position in index))[1]
        if keep is not None:
            masks.append((index, keep))
    try:
        array = np.asarray(_without_masks(value) if masks else value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from error
    if not masks:
        return array, None
    kept = np.ones(array.shape, bool)
    for index, keep in masks:
        kept[index] = keep
    return array, kept


def _without_masks(value: Any) -> Any:
    return list(map(_without_masks, value)) if is_nested(value) else np.asarray(value)


def _numbers(array: Array, original: object, name: str, allows_complex: bool) -> Array:
    if array.dtype.kind in ("biufc" if allows_complex else "biuf"):
        return array
    if array.dtype.kind == "c":
        raise ComplexError(
            f"Complex data not supported: {name} is complex. Operators, cholesky, deconvolve, "
            "reconstruct and the LMMSE of a complex operator take complex data."
        )
    if is_sparse(original):
        raise TypeError(f"{name} is sparse, but must be a dense array. Pass its .toarray().")
    if array.dtype.kind == "O" and array.ndim:
        return _from_objects(array, name)
    found = type(original).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
    raise TypeError(f"{name} must hold real numbers, not {found}.")


def _from_objects(array: Array, name: str) -> Array:
    """A table whose columns differ in type gives its numbers as Python objects."""
    if any(isinstance(entry, str | bytes) for entry in array.flat):
        raise TypeError(f"{name} must hold real numbers, not text.")
    try:
        return np.fromiter(map(float, array.flat), float, array.size).reshape(array.shape)
    except TypeError as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None


def _view_tensor(tensor: Any, name: str) -> Array:
    require_no_gradient(tensor, name)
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
    if type(original) is np.ndarray or not is_tensor(original):
        return result
    torch = sys.modules["torch"]
    # DLPack serves every device and layout, but takes ten times as long.
    plain = type(result) is np.ndarray and result.flags.carray
    return torch.from_numpy(result) if plain else torch.from_dlpack(result)


def on_host(array: Array) -> bool:
    return isinstance(array, _HOST_TYPES)


def to_host(array: Any) -> Array:
    return np.asarray(array if on_host(array) else array.get())


def to_device_of(array: Any, like: Array, dtype: DTypeLike | None = None) -> Array:
    """Put one of the library's own host arrays beside `like`."""
    return np.asarray(array, dtype, like=None if type(like) is np.ndarray else like)


def scipy_for(array: Array, submodule: str) -> Any:
    """That part of SciPy, or of its counterpart on the array's device."""
    return importlib.import_module(f"{'' if on_host(array) else 'cupyx.'}scipy.{submodule}")


def require_same_device(**arrays: Array) -> None:
    if all(map(on_host, arrays.values())):
        return
    places = {name: str(array.device) for name, array in arrays.items()}
    if len(set(places.values())) > 1:
        found = ", ".join(f"{name} is on {place}" for name, place in places.items())
        raise ValueError(f"Arrays are on different devices: {found}. Move them to one.")


def working_dtype(*arrays: Array) -> np.dtype[Any]:
    """Single precision if all have it, and otherwise double. It is complex if any is."""
    if len(arrays) == 1 and (arrays[0].dtype is FLOAT32 or arrays[0].dtype is FLOAT64):
        return arrays[0].dtype
    kinds = {(array.dtype.kind, array.dtype.itemsize) for array in arrays}
    real = FLOAT32 if kinds <= _SINGLE else FLOAT64
    return complex_dtype(real) if any(kind == "c" for kind, _ in kinds) else real


def complex_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Of the same precision as a working type."""
    return np.promote_types(dtype, np.complex64)


def fits_float32(*variances: float) -> bool:
    """Whether their squares, and the inverses of those, stay well within its range."""
    return all(1 / _FLOAT32_VARIANCES < variance < _FLOAT32_VARIANCES for variance in variances)


def is_contiguous(array: Array, dtype: np.dtype[Any]) -> bool:
    flags = array.flags
    return array.dtype == dtype and flags.c_contiguous and getattr(flags, "aligned", True)


def contiguous(array: Array, dtype: DTypeLike | None = None) -> Array:
    """`array` as kernels take it: aligned, C-contiguous, in native byte order."""
    dtype = working_dtype(array) if dtype is None else np.dtype(dtype)
    return array if is_contiguous(array, dtype) else array.astype(dtype, order="C")
