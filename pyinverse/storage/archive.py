"""The container: a ZIP file of one JSON manifest and some NPY arrays."""

import json
import math
import os
import zipfile
from typing import Any

import numpy as np

from ..arrays import Array, as_array, to_host
from ..files import replacing
from ..operators import Operator
from .schema import Fields, build, describe

FORMAT_VERSION = 1
_MANIFEST = "pyinverse.json"


class FormatError(ValueError):
    """A file is not one of ours, is damaged, or comes from a newer version.

    Example:
        >>> np.save("array.npy", np.ones(3))
        >>> try:
        ...     pi.load("array.npy")
        ... except pi.FormatError as error:
        ...     print(error)
        array.npy is damaged, or is not a pyinverse file: ...
    """


def _described(obj: object) -> tuple[str, Fields]:
    """A file holds values, so an operator that is being learned is saved as it is now."""
    return describe(obj.detach() if isinstance(obj, Operator) else obj)


def _encoded(value: Any, arrays: list[Array]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, complex):
        value = np.array(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_encoded(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"dict": {key: _encoded(item, arrays) for key, item in value.items()}}
    if hasattr(value, "device"):
        arrays.append(to_host(as_array(value, "An array", allows_complex=True)))
        return {"array": len(arrays) - 1}
    kind, fields = _described(value)
    return {"kind": kind, "fields": {name: _encoded(item, arrays) for name, item in fields.items()}}


def save(obj: object, path: str | os.PathLike[str]) -> None:
    """Write an object to a file, which is replaced whole or not at all.

    Args:
        obj: An operator, covariance, prior, estimator, posterior, result or sampler state.
        path: Where to write it. The usual suffix is .pyinv.

    Raises:
        TypeError: If the object holds code, such as your own function or a PyLops operator.

    Example:
        >>> pi.save(pi.IsotropicCov(std=0.5), "noise.pyinv")
        >>> pi.load("noise.pyinv")
        IsotropicCov(std=0.5)
    """
    _described(obj)
    arrays: list[Array] = []
    manifest = {"version": FORMAT_VERSION, "object": _encoded(obj, arrays)}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, version=(2, 0), allow_pickle=False)


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive, self._unread = archive, size

    def member(self, name: str) -> zipfile.ZipInfo:
        """Members are stored as they are and read once, so a small file cannot ask for much
        memory."""
        info = self._archive.getinfo(name)
        self._unread -= info.file_size
        if info.compress_type != zipfile.ZIP_STORED or self._unread < 0:
            raise ValueError(f"{name} is compressed, or larger than the file")
        return info

    def array(self, number: int) -> Array:
        info = self.member(f"{number}.npy")
        with self._archive.open(info) as file:
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
            if (
                dtype.kind not in "biufc"
                or file.tell() + math.prod(shape) * dtype.itemsize != info.file_size
            ):
                raise ValueError(f"{info.filename} does not match its header")
        with self._archive.open(info) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    def decoded(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decoded(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return self.array(node["array"])
        if "float" in node:
            return float(node["float"])
        fields = {
            name: self.decoded(item)
            for name, item in node["dict" if "dict" in node else "fields"].items()
        }
        return fields if "dict" in node else build(node["kind"], fields)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code in the file is ever run.

    Args:
        path: The file.

    Returns:
        The object, with its arrays on the host.

    Raises:
        FormatError: If the file is damaged, or from a newer version.

    Example:
        >>> pi.save(pi.Convolution([1, 2], 3), "blur.pyinv")
        >>> pi.load("blur.pyinv").kernel
        array([1., 2.])
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                reader = _Reader(archive, os.fstat(file.fileno()).st_size)
                manifest = json.loads(archive.read(reader.member(_MANIFEST)))
                if manifest["version"] == FORMAT_VERSION:
                    return reader.decoded(manifest["object"])
                version = int(manifest["version"])
        except MemoryError:
            raise
        except Exception as error:  # Damage can surface anywhere, from the ZIP to a constructor.
            raise FormatError(f"{path} is damaged, or is not a pyinverse file: {error}") from error
    raise FormatError(
        f"{path} has format version {version}, and this pyinverse reads up to {FORMAT_VERSION}. "
        "Upgrade pyinverse."
    )
