"""PNG and JPEG files, which hold one picture. They are written upright."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...extras import require_extra
from ..levels import as_pixels
from ..notices import notify
from ..options import Options
from ..recording import Recording
from .pixels import (
    ORIENTATION_TAG,
    PROFILE,
    RESOLUTION,
    TRANSPARENCY,
    Storage,
    as_recording,
    pixels_of,
    storage_of,
)

_EXIF = "EXIF data"
_XMP = "XMP data"
_COMMENT = "comment"
_TEXT = "text"
_COLOUR_SPACE = "gamma and chromaticities"
_PILLOW_NAMES = {PROFILE: "icc_profile", RESOLUTION: "dpi", _EXIF: "exif"}
_JPEG_NAMES = _PILLOW_NAMES | {_XMP: "xmp", _COMMENT: "comment"}
_PNG_HEAD_BYTES = 33  # The signature and the IHDR chunk.
_JPEG_QUALITY = 95


def _described(image: Any) -> tuple[dict[str, Any], int]:
    """An open image's metadata, and its orientation."""
    exif = image.getexif()
    orientation = exif.get(ORIENTATION_TAG, 1)
    if orientation != 1:
        # This also takes the orientation out of the EXIF and XMP data.
        image = require_extra("PIL.ImageOps", "files").exif_transpose(image)
        exif = image.getexif()
    metadata = {name: image.info[key] for name, key in _JPEG_NAMES.items() if image.info.get(key)}
    if not exif:
        metadata.pop(_EXIF, None)
    return metadata, orientation


def _colour_space_chunks(info: dict[str, Any]) -> dict[bytes, bytes]:
    """PNG stores these fractions as whole hundred-thousandths."""
    chunks = {b"sRGB": bytes([info["srgb"]])} if "srgb" in info else {}
    for chunk, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
        if key in info:
            chunks[chunk] = np.round(1e5 * np.atleast_1d(info[key])).astype(">u4").tobytes()
    return chunks


def _interleaved(dtype: np.dtype[Any], samples: int, orientation: int = 1) -> Storage:
    """Grey or RGB, perhaps followed by opacity."""
    alpha_samples = [samples - 1] if samples in (2, 4) else []
    return Storage(dtype, "RGB" if samples > 2 else "grey", alpha_samples, orientation)


def read_png(path: Path, options: Options) -> Recording:
    with require_extra("PIL.PngImagePlugin", "files").PngImageFile(path) as image:
        if image.n_frames > 1:
            raise ValueError(f"it has {image.n_frames} frames. Save them as a TIFF stack.")
        metadata, orientation = _described(image)
        text = {key: value for key, value in image.text.items() if not key.startswith("XML:")}
        own = {_TEXT: text, _COLOUR_SPACE: _colour_space_chunks(image.info)}
    metadata |= {name: value for name, value in own.items() if value}
    # Pillow would cut 16-bit colour to 8 bits.
    pixels = require_extra("imagecodecs", "files").png_decode(path.read_bytes())
    storage = _interleaved(pixels.dtype, pixels.shape[2] if pixels.ndim == 3 else 1, orientation)
    return as_recording(pixels, "YXS"[: pixels.ndim], storage, metadata)


def read_jpeg(path: Path, options: Options) -> Recording:
    with require_extra("PIL.Image", "files").open(path, formats=["JPEG"]) as image:
        pixels = np.asarray(image)
        metadata, orientation = _described(image)
        colour = "grey" if image.mode == "L" else image.mode
        if getattr(image, "n_frames", 1) > 1:
            metadata["further frames"] = None
        if "photoshop" in image.info:
            metadata["IPTC data"] = None
    storage = Storage(pixels.dtype, colour, orientation=orientation)
    return as_recording(pixels, "YXS"[: pixels.ndim], storage, metadata)


def _photo_storage(source: Recording, values: Array) -> tuple[Storage, str]:
    """In a plain array, a short last axis holds the colours."""
    storage, axes = storage_of(source, values)
    if source.kind == "picture" or values.ndim != 3 or values.shape[2] > 4:
        return storage, axes
    return _interleaved(storage.dtype, values.shape[2]), "YXS"


