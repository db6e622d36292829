"""The vector steps of conjugate gradients, in the form that is fastest for each size."""

import math

import numpy as np

from ..arrays import Array, on_host
from ..backends.config import chosen_backend
from ..backends.fusion import Formula, Total
from ..backends.lone import largest_magnitude

# From this length on, a formula repays the cost of calling it. The batch has no say, since a
# formula rounds its sums differently.
_FUSED_LENGTH = 1 << 14
# Shorter signals from this length on, in a batch of this size, leave only their sums to NumPy.
_THREADED_LENGTH = 128
_THREADED_SIZE = 1 << 16


def signal_dots(a: Array, b: Array, ndim: int) -> Array:
    """The inner product of each signal in `a` with its own in `b`, keeping the signal axes."""
    batch, size = a.shape[: a.ndim - ndim], math.prod(a.shape[a.ndim - ndim :])
    dots: Array = a.reshape(*batch, 1, size) @ b.reshape(*batch, size, 1)
    return dots.reshape(batch + (1,) * ndim)


@Formula
def _fused_dots(a: Array, b: Array) -> Total:
    return Total(a * b)


@Formula
def _fused_turn(direction: Array, step: Array, kept: Array) -> Array:
    return direction * kept + step


def _moved(
    x: Array, residual: Array, direction: Array, image: Array, length: Array
) -> tuple[Array, Array]:
    return x + length * direction, residual - length * image


_threaded_move = Formula(_moved)


@Formula
def _fused_move(*arguments: Array) -> tuple[Array, Array, Total]:
    x, left = _moved(*arguments)
    return x, left, Total(left * left)


class Vectors:
    """The vector steps, for contiguous arrays. Each signal's numbers broadcast against it."""

    def __init__(self, ndim: int) -> None:
        self._ndim = ndim

    def dots(self, a: Array, b: Array) -> Array:
        return signal_dots(a, b, self._ndim)

    def scales(self, b: Array) -> Array:
        """Each signal's largest magnitude, or one if it is zero."""
        axes = tuple(range(-self._ndim, 0))
        largest = np.maximum(b.max(axes, keepdims=True), -b.min(axes, keepdims=True))
        return largest + (largest == 0)

    def turn(self, direction: Array, step: Array, kept: Array) -> None:
        direction *= kept
        direction += step

    def move(
        self, x: Array, residual: Array, direction: Array, image: Array, length: Array
    ) -> Array:
        """Returns the squared size of the new residual."""
        x += length * direction
        residual -= length * image
        return self.dots(residual, residual)


class _LoneVector(Vectors):
    """Its numbers are Python's, whose arithmetic is far faster than an array's."""

    def dots(self, a: Array, b: Array) -> Array:
        return float(a.dot(b) if a.ndim == 1 else np.vdot(a, b))

    def scales(self, b: Array) -> Array:
        return largest_magnitude(b) or 1.0


class _ThreadedVectors(Vectors):
    """It rounds just as `Vectors` does."""

    def __init__(self, ndim: int, b: Array) -> None:
        super().__init__(ndim)
        self._rows = math.prod(b.shape[: b.ndim - ndim])
        self._shape = b.shape[: b.ndim - ndim] + (1,) * ndim

    def _as_rows(self, *arrays: Array) -> tuple[Array, ...]:
        return tuple(array.reshape(self._rows, -1) for array in arrays)

    def turn(self, direction: Array, step: Array, kept: Array) -> None:
        rows = self._as_rows(direction, step, kept)
        _fused_turn(*rows, out=rows[0])

    def move(
        self, x: Array, residual: Array, direction: Array, image: Array, length: Array
    ) -> Array:
        rows = self._as_rows(x, residual, direction, image, length)
        _threaded_move(*rows, out=rows[:2])
        return self.dots(residual, residual)


class _FusedVectors(_ThreadedVectors):
    """Each step is one threaded pass."""

    def dots(self, a: Array, b: Array) -> Array:
        return _fused_dots(*self._as_rows(a, b)).astype(a.dtype).reshape(self._shape)

    def move(
        self, x: Array, residual: Array, direction: Array, image: Array, length: Array
    ) -> Array:
        rows = self._as_rows(x, residual, direction, image, length)
        return _fused_move(*rows, out=rows[:2])[2].astype(x.dtype).reshape(self._shape)


def vectors_for(b: Array, ndim: int) -> Vectors:
    if not on_host(b):
        return Vectors(ndim)
    length = math.prod(b.shape[b.ndim - ndim :])
    if b.size and length >= _FUSED_LENGTH and chosen_backend()[0] == "native":
        return _FusedVectors(ndim, b)
    if b.size >= _THREADED_SIZE and length >= _THREADED_LENGTH and chosen_backend()[0] == "native":
        return _ThreadedVectors(ndim, b)
    return _LoneVector(ndim) if b.size == length else Vectors(ndim)
