"""HDF5 files. As in NumPy's files, the signal axes are last."""

import io
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ..arrays import Array, require_memory
from ..extras import require_extra
from .containers import chosen_array, other_arrays
from .options import Options
from .recording import Recording

_ATTRIBUTES = "attributes"
# These point at other objects in the input, or describe its stored integers.
_UNPORTABLE = ("DIMENSION_LIST", "REFERENCE_LIST", "_FillValue", "missing_value")


@dataclass(frozen=True)
class _Dataset:
    name: str


def dataset_values(dataset: Any) -> Array:
    require_memory(dataset.nbytes / 8, f"Reading {dataset.name}", "Save it as a .npy file.")
    values: Array = dataset[()]
    return values


def _portable_attributes(node: Any) -> dict[str, Any]:
    h5py = require_extra("h5py", "files")
    return {
        name: node.attrs[name]
        for name in node.attrs
        if name not in _UNPORTABLE and not h5py.check_ref_dtype(node.attrs.get_id(name).dtype)
    }


def read_hdf5(path: Path, options: Options) -> Recording:
    h5py = require_extra("h5py", "files")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit_links(names.append)
        datasets = {name: file[name] for name in names if isinstance(file.get(name), h5py.Dataset)}
        numeric = [name for name, dataset in datasets.items() if dataset.dtype.kind in "biufc"]
        scalars = [name for name in numeric if (datasets[name].size or 0) <= 1]
        name = chosen_array(numeric, options.key and options.key.lstrip("/"), scalars)
        metadata = other_arrays("dataset", datasets, name)
        owners = [name, *map(str, PurePosixPath("/", name).parents)]
        attributes = {owner: _portable_attributes(file[owner]) for owner in owners}
        if any(attributes.values()):
            metadata[_ATTRIBUTES] = attributes
        for attribute in datasets[name].attrs.keys() - attributes[name].keys():
            metadata[f"attribute {attribute}"] = None
        values = dataset_values(datasets[name])
        home = Path(datasets[name].file.filename)  # A link may lead to another file.
    return Recording(values, "array", _Dataset(name), metadata, companions=[home])


def write_hdf5(path: Path, values: Array, source: Recording, options: Options) -> set[str]:
    name = source.layout.name if isinstance(source.layout, _Dataset) else "x"
    # The file is built in memory, since HDF5 cannot close a file cleanly on a full disk.
    buffer = io.BytesIO()
    with require_extra("h5py", "files").File(buffer, "w") as file:
        file.create_dataset(name, data=values)
        for owner, attributes in source.metadata.get(_ATTRIBUTES, {}).items():
            file[owner].attrs.update(attributes)
    path.write_bytes(buffer.getvalue())
    return {_ATTRIBUTES}
