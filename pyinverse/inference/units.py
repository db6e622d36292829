"""Refuses units in which a fit's powers would leave the range of float64."""

import numpy as np

from ..arrays import Array, Batch
from ..backends.lone import largest_magnitude
from ..operators import Convolution, Operator
from ..operators.real_form import convolution_within

_LARGEST = 1e100
_GLANCE = 1024  # Samples. Unless they are all tiny, the rest need not be read.


def require_safe_units(A: Operator, Y: Batch) -> None:
    convolution = A if isinstance(A, Convolution) else convolution_within(A)
    if convolution is not None:
        _require_within_range(float(abs(convolution.kernel).max()), "The kernel")
    if Y.dtype == np.float64:
        size = largest_magnitude(Y.head(1).reshape(-1)[:_GLANCE])
        _require_within_range(size if size > 1 / _LARGEST else max(Y.total(_peak)), "Y")


def _peak(y: Array, first: int) -> list[float]:
    return [largest_magnitude(y)]


def _require_within_range(size: float, name: str) -> None:
    if size and not 1 / _LARGEST <= size <= _LARGEST:
        raise ValueError(
            f"{name} has values of about {size:.0e}, but a fit needs them between "
            f"{1 / _LARGEST:.0e} and {_LARGEST:.0e}. Give it in other units."
        )
