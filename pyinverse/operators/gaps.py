"""Interpolation of the samples that a mask dropped."""

import numpy as np

from ..arrays import Array, Constant
from ..backends.deferred import seems_finite
from .base import Operator
from .convolution import Convolution
from .simple import Mask


class GapFiller(Operator):
    """From kept samples to the whole signal. A gap takes a weighted mean of the samples near it."""

    def __init__(self, mask: Mask) -> None:
        self._mask, self.in_shape, self.out_shape = mask, mask.out_shape, mask.in_shape
        ndim = len(self.out_shape)
        reach = np.minimum((256, 16, 6)[ndim - 1], np.array(self.out_shape) - 1)
        distance = sum(np.ix_(*(np.arange(-r, r + 1) ** 2.0 for r in reach)))
        self._near = Convolution((1 + distance) ** -(ndim / 2 + 1), self.out_shape, "same")
        self._weights = Constant(~mask.keep / (self._near(mask.keep) + 1e-9))

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        self._mask.adjoint_rows(x, out, None)
        out += self._weights.like(x) * self._near(out)
        return seems_finite(out)

    def about_level(self, y: Array) -> Array:
        """(rows, kept) samples on the whole grid, where wide gaps fade to each row's mean."""
        level = y.mean(axis=1, keepdims=True)
        return self(y - level) + level.reshape(-1, *[1] * len(self.out_shape))

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        spread = y + self._near.adjoint(self._weights.like(y) * y)
        return self._mask.forward_rows(spread, out, None)
