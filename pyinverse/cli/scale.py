"""Catches a kernel, noise level or bound in the wrong units, which gives a blank result."""

import numpy as np

from .. import files
from ..arrays import Array, Shape
from ..arrays.chunks import fill_in_blocks
from .kernels import peak_gain

_MOST_NOISE = 2  # Times the data's standard deviation, of which the noise is only a part.
_FLAT = 0.1  # The share of the input's variation below which a result counts as flat.
_LOUD_GAIN = 10
_SAMPLE_ELEMENTS = 1 << 22


def sampled(values: Array) -> Array:
    """A copy of evenly spaced places along the longest axis of a large array."""
    step = values.size // _SAMPLE_ELEMENTS
    if step < 2:
        return values
    spaced = values[(slice(None),) * int(np.argmax(values.shape)) + (slice(None, None, step),)]
    return fill_in_blocks(np.empty(spaced.shape, spaced.dtype), spaced)


def _spread(values: Array, axes: tuple[int, ...] | None = None) -> float:
    """The standard deviation along `axes`."""
    sample = np.ma.masked_invalid(sampled(values))
    variance = np.ma.filled(sample.var(axes, np.promote_types(sample.dtype, np.float64)), 0).real
    return float(np.sqrt(np.mean(variance)))


def require_plausible_noise(noise_std: float | None, data: files.Recording) -> None:
    """A level for a file of integers is easily given in counts."""
    if not noise_std or data.full_scale is None:
        return
    spread = _spread(data.values)
    if 0 < _MOST_NOISE * spread < noise_std:
        raise ValueError(
            f"--noise-std {noise_std:g} is far more than the input's own standard deviation, "
            f"{spread:.3g}, so the result would be flat. Full scale is 1, so for {noise_std:g} "
            f"counts pass {noise_std / data.full_scale:.3g}."
        )


def report_blank_result(
    x: Array, y: Array, taps: Array, axes: Shape, data: files.Recording
) -> None:
    """`y` is the part of the data that gave `x`, and `axes` are those of its signals."""
    spread = _spread(y, axes)
    share = _spread(x, axes) / spread if spread else 1
    gain = max(map(peak_gain, taps.reshape(-1, *taps.shape[-len(axes) :])))
    if share * gain < _FLAT:
        unit = ", in units where full scale is 1" if data.full_scale else ""
        files.notify(
            f"The result is almost flat: it explains at most {share * gain:.1%} of the input's "
            f"variation. Check the noise level, the bounds and the prior{unit}."
        )
    elif gain > _LOUD_GAIN and share < _FLAT and data.kind in ("audio", "picture"):
        files.notify(
            f"The kernel amplifies by up to {gain:.3g}, so the result has {share:.2g} of the "
            "input's strength. --normalize keeps the level."
        )
