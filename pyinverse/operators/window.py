"""The one sliding sum behind convolutions, Toeplitz products and their adjoints."""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Array, Cache, Constant, RowFunction, Shape, on_host
from ..backends import Correlation, backend_for
from ..backends.config import chosen_backend
from ..backends.contract import ZERO, Extent
from ..backends.lone import LoneMap
from .complex_sum import ComplexSum
from .simple import multiply_rows

_MANY_SIGNALS = 64
_LONGEST_LONE = 1 << 14  # Samples in and out. A longer sum hides the cost of the checks.
# Of a matrix whose product beats the kernels: for each row of a signal, and in all.
_ENTRIES_A_ROW = 1200
_MOST_ENTRIES = 10_000


def _on_three_axes(values: Sequence[int], fill: int) -> Extent:
    a, b, c = (fill,) * (3 - len(values)) + tuple(values)
    return a, b, c


class SlidingSum:
    """``out[i] = Σ_k taps[f, k] x[i + offset + k]`` as an `arrays.RowFunction`.

    It plans once for each back end and type.
    """

    def __init__(
        self,
        taps: Array,
        in_shape: Shape,
        out_shape: Shape,
        offset: Shape,
        boundary: int = ZERO,
        method: str = "auto",
    ) -> None:
        self.taps, self.offset = taps, offset
        self.in_shape, self.out_shape = in_shape, out_shape
        self.boundary, self.method = boundary, method
        self._plans = Cache()

    def __call__(self, x: Array, out: Array, members: Array | None) -> bool:
        if len(x) >= _MANY_SIGNALS and self._is_short(x):
            matrix = self._plans.get_or_make("matrix", self._matrix)
            return multiply_rows(x, matrix.like(x), out)
        return self._planned(x)(x, out, members)

    def _planned(self, x: Array) -> RowFunction:
        key = backend_for(x), x.dtype, None if on_host(x) else str(x.device)
        plan: RowFunction | None = self._plans.get(key)
        if plan is None:
            plan = self._plans[key] = self._plan(x)
        return plan

    def lone(self, like: Array) -> LoneMap | None:
        """For one signal, if the back end has such a shortcut."""
        is_plain = (
            like.ndim == len(self.in_shape) and len(self.taps) == 1 and self.taps.dtype.kind == "f"
        )
        is_small = math.prod(self.in_shape) + math.prod(self.out_shape) <= _LONGEST_LONE
        make = getattr(self._planned(like), "lone", None) if is_plain and is_small else None
        return make(self.in_shape, self.out_shape) if make else None

    def _is_short(self, x: Array) -> bool:
        """Whether starting each row of each signal would cost more than a matrix product."""
        is_host_line = len(self.in_shape) == 1 and on_host(x)
        if is_host_line and chosen_backend()[0] == "native":
            return False  # Its kernels give each short signal a lane.
        entries = math.prod(self.in_shape) * math.prod(self.out_shape)
        is_small = is_host_line or entries <= _ENTRIES_A_ROW * math.prod(self.in_shape[:-1])
        return (
            self.method == "auto" and len(self.taps) == 1 and is_small and entries <= _MOST_ENTRIES
        )

    def _matrix(self) -> Constant:
        n = math.prod(self.in_shape)
        exact = SlidingSum(
            self.taps, self.in_shape, self.out_shape, self.offset, self.boundary, "direct"
        )
        images = np.empty((n, *self.out_shape), self.taps.dtype)
        exact(np.eye(n, dtype=images.dtype).reshape(n, *self.in_shape), images, None)
        return Constant(images.reshape(n, -1))

    def transposed(self, first: Shape, lengths: Shape, boundary: int = ZERO) -> "SlidingSum":
        """The adjoint of the sum over the continued signal, at `lengths` places from `first`."""
        flipped = np.flip(self.taps, tuple(range(1, self.taps.ndim))).conj()
        offset = tuple(
            start - shift - taps + 1
            for start, shift, taps in zip(first, self.offset, self.taps.shape[1:], strict=True)
        )
        return SlidingSum(flipped, self.out_shape, lengths, offset, boundary, self.method)

    def _with_taps(self, taps: Array) -> "SlidingSum":
        return SlidingSum(
            taps, self.in_shape, self.out_shape, self.offset, self.boundary, self.method
        )

    def _plan(self, x: Array) -> RowFunction:
        if self.taps.dtype.kind == "c":
            return ComplexSum(self.taps, self._with_taps)
        taps, offset = self.taps, list(self.offset)
        if self.boundary == ZERO:  # Taps that only ever meet zeros are dropped.
            for axis, (n, m) in enumerate(zip(self.in_shape, self.out_shape, strict=True)):
                first = max(0, 1 - m - offset[axis])
                taps = taps[(slice(None),) * (axis + 1) + (slice(first, n - offset[axis]),)]
                offset[axis] += first
        problem = Correlation(
            _on_three_axes(self.in_shape, 1),
            _on_three_axes(self.out_shape, 1),
            _on_three_axes(taps.shape[1:], 1),
            _on_three_axes(offset, 0),
            self.boundary,
            int(np.count_nonzero(taps.any(axis=0))),
        )
        with np.errstate(over="ignore"):
            taps = taps.astype(x.dtype, order="C").reshape(-1, *problem.taps_shape)
        return backend_for(x).correlator(problem, taps, self.method)
