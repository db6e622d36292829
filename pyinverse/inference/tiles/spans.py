"""Overlapping pieces of one axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

# Tiles start at multiples of this many samples in 1-D, 2-D and 3-D. A denoiser's blocks then lie
# as they would in the whole record.
_ALIGNMENT = (64, 4, 4)


def within(values: Any, region: Sequence[slice]) -> Any:
    """The `region` of the last axes."""
    return values[(..., *region)]


def aligned(length: int, ndim: int) -> int:
    """Rounded up."""
    return length + -length % _ALIGNMENT[ndim - 1]


@dataclass(frozen=True)
class Span:
    """A tile gives the samples from `start` to `stop`, and reads those from `first` to `last`."""

    first: int
    start: int
    stop: int
    last: int
    is_final: bool  # Whether the record ends at `stop`.

    @classmethod
    def whole(cls, length: int) -> Self:
        return cls(0, 0, length, length, is_final=True)

    @property
    def read(self) -> slice:
        return slice(self.first, self.last)


def cut(length: int, side: int, margin: int) -> list[Span]:
    """What is left over joins the last tile, if it is shorter than half of one."""
    starts = list(range(0, max(1, length - side // 2 + 1), side))
    return [
        Span(max(0, start - margin), start, stop, min(length, stop + margin), stop == length)
        for start, stop in zip(starts, [*starts[1:], length], strict=True)
        if start < stop
    ]
