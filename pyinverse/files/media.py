"""Audio and images. Audio is scaled to ±1, and integer images to 0 to 1."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..extras import require_extra
from .recording import Options, Recording

_FLOAT_SUBTYPES = ("FLOAT", "DOUBLE")
# Ringing overshoots a picture's range here and there; more than this is a wrong scale.
_MOST_CLIPPED = 0.25


def read_audio(path: Path, options: Options) -> Recording:
    with require_extra("soundfile", "files").SoundFile(path) as file:
        return Recording(file.read(), "audio", {"rate": file.samplerate, "subtype": file.subtype})


def write_audio(path: Path, values: Array, source: Recording, options: Options) -> None:
    soundfile, container = require_extra("soundfile", "files"), path.suffix[1:].upper()
    if source.kind != "audio":
        raise ValueError(f"{path.name} needs a sample rate, which only an audio input gives.")
    subtype, peak = source.details["subtype"], float(abs(values).max())
    if not soundfile.check_format(container, subtype):
        subtype = "PCM_24"
        warnings.warn(
            f"{container} cannot hold {source.details['subtype']}, so {path.name} has 24 bits.",
            stacklevel=1,
        )
    if peak > 1 and subtype not in _FLOAT_SUBTYPES:
        if options.clip:
            values = _clipped(values, -1, 1, path)
        elif container == "WAV":
            subtype = "FLOAT"
            warnings.warn(
                f"The result peaks at {peak:.3g} of full scale, so {path.name} has 32-bit floats.",
                stacklevel=1,
            )
        else:
            raise ValueError(
                f"The result peaks at {peak:.3g} of full scale, which {container} would clip. "
                "Write a .wav file, or pass --clip."
            )
    soundfile.write(path, values, source.details["rate"], subtype, format=container)


def _clipped(values: Array, low: float, high: float, path: Path) -> Array:
    outside = np.mean((values < low) | (values > high))
    warnings.warn(
        f"{outside:.2%} of the samples were clipped to fit {path.name}. A .npy file keeps them.",
        stacklevel=1,
    )
    return np.clip(values, low, high)


def _image(pixels: Array, channel_axis: int | None, has_alpha: bool) -> Recording:
    details: dict[str, Any] = {"dtype": pixels.dtype, "channel_axis": channel_axis}
    if has_alpha and channel_axis is not None:  # Opacity is not blurred light; it passes through.
        pixels, details["alpha"] = np.split(pixels, [pixels.shape[channel_axis] - 1], channel_axis)
    scale = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    return Recording(pixels / scale, "image", details)


def read_png(path: Path, options: Options) -> Recording:
    """Not by Pillow, which cuts 16-bit colour to 8."""
    pixels = require_extra("imagecodecs", "files").png_decode(path.read_bytes())
    return _image(pixels, 2 if pixels.ndim == 3 else None, pixels.shape[2:] in ((2,), (4,)))


def read_tiff(path: Path, options: Options) -> Recording:
    with require_extra("tifffile", "files").TiffFile(path) as file:
        series, page = file.series[0], file.pages[0]
        if len(file.series) > 1 or page.photometric.name in ("PALETTE", "MINISWHITE"):
            raise ValueError("it must hold one grey or RGB image, or one stack of them.")
        channels = [series.axes.index(letter) for letter in "SC" if letter in series.axes]
        has_alpha = any(int(sample) for sample in page.extrasamples)
        return _image(series.asarray(), channels[0] if channels else None, has_alpha)


def write_image(path: Path, values: Array, source: Recording, options: Options) -> None:
    is_png, details = (
        path.suffix.lower() == ".png",
        source.details if source.kind == "image" else {},
    )
    dtype, axis = np.dtype(details.get("dtype", np.float32)), details.get("channel_axis")
    if is_png and dtype not in (np.uint8, np.uint16):
        dtype = np.dtype(np.uint16)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = np.round(values * limits.max)
        outside = np.mean((values < limits.min) | (values > limits.max))
        if outside > _MOST_CLIPPED and not options.clip:
            raise ValueError(
                f"{outside:.0%} of the result lies outside what {path.name} can hold. Check the "
                "kernel's scale, write a .npy file, or pass --clip."
            )
        values = _clipped(values, limits.min, limits.max, path) if outside else values
    pixels = values.astype(dtype if dtype.kind != "b" else np.float32)
    if "alpha" in details:
        if (
            pixels.size // pixels.shape[axis or 0] != details["alpha"].size
            or details["alpha"].dtype != dtype
        ):
            raise ValueError(
                "The input's transparency does not fit this output. Write a .npy file."
            )
        pixels = np.concatenate([pixels, details["alpha"]], axis)
    if not is_png:
        colour = axis == pixels.ndim - 1 and pixels.shape[-1] in (3, 4)
        extra = {"extrasamples": ["unassalpha"]} if "alpha" in details else {}
        require_extra("tifffile", "files").imwrite(
            path, pixels, photometric="rgb" if colour else "minisblack", **extra
        )
        return
    pixels = pixels if axis is None else np.moveaxis(pixels, axis, -1)
    if pixels.ndim != 2 and (pixels.ndim != 3 or pixels.shape[2] > 4):
        raise ValueError(f"A PNG file holds one image, not an array of shape {pixels.shape}.")
    path.write_bytes(require_extra("imagecodecs", "files").png_encode(np.ascontiguousarray(pixels)))
