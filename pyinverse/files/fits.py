"""FITS files. Values are in the header's physical units, and rows stay in the file's order."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..arrays import Array
from ..extras import require_extra
from .containers import chosen_array, other_arrays
from .notices import notify
from .options import Options
from .recording import Recording
from .steps import Step

# These describe the input's stored numbers, and would be false of a result.
_STALE_KEYWORDS = ("BSCALE", "BZERO", "BLANK", "DATAMIN", "DATAMAX", "CHECKSUM", "DATASUM")
_HEADER = "FITS header"


@dataclass(frozen=True)
class _Extension:
    path: Path
    index: int


def _steps(header: Any, ndim: int) -> dict[int, Step]:
    """The pixel size, where the header states it plainly and with a unit."""
    steps = {}
    for axis in range(ndim):
        number = ndim - axis  # FITS counts from the fastest axis.
        size, unit = header.get(f"CDELT{number}"), header.get(f"CUNIT{number}")
        has_matrix = any(f"{matrix}{number}_{number}" in header for matrix in ("PC", "CD"))
        if size and unit and not has_matrix:
            steps[axis] = Step(abs(size), unit)
    return steps


def read_fits(path: Path, options: Options) -> Recording:
    with require_extra("astropy.io.fits", "files").open(path, memmap=False) as units:
        names = [unit.name.upper() for unit in units]
        # An extension with no name of its own goes by its number.
        names = [
            name if name and names.count(name) == 1 else str(i) for i, name in enumerate(names)
        ]
        filled = [name for name, unit in zip(names, units, strict=True) if unit.size]
        images = [name for name in filled if units[names.index(name)].is_image]
        key = options.key and options.key.upper()
        if key and key.isdecimal() and int(key) < len(names):
            key = names[int(key)]
        name = chosen_array(images, key)
        layout = _Extension(path, names.index(name))
        values = units[layout.index].data
        header = units[layout.index].header
    metadata = {_HEADER: header} | other_arrays("extension", filled, name)
    steps = _steps(header, values.ndim)
    if values.ndim == 1:
        return Recording(values, "array", layout, metadata, steps=steps)
    axes = "YX".rjust(values.ndim, "Q")
    return Recording(values, "picture", layout, metadata, axes, steps)


def write_fits(path: Path, values: Array, source: Recording, options: Options) -> set[str]:
    fits = require_extra("astropy.io.fits", "files")
    if not isinstance(source.layout, _Extension):
        fits.PrimaryHDU(values).writeto(path)
        return set()
    header = source.metadata[_HEADER].copy()
    for keyword in _STALE_KEYWORDS:
        header.remove(keyword, ignore_missing=True)
    header.add_history("Processed by pyinverse")
    if values.shape != source.values.shape and "CRPIX1" in header:
        notify(f"{path.name} has another size than the input, so its CRPIX values are off.")
    # Unscaled, the other extensions are copied as they are stored.
    with fits.open(source.layout.path, do_not_scale_image_data=True) as units:
        unit_type = fits.ImageHDU if source.layout.index else fits.PrimaryHDU
        units[source.layout.index] = unit_type(values, header)
        units.writeto(path, output_verify="fix+warn")
    return set(source.metadata)
