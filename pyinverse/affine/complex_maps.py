"""A complex estimator as the real one of the parts that `to_parts` gives."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array, as_array, require_finite, split_batch
from ..arrays.kinds import is_distributed
from ..arrays.parts import PART_SCALE, to_parts
from ..linalg.moments import Moments
from ..operators import Operator
from ..operators.real_form import RealForm


def real_pairs(A: Operator, Y: Any, X: Any) -> tuple[Any, Any]:
    """As `A` takes them."""
    if not isinstance(A, RealForm) or X is None:
        return Y, X
    return _parts(Y, "Y", A.original.out_shape), _parts(X, "X", A.original.in_shape)


def _parts(value: Any, name: str, shape: tuple[int, ...]) -> Array:
    if not is_distributed(value):
        value = as_array(value, name, allows_complex=True)
        require_finite(value, name)
    split_batch(value, shape, name)
    return to_parts(value, len(shape))


def circular(moments: Moments, m: int) -> Moments:
    """Of the pairs, together with the same turned by a right angle about their mean. The best real
    map for these is a complex matrix. An observation's two parts have `m` samples in all."""
    places = np.arange(len(moments.mean))
    halves = [*np.split(places[:m], 2), *np.split(places[m:], 2)]
    swapped = np.concatenate([halves[k] for k in (1, 0, 3, 2)])
    signs = np.concatenate([np.full(len(half), (-1.0) ** k) for k, half in enumerate(halves)])
    turned = moments.scatter[np.ix_(swapped, swapped)] * np.outer(signs, signs)
    return replace(moments, scatter=(moments.scatter + turned) / 2)


def complex_matrix(W: Array) -> Array:
    n, m = np.array(W.shape) // 2
    return (W[:n, :m] + W[n:, m:] + 1j * (W[n:, :m] - W[:n, m:])) / 2


def complex_vector(b: Array) -> Array:
    real, imaginary = np.split(b, 2)
    return (real + 1j * imaginary) / PART_SCALE
