"""Convolution in one to three dimensions."""

import math
import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Shape,
    ShapeLike,
    as_parameter,
    as_shape,
    require_choice,
    require_integer,
    row_slices,
)
from ..backends import BOUNDARIES
from ..backends.lone import LoneMap
from .base import Operator
from .learnable import ParametricOperator
from .margins import TransposedSum
from .tap_gradient import sources, tap_gradient
from .window import SlidingSum

MODES = ("full", "same", "valid")
METHODS = ("auto", "direct", "fft")

type OriginLike = str | int | Sequence[int]


def resolve_origin(origin: OriginLike, lengths: Shape) -> Shape:
    """The index of the tap at lag 0 on each axis."""
    if isinstance(origin, str):
        causal = require_choice(origin, "origin", ("center", "causal")) == "causal"
        return tuple(0 if causal else (length - 1) // 2 for length in lengths)
    given = tuple(origin) if np.iterable(origin) else (origin,) * len(lengths)
    indices = tuple(require_integer(index, "origin", minimum=0) for index in given)
    if len(indices) != len(lengths) or any(map(operator.ge, indices, lengths)):
        raise ValueError(f"origin {origin} is not the index of a tap in a kernel of {lengths}.")
    return indices


class SlidingOperator(Operator):
    """An operator that is one sliding sum."""

    _sum: SlidingSum

    @cached_property
    def _transposed(self) -> TransposedSum:
        return TransposedSum(self._sum)

    def _lone_forward(self, like: Array) -> LoneMap | None:
        is_plain = type(self).forward_rows is SlidingOperator.forward_rows and not self.bank_shape
        return self._sum.lone(like) if is_plain else None

    def _lone_adjoint(self, like: Array) -> LoneMap | None:
        is_plain = type(self).adjoint_rows is SlidingOperator.adjoint_rows and not self.bank_shape
        return self._transposed.lone(like) if is_plain else None

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return self._sum(x, out, members)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return self._transposed(y, out, members)


class Convolution(SlidingOperator, ParametricOperator):
    """Convolution of signals with a kernel, in one to three dimensions.

    Args:
        kernel: Its last ``len(shape)`` axes are taps. Any others make a bank of kernels, which
            broadcasts against the batch.
        shape: The shape of one signal: an int, or a tuple of up to three.
        mode: How much of the result is kept: "full", "same" or "valid", as in
            `scipy.signal.convolve`.
        boundary: How the signal continues past its ends: "zero", or `scipy.ndimage`'s "wrap",
            "reflect", "mirror" and "nearest".
        origin: The index of the tap at lag 0, "center" or "causal". It aligns mode "same".
        method: "direct" or "fft" overrules the cost model, which "auto" follows.

    Example:
        >>> pi.Convolution([1, 2, 1], 4, mode="same")([0, 1, 0, 0])
        array([1., 2., 1., 0.])
    """

    _parameter_names = ("kernel",)

    def __init__(
        self,
        kernel: ArrayLike,
        shape: ShapeLike,
        mode: str = "full",
        boundary: str = "zero",
        origin: OriginLike = "center",
        *,
        method: str = "auto",
    ) -> None:
        self.kernel = as_parameter(kernel, "kernel", allows_complex=True)
        self.is_complex = self.kernel.dtype.kind == "c"
        self.in_shape = as_shape(shape)
        self.mode = require_choice(mode, "mode", MODES)
        self.boundary = require_choice(boundary, "boundary", BOUNDARIES)
        self.method = require_choice(method, "method", METHODS)
        ndim = len(self.in_shape)
        if ndim > 3:
            raise ValueError(f"shape must have one to three axes, not {self.in_shape}.")
        if self.kernel.ndim < ndim:
            raise ValueError(
                f"kernel has shape {self.kernel.shape}, but needs an axis for each of "
                f"{self.in_shape}. Leave batch axes out of shape, or add axes of length 1."
            )
        self.bank_shape, lengths = self.kernel.shape[:-ndim], self.kernel.shape[-ndim:]
        self.origin = resolve_origin(origin, lengths)

        growth = {"full": 1, "same": 0, "valid": -1}[mode]
        axes = list(zip(self.in_shape, lengths, self.origin, strict=True))
        self.out_shape = tuple(n + growth * (taps - 1) for n, taps, _ in axes)
        if min(self.out_shape) < 1:
            raise ValueError(
                f"mode 'valid' needs a kernel no longer than the signal, but kernel is {lengths} "
                f"and shape is {self.in_shape}. Use mode 'same' or 'full'."
            )
        offset = tuple(
            {"full": 0, "same": at, "valid": taps - 1}[mode] - (taps - 1) for _, taps, at in axes
        )
        taps = self.kernel.reshape(-1, *lengths)[(slice(None), *[slice(None, None, -1)] * ndim)]
        self._sum = SlidingSum(
            taps, self.in_shape, self.out_shape, offset, BOUNDARIES.index(boundary), method
        )

    def _dense(self) -> Array:
        """Placed tap by tap, so that entries are exact where an FFT would round."""
        taps, (m, n) = self._sum.taps, self.shape
        spans = np.add(self.out_shape, taps.shape[1:]) - 1
        places = [
            sources(start, span, length, self._sum.boundary)
            for start, span, length in zip(self._sum.offset, spans, self.in_shape, strict=True)
        ]
        dense = np.zeros((math.prod(self.bank_shape), m, n), self.dtype)
        used = np.argwhere(taps.any(axis=0))
        outputs = np.indices(self.out_shape).reshape(-1, m)
        for part in row_slices(used, 4 * m * len(places)):
            own = used[part].T
            reads = zip(places, own, outputs, strict=True)
            grid = np.stack([place[tap[:, None] + output] for place, tap, output in reads])
            numbers, rows = np.nonzero((grid >= 0).all(axis=0))
            columns = np.ravel_multi_index(tuple(grid[:, numbers, rows]), self.in_shape)
            for matrix, kernel in zip(dense, taps, strict=True):
                np.add.at(matrix.reshape(-1), rows * n + columns, kernel[tuple(own)][numbers])
        return dense.reshape(*self.bank_shape, m, n)

    def _parameter_gradients(self, x: Any, y: Any) -> dict[str, Any]:
        lengths = self._sum.taps.shape[1:]
        of_taps = tap_gradient(x, y, self.bank_shape, lengths, self._sum.offset, self._sum.boundary)
        return {"kernel": of_taps.flip(tuple(range(-len(lengths), 0)))}
