"""NumPy's files, and what all files of several named arrays share."""

from collections.abc import Collection
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..arrays import Array
from ..arrays.mapped import release
from .notices import listed
from .options import Options
from .recording import Recording


def chosen_array(names: Collection[str], key: str | None, scalars: Collection[str] = ()) -> str:
    """The array that `key` names, or else the only one. `scalars`, such as a sample rate, often
    lie beside the data and do not count."""
    candidates = [name for name in names if name not in scalars] or list(names)
    if key is None and len(candidates) == 1:
        return candidates[0]
    if key is not None and key in names:
        return key
    raise ValueError(f"it holds the arrays {listed(names) or '(none)'}. Name one, as FILE:NAME.")


def other_arrays(noun: str, names: Collection[str], chosen: str) -> dict[str, Any]:
    """Metadata that stands for the arrays that were not read."""
    return {f"{noun} {name}": None for name in names if name != chosen}


def read_npy(path: Path, options: Options) -> Recording:
    return Recording(np.lib.format.open_memmap(path, mode="r"), "array")


def write_npy(path: Path, values: Array, source: Recording, options: Options) -> set[str]:
    with path.open("wb") as file:

        def write(piece: bytes) -> None:
            file.write(piece)
            release(values)

        # Given a real file, NumPy reports a full disk only as a count of bytes.
        np.lib.format.write_array(SimpleNamespace(write=write), values)
    return set()


def read_npz(path: Path, options: Options) -> Recording:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        names = archive.files
        name = chosen_array(names, options.key)
        return Recording(archive[name], "array", metadata=other_arrays("array", names, name))


def write_npz(path: Path, values: Array, source: Recording, options: Options) -> set[str]:
    with path.open("wb") as file:
        np.savez(file, x=values)
    return set()
