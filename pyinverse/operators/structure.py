"""Recognises the operators that are a blur, perhaps with samples missing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, Shape
from .base import Operator, Product
from .convolution import Convolution
from .simple import Identity, Mask


@dataclass(frozen=True)
class Blur:
    """``mask @ convolution``."""

    convolution: Convolution
    mask: Mask | None

    @property
    def grid(self) -> Shape:
        """The shape of an observation with nothing missing."""
        return self.convolution.out_shape

    @property
    def is_window(self) -> bool:
        """Whether no output sees an edge, so that stationary signals give stationary outputs."""
        return self.convolution.mode == "valid" or self.convolution.kernel.size == 1

    @cached_property
    def autocorrelation(self) -> Array:
        return convolved(self.convolution.kernel, np.flip(self.convolution.kernel))

    def resized(self, in_shape: Shape) -> Convolution:
        c = self.convolution
        return Convolution(c.kernel, in_shape, c.mode, c.boundary, c.origin)


def convolved(a: Array, b: Array) -> Array:
    """The full convolution of two host arrays."""
    small, large = sorted((a, b), key=np.size)
    return Convolution(small, large.shape)(large)


def blur_of(A: Operator) -> Blur | None:
    mask = None
    if isinstance(A, Mask):
        mask, A = A, Identity(A.in_shape)
    elif (
        isinstance(A, Product)
        and isinstance(A.outer, Mask)
        and A.outer.in_shape == A.inner.out_shape
    ):
        mask, A = A.outer, A.inner
    if isinstance(A, Identity) and len(A.in_shape) <= 3:
        A = Convolution(np.ones((1,) * len(A.in_shape)), A.in_shape)
    return Blur(A, mask) if isinstance(A, Convolution) else None