def _one_picture(pixels: Array, axes: str, storage: Storage, name: str) -> Array:
    """As height × width, with any colour samples last."""
    sizes = dict(zip(axes, pixels.shape, strict=True))
    samples = sizes.get("S", 1)
    colours = {"RGB": 3, "CMYK": 4}.get(storage.colour, 1)
    is_stack = pixels.size > sizes["Y"] * sizes["X"] * samples
    if is_stack or not colours <= samples <= colours + len(storage.alpha_samples):
        raise ValueError(
            f"{name} can hold one grey or colour picture, and the result has the shape "
            f"{pixels.shape}. Write a .tif file."
        )
    order = [axes.index(letter) for letter in "YXS" if letter in axes]
    shape = (sizes["Y"], sizes["X"], samples)[: 2 + (samples > 1)]
    return np.ascontiguousarray(np.moveaxis(pixels, order, range(len(order))).reshape(shape))


def _save_arguments(source: Recording, names: dict[str, str]) -> dict[str, Any]:
    return {key: source.metadata[name] for name, key in names.items() if name in source.metadata}


def _png_chunks(source: Recording) -> bytes:
    """The chunks of metadata, as Pillow writes them between a picture's head and its pixels."""
    info = require_extra("PIL.PngImagePlugin", "files").PngInfo()
    for key, text in source.metadata.get(_TEXT, {}).items():
        info.add_text(key, text)
    if _XMP in source.metadata:
        info.add_itxt("XML:com.adobe.xmp", source.metadata[_XMP])
    for chunk, content in source.metadata.get(_COLOUR_SPACE, {}).items():
        info.add(chunk, content)
    buffer = io.BytesIO()
    dot = require_extra("PIL.Image", "files").new("L", (1, 1))
    dot.save(buffer, "PNG", pnginfo=info, **_save_arguments(source, _PILLOW_NAMES))
    encoded = buffer.getvalue()
    return encoded[_PNG_HEAD_BYTES : encoded.rindex(b"IDAT") - 4]


def write_png(path: Path, values: Array, source: Recording, options: Options) -> set[str]:
    storage, axes = _photo_storage(source, values)
    if storage.colour == "CMYK":
        raise ValueError(f"{path.name} cannot hold CMYK. Write a .tif file.")
    dtype = storage.dtype if storage.dtype == np.uint8 else np.dtype(np.uint16)
    if dtype != storage.dtype and source.kind == "picture":
        notify(f"{path.name} has 16-bit integers, since PNG cannot hold {storage.dtype}.")
    pixels = pixels_of(values, source, dtype, path.name, options.clip)
    pixels = _one_picture(pixels, axes, storage, path.name)
    encoded = bytes(require_extra("imagecodecs", "files").png_encode(pixels))
    path.write_bytes(encoded[:_PNG_HEAD_BYTES] + _png_chunks(source) + encoded[_PNG_HEAD_BYTES:])
    return {*_PILLOW_NAMES, _XMP, _TEXT, _COLOUR_SPACE, TRANSPARENCY}


def write_jpeg(path: Path, values: Array, source: Recording, options: Options) -> set[str]:
    storage, axes = _photo_storage(source, values)
    if source.kind != "picture" and storage.alpha_samples:
        raise ValueError(f"{path.name} cannot hold transparency. Write a .png file.")
    pixels = as_pixels(values, np.dtype(np.uint8), source, path.name, options.clip)
    pixels = _one_picture(pixels, axes, storage, path.name)
    mode = storage.colour if pixels.ndim == 3 else "L"
    image = require_extra("PIL.Image", "files").frombytes(mode, pixels.shape[1::-1], pixels)
    settings = {"quality": _JPEG_QUALITY, "subsampling": "4:4:4"}
    # Given a real file, Pillow's encoder reports a full disk only by a number.
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", **settings, **_save_arguments(source, _JPEG_NAMES))
    path.write_bytes(buffer.getvalue())
    notify(f"{path.name} has 8 bits and lossy compression. A .png or .tif file keeps more detail.")
    return set(_JPEG_NAMES)
