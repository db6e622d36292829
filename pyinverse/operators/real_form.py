"""A complex operator as the real one that acts on real and imaginary parts."""

import numpy as np

from ..arrays import Array
from ..arrays.convert import complex_dtype
from ..backends.deferred import seems_finite
from .base import Operator, Product
from .convolution import Convolution
from .simple import Mask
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
