"""The kernels that each back end provides.

Arrays are C-contiguous, all float32 or all float64, and outputs alias no input.
"""

from dataclasses import dataclass
from typing import Protocol, TypeAlias

from ..arrays import Array, RowFunction

BOUNDARIES = ("zero", "wrap", "reflect", "mirror", "nearest")
ZERO, WRAP, REFLECT, MIRROR, NEAREST = range(len(BOUNDARIES))

Extent: TypeAlias = tuple[int, int, int]


def source_index(position: int, length: int, boundary: int) -> int:
    """The sample that stands at `position` of a continued signal, or -1 where that is a zero."""
    if 0 <= position < length:
        return position
    if boundary == ZERO:
        return -1
    if boundary == NEAREST or length == 1:
        return 0 if position < 0 else length - 1
    if boundary == WRAP:
        return position % length
    if boundary == REFLECT:
        phase = position % (2 * length)
        return min(phase, 2 * length - 1 - phase)
    phase = position % (2 * length - 2)
    return min(phase, 2 * length - 2 - phase)


@dataclass(frozen=True)
class Correlation:
    """``out[i] = Σ_k taps[k] x[i + offset + k]`` on three axes, x continued by `boundary`."""

    in_shape: Extent
    out_shape: Extent
    taps_shape: Extent
    offset: Extent
    boundary: int
    used_taps: int  # Those that are not zero in every filter.


class Backend(Protocol):
    def correlator(self, problem: Correlation, taps: Array, method: str) -> RowFunction:
        """Plan `problem` for host taps of shape (filters, k0, k1, k2), in the data's type.

        `method` is "auto", "direct" or "fft".
        """
        ...
