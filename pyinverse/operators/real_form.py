"""A complex operator as the real one that acts on real and imaginary parts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Array, to_device_of
from ..arrays.convert import complex_dtype
from ..backends.deferred import seems_finite
from .base import Operator, Product
from .convolution import Convolution
from .simple import Diagonal, Identity, Mask
from .structure import blur_of


class RealForm(Operator):
    """Its signals have one more axis in front, which holds the two parts."""

    def __init__(self, original: Operator) -> None:
        self.original = original
        self.in_shape = (2, *original.in_shape)
        self.out_shape = (2, *original.out_shape)
        self.bank_shape = original.bank_shape

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return _apply(self.original, x, out, members)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return _apply(self.original.H, y, out, members)


def _apply(A: Operator, x: Array, out: Array, members: Array | None) -> bool:
    if not A.is_complex:
        twice = None if members is None else np.repeat(members, 2)
        return A.forward_rows(x.reshape(-1, *A.in_shape), out.reshape(-1, *A.out_shape), twice)
    signals = np.empty((len(x), *A.in_shape), complex_dtype(x.dtype), like=x)
    signals.real[...] = x[:, 0]
    signals.imag[...] = x[:, 1]
    images = np.empty((len(x), *A.out_shape), signals.dtype, like=x)
    if not A.forward_rows(signals, images, members):
        return False
    out[:, 0] = images.real
    out[:, 1] = images.imag
    return seems_finite(out)


def convolution_behind(A: Operator) -> Convolution | None:
    """The one whose real form `A` is, if there is one."""
    if not isinstance(A, RealForm):
        return None
    blur = blur_of(A.original)
    return blur.convolution if blur is not None and blur.is_uniform else None


def convolution_within(A: Operator) -> Convolution | None:
    """The same, where `A` may then leave some samples out."""
    if isinstance(A, Product) and isinstance(A.outer, Mask):
        return convolution_behind(A.inner)
    return convolution_behind(A)


@dataclass(frozen=True)
class SampledComplexBlur:
    """The real form of a convolution, whose samples may then be scaled or dropped."""

    convolution: Convolution
    sampling: Operator

    @classmethod
    def of(cls, A: Operator) -> Self | None:
        if isinstance(A, Product) and isinstance(A.outer, Mask | Diagonal):
            inner = cls.of(A.inner)
            return inner and cls(inner.convolution, A.outer @ inner.sampling)
        blur = convolution_behind(A)
        return cls(blur, Identity(A.out_shape)) if blur else None

    @property
    def is_window(self) -> bool:
        return self.convolution.mode == "valid"

    @property
    def is_uniform(self) -> bool:
        return isinstance(self.sampling, Identity)

    @cached_property
    def weights(self) -> Array:
        """The squared gain of each of the convolution's samples. A dropped one has none."""
        return self.sampling.adjoint(self.sampling(np.ones(self.sampling.in_shape)))

    def precision_on_grid(self, precision: Array) -> Array:
        """Of the convolution's own samples. A dropped one has none."""
        S = self.sampling
        return S.adjoint(precision * S(np.ones_like(precision, shape=S.in_shape)))

    def on_grid(self, y: Array) -> Array:
        """The convolution's own samples. A dropped one is zero."""
        weights = to_device_of(self.weights + (self.weights == 0), y, y.dtype)
        return self.sampling.adjoint(y) / weights
