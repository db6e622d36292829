"""The structure of an operator: a blur, whose samples may then be scaled or dropped.

Each kind of operator has one rule here, which says what it makes of the blur that it follows. A
product applies its factors' rules in turn.
"""

from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from weakref import WeakKeyDictionary

import numpy as np

from ..arrays import Array, Shape
from .base import Operator, Product, Scaled
from .convolution import Convolution
from .simple import Diagonal, Identity, Mask


@dataclass(frozen=True, eq=False)
class Blur:
    """``Diagonal(gain) @ mask @ convolution``.

    The kernel holds the typical gain, so that the convolution alone is a fair approximation.
    """

    convolution: Convolution
    mask: Mask | None = None
    gain: Array | None = None  # Of each observed sample, unless all have the same.

    @property
    def grid(self) -> Shape:
        """The shape of an observation with nothing missing."""
        return self.convolution.out_shape

    @property
    def is_uniform(self) -> bool:
        """Whether it is the convolution alone."""
        return self.mask is None and self.gain is None

    @property
    def is_window(self) -> bool:
        """Whether no output sees an edge, so that stationary signals give stationary outputs."""
        return self.convolution.mode == "valid" or self.convolution.kernel.size == 1

    @property
    def coverage(self) -> float:
        """The mean squared gain over the grid, where a missing sample counts as zero."""
        seen = 1.0 if self.mask is None else float(self.mask.keep.mean())
        return seen if self.gain is None else seen * float(np.mean(self.gain**2))

    def has_gap_of(self, width: int) -> bool:
        """Whether a gap is at least this wide along every axis."""
        if self.mask is None:
            return False
        from scipy.ndimage import maximum_filter

        return not maximum_filter(self.mask.keep, width).all()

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


# Composing makes new kernels and masks, and several solvers ask for the same operator's.
_COMPOSED: WeakKeyDictionary[Operator, Blur | None] = WeakKeyDictionary()


def blur_of(A: Operator) -> Blur | None:
    """None if `A` has no such structure."""
    if isinstance(A, Convolution):
        return Blur(A)
    if A not in _COMPOSED:
        ndim = len(A.in_shape)
        if ndim > 3 or A.bank_shape or A.is_complex:
            return None
        _COMPOSED[A] = _after(A, Blur(Convolution(np.ones((1,) * ndim), A.in_shape)))
    return _COMPOSED[A]


@singledispatch
def _after(operator: Operator, blur: Blur) -> Blur | None:
    """The structure of ``operator @ blur``."""
    return None


@_after.register
def _product_after(operator: Product, blur: Blur) -> Blur | None:
    if operator.outer.in_shape != operator.inner.out_shape:
        return None
    inner = _after(operator.inner, blur)
    return None if inner is None else _after(operator.outer, inner)


@_after.register
def _multiple_after(operator: Scaled, blur: Blur) -> Blur | None:
    original = _after(operator.original, blur)
    return None if original is None else _scaled(original, operator.factor)


@_after.register
def _identity_after(operator: Identity, blur: Blur) -> Blur | None:
    return blur


@_after.register
def _mask_after(operator: Mask, blur: Blur) -> Blur | None:
    keep = operator.keep
    if blur.mask is not None:
        keep = blur.mask.keep.copy()
        keep[blur.mask.keep] = operator.keep
    masked = Blur(blur.convolution, Mask(keep))
    return masked if blur.gain is None else _with_gain(masked, blur.gain[operator.keep])


@_after.register
def _diagonal_after(operator: Diagonal, blur: Blur) -> Blur | None:
    return _with_gain(blur, operator.d if blur.gain is None else operator.d * blur.gain)


@_after.register
def _convolution_after(operator: Convolution, blur: Blur) -> Blur | None:
    if operator.kernel.size == 1:
        return _scaled(blur, operator.kernel.item())
    if not blur.is_uniform:
        return None
    if blur.convolution.kernel.size == 1:
        return _scaled(Blur(operator), blur.convolution.kernel.item())
    both = _composed(operator, blur.convolution)
    return None if both is None else Blur(both)


def _scaled(blur: Blur, factor: float) -> Blur | None:
    if factor == 1:
        return blur
    c = blur.convolution
    scaled = Convolution(
        factor * c.kernel, c.in_shape, c.mode, c.boundary, c.origin, method=c.method
    )
    return replace(blur, convolution=scaled) if factor else None


def _with_gain(blur: Blur, gain: Array) -> Blur | None:
    if (gain == gain.flat[0]).all():
        return _scaled(replace(blur, gain=None), float(gain.flat[0]))
    typical = float(np.median(abs(gain[gain != 0])))
    return _scaled(replace(blur, gain=gain / typical), typical)


def _composed(outer: Convolution, inner: Convolution) -> Convolution | None:
    """``outer @ inner``, where nothing that `outer` needs was cut off or made up at the edges."""
    if outer.mode != inner.mode:
        return None
    boundaries = {outer.boundary, inner.boundary}
    origin = tuple(np.add(outer.origin, inner.origin).tolist())
    is_one = {
        "valid": True,
        "full": boundaries == {"zero"},
        "same": boundaries == {"wrap"} or (boundaries == {"zero"} and not any(origin)),
    }[inner.mode]
    if not is_one:
        return None
    kernel = convolved(outer.kernel, inner.kernel)
    return Convolution(kernel, inner.in_shape, inner.mode, inner.boundary, origin)
