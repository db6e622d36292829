"""The transpose of a sliding sum whose signal continues past its ends.

What the sum read from a margin, its transpose must add back to the sample that stood there.
"""

import math
from typing import Any

import numpy as np

from ..arrays import Array, row_slices
from ..backends import source_index
from ..backends.contract import WRAP, ZERO
from ..backends.lone import LoneMap
from .window import SlidingSum


def _runs(places: range, length: int, boundary: int) -> list[tuple[slice, int, int]]:
    """Cuts a margin into (its slice, first source, direction), the direction being -1, 0 or 1."""
    sources = [source_index(place, length, boundary) for place in places]
    runs, start = [], 0
    while start < len(sources):
        end = start + 1
        direction = sources[end] - sources[start] if end < len(sources) else 1
        direction = direction if abs(direction) <= 1 else 1
        while end < len(sources) and sources[end] - sources[end - 1] == direction:
            end += 1
        runs.append((slice(start, end), sources[start], direction))
        start = end
    return runs


def _along(axis: int, part: slice) -> tuple[Any, ...]:
    return (slice(None),) * (axis + 1) + (part,)


class _Margin:
    """The places on one side of one axis."""

    def __init__(self, axis: int, places: range, length: int, boundary: int) -> None:
        self.axis, self.places = axis, places
        self._runs = _runs(places, length, boundary)

    def add_back(self, values: Array, signal: Array) -> None:
        for part, first, direction in self._runs:
            run = values[_along(self.axis, part)]
            if direction == 0:
                run = run.sum(axis=self.axis + 1, keepdims=True)
            count = run.shape[self.axis + 1]
            if direction < 0:
                run, first = np.flip(run, self.axis + 1), first - count + 1
            signal[_along(self.axis, slice(first, first + count))] += run


class TransposedSum:
    """The transpose of `forward`, as an `arrays.RowFunction`."""

    def __init__(self, forward: SlidingSum) -> None:
        shape, boundary = forward.in_shape, forward.boundary
        self._shape = shape
        self._spans = [
            range(min(0, offset), max(n, offset + m + taps - 1))
            for n, m, offset, taps in zip(
                shape, forward.out_shape, forward.offset, forward.taps.shape[1:], strict=True
            )
        ]
        circulant = boundary == WRAP and forward.out_shape == shape
        self._interior = forward.transposed((0,) * len(shape), shape, WRAP if circulant else ZERO)
        self._margins = [
            _Margin(axis, places, n, boundary)
            for axis, (n, span) in enumerate(zip(shape, self._spans, strict=True))
            for places in (range(span.start, 0), range(n, span.stop))
            if places and boundary != ZERO and not circulant
        ]
        # A margin's slab covers the interior on earlier axes, and corners too on later ones.
        self._slabs = []
        for margin in self._margins:
            box = [
                *map(range, shape[: margin.axis]),
                margin.places,
                *self._spans[margin.axis + 1 :],
            ]
            self._slabs.append(
                forward.transposed(tuple(span.start for span in box), tuple(map(len, box)))
            )

    def lone(self, like: Array) -> LoneMap | None:
        return None if self._margins else self._interior.lone(like)

    def __call__(self, y: Array, out: Array, members: Array | None) -> bool:
        finite = self._interior(y, out, members)
        if not finite or not self._margins:
            return finite
        try:
            with np.errstate(over="raise"):
                return all(
                    self._add_margin(margin, slab, y, out, members)
                    for margin, slab in zip(self._margins, self._slabs, strict=True)
                )
        except FloatingPointError:
            return False

    def _add_margin(
        self, margin: _Margin, slab: SlidingSum, y: Array, out: Array, members: Array | None
    ) -> bool:
        for part in row_slices(y, math.prod(slab.out_shape)):
            values = np.empty((len(y[part]), *slab.out_shape), y.dtype, like=y)
            if not slab(y[part], values, None if members is None else members[part]):
                return False
            for axis in range(margin.axis + 1, len(self._shape)):
                values = self._fold(values, axis)
            margin.add_back(values, out[part])
        return True

    def _fold(self, values: Array, axis: int) -> Array:
        before = -self._spans[axis].start
        interior = values[_along(axis, slice(before, before + self._shape[axis]))]
        for margin in self._margins:
            if margin.axis == axis:
                part = slice(before + margin.places.start, before + margin.places.stop)
                margin.add_back(values[_along(axis, part)], interior)
        return interior
