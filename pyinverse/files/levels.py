"""What rounding to an integer format does to a result."""

import numpy as np

from ..arrays import Array
from .notices import notify
from .recording import Recording

_FEW_LEVELS = 32  # A result that spans fewer looks banded or sounds like noise.
_SHRINKAGE = (
    4  # An input that is itself coarse is no fault, unless the result is this much coarser.
)
# Ringing overshoots a picture's range here and there; more than this is a wrong scale.
_MOST_CLIPPED = 0.25


def loses_detail(values: Array, full_scale: int, source: Recording) -> bool:
    """Whether rounding would leave few levels, where the input had many."""
    span = float(np.ptp(values)) * full_scale
    if not 0 < span < _FEW_LEVELS:
        return False
    if source.full_scale is None:
        return True
    return _SHRINKAGE * span < float(np.ptp(source.values)) * source.full_scale


def _report_clipping(levels: Array, low: int, high: int, name: str, allowed: bool) -> None:
    below, above = levels[levels < low], levels[levels > high]
    share = (below.size + above.size) / levels.size
    if share > _MOST_CLIPPED and not allowed:
        raise ValueError(
            f"{share:.0%} of the result lies outside what {name} can hold. Check the kernel's "
            "scale, write a .npy file, or pass --clip."
        )
    if share:
        flux = abs(levels.sum()) or abs(levels).sum()
        added, removed = (low - below).sum() / flux, (above - high).sum() / flux
        notify(
            f"{100 * share:.3g}% of the samples were clipped to fit {name}. That adds "
            f"{100 * added:.3g}% to the total flux at the dark end, and removes "
            f"{100 * removed:.3g}% at the bright end. A .npy file keeps them."
        )


def as_pixels(
    values: Array, dtype: np.dtype[np.generic], source: Recording, name: str, clip: bool
) -> Array:
    """In an integer `dtype`, 1 becomes the largest integer."""
    if dtype.kind == "f":
        return values.astype(dtype)
    limits = np.iinfo(dtype.name)
    levels = np.round(values.astype(np.float64) * limits.max)
    _report_clipping(levels, limits.min, limits.max, name, clip)
    if loses_detail(values, limits.max, source):
        notify(
            f"The result runs from {values.min():.3g} to {values.max():.3g} of full scale, so "
            f"{name} is almost flat. A .npy file keeps the detail."
        )
    pixels: Array = np.clip(levels, limits.min, limits.max).astype(dtype)
    return pixels
