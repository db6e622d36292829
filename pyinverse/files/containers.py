"""NumPy's and MATLAB's files."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from ..arrays import Array
from .recording import Options, Recording


def _chosen(names: Collection[str], key: str | None) -> str:
    if key in names or (key is None and len(names) == 1):
        return key or next(iter(names))
    raise ValueError(f"it holds the arrays {', '.join(names) or '(none)'}. Name one, as FILE:NAME.")


def read_npy(path: Path, options: Options) -> Recording:
    return Recording(np.lib.format.open_memmap(path, mode="r"), "array")


def write_npy(path: Path, values: Array, source: Recording, options: Options) -> None:
    with path.open("wb") as file:
        np.save(file, values)


def read_npz(path: Path, options: Options) -> Recording:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        name = _chosen(archive.files, options.key)
        return Recording(archive[name], "array", {"name": name})


def write_npz(path: Path, values: Array, source: Recording, options: Options) -> None:
    with path.open("wb") as file:
        np.savez(file, x=values)


def read_mat(path: Path, options: Options) -> Recording:
    """As in MATLAB, 1-D signals are columns; a lone row is one signal."""
    from scipy.io import loadmat
    from scipy.io.matlab import matfile_version

    if matfile_version(path)[0] == 2:
        raise ValueError("it is in MATLAB's v7.3 format. Save it with -v7.")
    arrays = {name: value for name, value in loadmat(path).items() if not name.startswith("__")}
    # Numbers such as a sample rate often lie beside the data.
    signals = [name for name, value in arrays.items() if np.size(value) > 1]
    name = _chosen(arrays if options.key or not signals else signals, options.key)
    values, is_row = arrays[name], arrays[name].ndim == 2 and len(arrays[name]) == 1
    is_vector = is_row or values.shape[1:] == (1,)
    return Recording(
        values.ravel() if is_vector else values, "array", {"variable": name, "row": is_row}
    )


def write_mat(path: Path, values: Array, source: Recording, options: Options) -> None:
    from scipy.io import savemat

    variables = {source.details.get("variable", "x"): values}
    savemat(
        path, variables, appendmat=False, oned_as="row" if source.details.get("row") else "column"
    )
