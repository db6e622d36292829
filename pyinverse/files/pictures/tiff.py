"""TIFF files, plain or as ImageJ and OME write them."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array, require_memory
from ...extras import require_extra
from ..notices import notify
from ..options import Options
from ..recording import Recording
from ..steps import Step
from . import microscopy
from .pixels import (
    ORIENTATION_TAG,
    PROFILE,
    RESOLUTION,
    TRANSPARENCY,
    Storage,
    as_recording,
    as_stored,
    pixels_of,
    storage_of,
)

_PHOTOMETRICS = {"grey": "MINISBLACK", "inverted": "MINISWHITE", "RGB": "RGB", "CMYK": "SEPARATED"}
_LOSSLESS = ("LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "LZMA")
_PER_INCH = {"INCH": 1.0, "CENTIMETER": 2.54}
_IMAGEJ = "ImageJ description (axes and voxel size)"
_OME = "OME description (axes and voxel size)"
_NOTES = "tifffile metadata"
_DESCRIPTION = "description"
_TAGS = "TIFF tags"
_ASCII = 2
_XMP_TAG = 700
# The tags that tifffile writes from its arguments, or that describe only how bytes are stored.
_LAYOUT_TAGS = {
    *(254, 255, 256, 257, 258, 259, 262, 266, 270, 273, 274, 277, 278, 279, 280, 281, 282, 283),
    *(284, 296, 297, 305, 317, 320, 322, 323, 324, 325, 330, 338, 339, 340, 341, 347, 529, 530),
    *(531, 532, 32997, 32998, 34675, 50838, 50839),
}
# Position, colour space, inks and GeoTIFF. Other tags of numbers may be offsets into the input.
_PORTABLE_TAGS = {286, 287, 318, 319, 332, 334, 33550, 33922, 34264, 34735, 34736}


@dataclass(frozen=True)
class _Details:
    arguments: dict[str, Any]  # For tifffile.imwrite.
    tags: list[tuple[Any, ...]]
    kept: set[str]  # The metadata that these two hold.


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """tifffile only logs it when frames are missing, and returns the rest."""
    logger = logging.getLogger("tifffile")
    handler = BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    if handler.buffer:
        problem = handler.buffer[0].getMessage()
        notify(f"{path.name} is truncated or damaged, and may lack frames: {problem}")


def _opened(path: Path) -> Any:
    """Frames that tifffile wrote one call at a time are one stack, though it lists each apart."""
    tifffile = require_extra("tifffile", "files")
    with tifffile.TiffFile(path) as file:
        is_piecewise = file.is_shaped and len(file.series) == len(file.pages) > 1
    return tifffile.TiffFile(path, is_shaped=False) if is_piecewise else tifffile.TiffFile(path)


def _only_series(file: Any) -> Any:
    """Thumbnails aside."""
    stacks = [series for series in file.series if not series.keyframe.is_reduced] or file.series
    if len(stacks) > 1:
        raise ValueError(
            f"it holds {len(stacks)} pictures or stacks. Save the one to use by itself."
        )
    return stacks[0]


def _colour_of(page: Any, is_imagej: bool) -> str:
    photometric = page.photometric.name
    if photometric == "YCBCR" and page.compression.name == "JPEG":
        return "RGB"  # The decoder converts it.
    if photometric == "PALETTE" and is_imagej:
        return "grey"  # ImageJ's palette only colours intensities for display.
    for colour, name in _PHOTOMETRICS.items():
        if name == photometric and (colour != "inverted" or page.dtype.kind in "ub"):
            return colour
    raise ValueError(f"its colour model is {photometric}. Convert it to grey, RGB or CMYK.")


def _arguments(page: Any, colour: str) -> dict[str, Any]:
    arguments = {"photometric": _PHOTOMETRICS[colour], "extrasamples": page.extrasamples or None}
    if page.photometric.name == "PALETTE":
        arguments |= {"photometric": "PALETTE", "colormap": page.colormap}
    if page.samplesperpixel > 1:
        arguments["planarconfig"] = page.planarconfig
    if page.compression.name in _LOSSLESS:
        arguments["compression"] = page.compression
    if "XResolution" in page.tags and "YResolution" in page.tags:
        arguments["resolution"] = page.tags["XResolution"].value, page.tags["YResolution"].value
        arguments["resolutionunit"] = page.resolutionunit
    return arguments


def _portable_tags(page: Any) -> tuple[list[tuple[Any, ...]], list[str]]:
    """The tags that can be copied, and the names of those that cannot."""
    tags, lost = [], []
    for tag in page.tags.values():
        if tag.code in _LAYOUT_TAGS:
            continue
        if tag.dtype == _ASCII or tag.code == _XMP_TAG:
            tags.append(tag.astuple())
        elif tag.code in _PORTABLE_TAGS:  # By value, since the byte order may change.
            tags.append((tag.code, tag.dtype, tag.count, tag.value, True))
        else:
            lost.append(f"tag {tag.name}")
    return tags, lost


def _description(file: Any, series: Any) -> tuple[dict[str, Any], dict[str, Step]]:
    """The metadata that says what the axes are, and the voxel size."""
    page = series.keyframe
    if series.kind == "ome":
        return {_OME: file.ome_metadata}, microscopy.ome_steps(file.ome_metadata)
    if file.is_imagej:
        described = file.imagej_metadata
        return {_IMAGEJ: described}, microscopy.imagej_steps(described, page.resolution)
    metadata: dict[str, Any] = {}
    if series.kind == "shaped":
        notes = {key: value for key, value in file.shaped_metadata[0].items() if key != "shape"}
        metadata = {_NOTES: notes} if notes else {}
    if page.description and page.description != page.shaped_description:
        metadata[_DESCRIPTION] = page.description
    return metadata, {}


def read_tiff(path: Path, options: Options) -> Recording:
    with _reporting_damage(path), _opened(path) as file:
        series = _only_series(file)
        page = series.keyframe
        require_memory(series.size, f"Reading {path.name}", "Split the stack.")
        colour = _colour_of(page, file.is_imagej)
        metadata, steps = _description(file, series)
        if page.iccprofile:
            metadata[PROFILE] = page.iccprofile
        per_inch = _PER_INCH.get(getattr(page.resolutionunit, "name", ""))
        if per_inch and "XResolution" in page.tags:
            metadata[RESOLUTION] = tuple(per_inch * value for value in page.resolution)
        tags, lost = _portable_tags(page)
        if tags:
            metadata[_TAGS] = None
        details = _Details(_arguments(page, colour), tags, set(metadata))
        metadata |= dict.fromkeys(lost)
        if len(file.series) > 1 or len(series.levels) > 1:
            metadata["copies at lower resolution"] = None
        first_extra = page.samplesperpixel - len(page.extrasamples)
        alphas = [first_extra + i for i, kind in enumerate(page.extrasamples) if int(kind)]
        orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
        pixels = series.asarray()
        if pixels.dtype.kind in "iu" and page.bitspersample < 8 * pixels.itemsize:
            # As the format prescribes, the largest number that the bits can hold is full scale.
            gain = np.iinfo(pixels.dtype).max / (2**page.bitspersample - 1)
            pixels = np.round(pixels * gain).astype(pixels.dtype)
            metadata[f"depth of {page.bitspersample} bits"] = None
        frames = series if series.is_multifile else []
        members = {Path(frame.parent.filehandle.path) for frame in frames if frame is not None}
    storage = Storage(pixels.dtype, colour, alphas, orientation, details)
    recording = as_recording(pixels, series.axes, storage, metadata, steps)
    return replace(recording, companions=sorted(members))


def _description_arguments(metadata: dict[str, Any], pixels: Array, axes: str) -> dict[str, Any]:
    if _OME in metadata:
        description = microscopy.ome_description(metadata[_OME], pixels, axes)
        return {"description": description, "metadata": None, "ome": False}
    if _IMAGEJ in metadata:
        # Keys in lower case make up the description, and the others go to a binary tag.
        described = {
            key: microscopy.imagej_text(value) if key.islower() else value
            for key, value in metadata[_IMAGEJ].items()
        }
        # ImageJ takes pictures on an axis with no name as slices.
        named = axes.replace("I", "Z").replace("Q", "Z")
        return {"imagej": True, "metadata": described | {"axes": named}}
    text = metadata.get(_DESCRIPTION)
    names = {"axes": axes} if axes.strip("QIYXS") else {}
    return {"description": text and text.encode(), "metadata": names | metadata.get(_NOTES, {})}


def _converted(source: Recording, storage: Storage, axes: str) -> _Details:
    """For a picture that came from another format."""
    arguments = {
        "photometric": _PHOTOMETRICS[storage.colour],
        "extrasamples": ["unassalpha"] * len(storage.alpha_samples) or None,
        "planarconfig": "contig" if "S" in axes else None,
    }
    if RESOLUTION in source.metadata:
        arguments |= {"resolution": source.metadata[RESOLUTION], "resolutionunit": "INCH"}
    return _Details(arguments, [], {RESOLUTION})


def write_tiff(path: Path, values: Array, source: Recording, options: Options) -> set[str]:
    storage, axes = storage_of(source, values)
    dtype = np.dtype(np.float32) if storage.dtype.kind == "b" else storage.dtype
    if storage.colour == "inverted":
        values = 1 - values
    pixels = pixels_of(values, source, dtype, path.name, options.clip)
    details = storage.details or _converted(source, storage, axes)
    tags = details.tags
    if storage.details and storage.orientation != 1:
        pixels = as_stored(pixels, axes, storage)
        tags = [*tags, (ORIENTATION_TAG, "H", 1, storage.orientation, False)]
    arguments = details.arguments | _description_arguments(source.metadata, pixels, axes)
    require_extra("tifffile", "files").imwrite(
        path, pixels, iccprofile=source.metadata.get(PROFILE), extratags=tags, **arguments
    )
    return details.kept | {PROFILE, TRANSPARENCY}
