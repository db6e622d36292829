"""Between stored pixels and the values that are deconvolved, for every picture format."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays import Array
from ..levels import as_pixels
from ..recording import Recording
from ..steps import Step

# Metadata that passes between picture formats.
PROFILE = "colour profile"
RESOLUTION = "resolution"  # In pixels an inch, along the upright picture's width and height.
TRANSPARENCY = "transparency"

ORIENTATION_TAG = 274
# For each orientation of EXIF and TIFF: whether to swap Y and X, and then which to reverse.
_TURNS = {
    1: (False, ""),
    2: (False, "X"),
    3: (False, "YX"),
    4: (False, "Y"),
    5: (True, ""),
    6: (True, "X"),
    7: (True, "YX"),
    8: (True, "Y"),
}


@dataclass(frozen=True)
class Storage:
    """How a file stores its pixels."""

    dtype: np.dtype[Any]
    colour: str = "grey"  # Or "RGB", "CMYK", or "inverted" for grey in which zero is white.
    alpha_samples: list[int] = field(default_factory=list)
    orientation: int = 1
    details: Any = None  # What only the same format can use.

    @property
    def is_sideways(self) -> bool:
        return _TURNS.get(self.orientation, _TURNS[1])[0]


def _turned(pixels: Array, axes: str, orientation: int, back: bool = False) -> Array:
    swap, letters = _TURNS.get(orientation, _TURNS[1])
    flips = tuple(map(axes.index, letters))
    if back:
        pixels = np.flip(pixels, flips)
    if swap:
        pixels = pixels.swapaxes(axes.index("Y"), axes.index("X"))
    return pixels if back else np.flip(pixels, flips)


def as_stored(pixels: Array, axes: str, storage: Storage) -> Array:
    """Upright pixels, turned as `storage` has them."""
    return _turned(pixels, axes, storage.orientation, back=True)


def as_recording(
    pixels: Array,
    axes: str,
    storage: Storage,
    metadata: dict[str, Any],
    steps: dict[str, Step] | None = None,
) -> Recording:
    """`metadata` and `steps` describe the pixels as they are stored."""
    metadata, steps = dict(metadata), steps or {}
    pixels = _turned(pixels, axes, storage.orientation)
    if storage.is_sideways:
        steps = {{"X": "Y", "Y": "X"}.get(letter, letter): step for letter, step in steps.items()}
        if RESOLUTION in metadata:
            metadata[RESOLUTION] = metadata[RESOLUTION][::-1]
    full_scale = int(np.iinfo(pixels.dtype).max) if pixels.dtype.kind in "iu" else None
    values = pixels / (full_scale or 1)
    if storage.alpha_samples:  # Opacity is not blurred light; it passes through.
        metadata[TRANSPARENCY] = np.take(values, storage.alpha_samples, axes.index("S"))
        values = np.delete(values, storage.alpha_samples, axes.index("S"))
    if storage.colour == "inverted":
        values = 1 - values
    by_axis = {axes.index(letter): step for letter, step in steps.items() if letter in axes}
    return Recording(values, "picture", storage, metadata, axes, by_axis, full_scale)


def storage_of(source: Recording, values: Array) -> tuple[Storage, str]:
    """The storage and axes of a picture made from `source`, which need not be one."""
    if isinstance(source.layout, Storage):
        return source.layout, source.axes
    if values.ndim < 2:
        raise ValueError("A picture needs two axes, and the result has one. Write a .npy file.")
    return Storage(np.dtype(np.float32)), "YX".rjust(values.ndim, "Q")


def pixels_of(
    values: Array, source: Recording, dtype: np.dtype[Any], name: str, clip: bool
) -> Array:
    """In `dtype`, with the source's transparency back in its place."""
    pixels = as_pixels(values, dtype, source, name, clip)
    if TRANSPARENCY not in source.metadata:
        return pixels
    if values.shape != source.values.shape:
        raise ValueError("The input's transparency does not fit this output. Write a .npy file.")
    alpha = source.metadata[TRANSPARENCY]
    if dtype.kind != "f":
        alpha = np.round(alpha * np.iinfo(dtype).max)
    places = [sample - count for count, sample in enumerate(source.layout.alpha_samples)]
    return np.insert(pixels, places, alpha.astype(dtype), source.axes.index("S"))
