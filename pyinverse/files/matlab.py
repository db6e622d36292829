"""MATLAB's files. As in MATLAB, 1-D signals are columns; a lone row is one signal."""

import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array, require_memory
from ..extras import require_extra
from .containers import chosen_array, other_arrays
from .hdf5 import dataset_values
from .options import Options
from .recording import Recording

_HEADER_BYTES = 128
_OBJECT_STORE = "__function_workspace__"  # Holds what objects and function handles refer to.
_NUMERIC_CLASSES = (b"double", b"single", b"logical", b"int", b"uint")
_VARIABLE = "variable"


@dataclass(frozen=True)
class _Variable:
    path: Path
    name: str
    is_row: bool
    is_hdf5: bool
    portable: list[str]  # The other variables that can be copied to an output.


def _is_array_of(value: Any, kinds: str) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind in kinds


def _read_v7(path: Path, key: str | None) -> tuple[str, Any, list[str], list[str]]:
    """The chosen variable's name and value, all names, and those that can be copied."""
    from scipy.io import loadmat

    contents = loadmat(path, appendmat=False, spmatrix=False)
    variables = {name: value for name, value in contents.items() if not name.startswith("__")}
    numeric = [name for name, value in variables.items() if _is_array_of(value, "biufc")]
    scalars = [name for name in numeric if math.prod(variables[name].shape) <= 1]
    name = chosen_array(numeric, key, scalars)
    portable = list(variables)
    if _OBJECT_STORE in contents:
        portable = [other for other in portable if _is_array_of(variables[other], "biufcU")]
    return name, variables[name], list(variables), portable


def _read_v73(path: Path, key: str | None) -> tuple[str, Any, list[str], list[str]]:
    with require_extra("h5py", "files").File(path, "r") as file:
        names = [name for name in file if not name.startswith("#")]
        numeric = [name for name in names if _holds_numbers(file[name].attrs)]
        scalars = [name for name in numeric if getattr(file[name], "size", None) == 1]
        name = chosen_array(numeric, key, scalars)
        node = file[name]
        # MATLAB stores columns first, so HDF5 sees the axes in reverse.
        value = _sparse(node) if "MATLAB_sparse" in node.attrs else dataset_values(node).T
        return name, value, names, names


def _holds_numbers(attributes: Any) -> bool:
    matlab_class = np.bytes_(attributes.get("MATLAB_class", b""))
    return matlab_class.startswith(_NUMERIC_CLASSES) and "MATLAB_empty" not in attributes


def _sparse(group: Any) -> Any:
    from scipy.sparse import csc_array

    starts = group["jc"][()].astype(np.int64)
    shape = int(group.attrs["MATLAB_sparse"]), len(starts) - 1
    if "data" not in group:
        return csc_array(shape)
    matrix = csc_array((group["data"][()], group["ir"][()].astype(np.int64), starts), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


def read_mat(path: Path, options: Options) -> Recording:
    from scipy.io.matlab import matfile_version

    is_hdf5 = matfile_version(path, appendmat=False)[0] == 2
    name, values, names, portable = (_read_v73 if is_hdf5 else _read_v7)(path, options.key)
    is_row = values.ndim == 2 and values.shape[0] == 1
    if options.role != "matrix":
        if not isinstance(values, np.ndarray):
            require_memory(
                math.prod(values.shape), f"The full form of {name}", "Use fewer signals."
            )
            values = values.toarray()
        if is_row or values.shape[1:] == (1,):
            values = values.ravel()
    portable = [other for other in portable if other != name]
    layout = _Variable(path, name, is_row, is_hdf5, portable)
    return Recording(values, "matlab", layout, other_arrays(_VARIABLE, names, name))


def _write_v73(path: Path, matrix: Array, variable: _Variable) -> None:
    if matrix.dtype.kind == "c":
        raise ValueError("A complex result cannot go into a version 7.3 MAT file. Use .h5 or .npy.")
    # The file is built in memory, since HDF5 cannot close a file cleanly on a full disk.
    buffer = io.BytesIO(variable.path.read_bytes())
    with require_extra("h5py", "files").File(buffer, "r+") as file:
        del file[variable.name]
        dataset = file.create_dataset(variable.name, data=matrix.T)
        matlab_class = "single" if matrix.dtype == np.float32 else "double"
        dataset.attrs["MATLAB_class"] = np.bytes_(matlab_class)
    path.write_bytes(buffer.getvalue())


def _append_others(path: Path, variable: _Variable) -> list[str]:
    """Copies variables byte for byte, since SciPy does not write back all that it reads."""
    from scipy.io.matlab import varmats_from_mat

    with variable.path.open("rb") as original, path.open("rb+") as output:
        version_and_byte_order = slice(_HEADER_BYTES - 4, _HEADER_BYTES)
        headers = original.read(_HEADER_BYTES), output.read(_HEADER_BYTES)
        if headers[0][version_and_byte_order] != headers[1][version_and_byte_order]:
            return []
        output.seek(0, io.SEEK_END)
        for name, stream in varmats_from_mat(original):
            if name in variable.portable:
                output.write(stream.getvalue()[_HEADER_BYTES:])
    return variable.portable


def write_mat(path: Path, values: Array, source: Recording, options: Options) -> set[str]:
    from scipy.io import savemat

    variable = source.layout if isinstance(source.layout, _Variable) else None
    if values.ndim == 1:
        values = values[None] if variable and variable.is_row else values[:, None]
    if variable and variable.is_hdf5:
        _write_v73(path, values, variable)
        return set(source.metadata)
    savemat(path, {variable.name if variable else "x": values}, appendmat=False)
    copied = _append_others(path, variable) if variable and variable.portable else []
    return {f"{_VARIABLE} {name}" for name in copied}
