"""Plain operations on (rows, ...) arrays, which NumPy would run on one thread.

They also stand in for large dot products. After one of those, BLAS's threads spin for a tenth of a
second, on the cores that the kernels need.
"""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import Array, new_array
from .fusion import Formula, Largest, Total

add = Formula(operator.add)
subtract = Formula(operator.sub)
multiply = Formula(operator.mul)
copy = Formula(lambda a: a)
absolute = Formula(abs)
clip = Formula(np.clip)
exponential = Formula(np.exp)

row_sums = Formula(Total)
row_dots = Formula(lambda a, b: Total(a * b))
squared_distances = Formula(lambda a, b, weights: Total(weights * (a - b) ** 2))

_extremes = Formula(lambda a: (Largest(-a), Largest(a)))
_squared_length = Formula(lambda real, imaginary: real**2 + imaginary**2)
_scaled_pair = Formula(lambda factor, real, imaginary: (factor * real, factor * imaginary))


def row_means(values: Array) -> Array:
    """In float64, to broadcast against the `values`."""
    means = row_sums(values) / math.prod(values.shape[1:])
    return means.reshape(-1, *[1] * (values.ndim - 1))


def row_extremes(values: Array) -> tuple[Array, Array]:
    """The least and the largest of each row's finite values, in float64."""
    negated, largest = _extremes(values)
    return -negated, largest


def dot(a: Array, b: Array) -> float:
    """Of all their elements."""
    return float(row_dots(a, b).sum())


def powers(spectra: Array) -> Array:
    """The squared magnitudes of complex numbers."""
    return _squared_length(spectra.real, spectra.imag)


def scaled(spectra: Array, factors: Array, dtype: DTypeLike) -> Array:
    """Complex `spectra` times real `factors`, at the precision of the real `dtype`."""
    product = new_array(spectra.shape, np.result_type(dtype, np.complex64), spectra)
    factors = factors if factors.shape == spectra.shape else np.broadcast_to(factors, spectra.shape)
    _scaled_pair(factors, spectra.real, spectra.imag, out=(product.real, product.imag))
    return product


def converted(values: Array, dtype: np.dtype[Any]) -> Array:
    """As ``astype(dtype, copy=False)``, between real types."""
    if values.dtype == dtype:
        return values
    return copy(values, out=new_array(values.shape, dtype, values))
