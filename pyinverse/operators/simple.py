"""Operators that need no kernel of their own."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Constant,
    ShapeLike,
    as_array,
    as_parameter,
    as_shape,
    on_host,
    row_slices,
    split_batch,
    split_masked,
    to_host,
)
from ..arrays.convert import masked_error
from ..backends.blas import share_rows
from ..backends.deferred import seems_finite
from .base import Operator
from .learnable import ParametricOperator

_LEAST_SHARED_PRODUCTS = 50_000_000  # Multiply-adds for each worker, which take a millisecond.


def multiply_rows(x: Array, matrix: Array, out: Array, offset: Array | None = None) -> bool:
    """``out = x @ matrix + offset`` on flattened rows; says whether all was finite."""
    x, out = x.reshape(len(x), len(matrix)), out.reshape(len(x), matrix.shape[1])
    if len(x) == 1 or not on_host(x):
        return _multiply_in_pieces(x, matrix, out, offset)

    def multiply(rows: slice) -> bool:
        return _multiply_in_pieces(x[rows], matrix, out[rows], offset)

    return all(share_rows(multiply, len(x), _LEAST_SHARED_PRODUCTS // matrix.size + len(matrix)))


def _multiply_in_pieces(x: Array, matrix: Array, out: Array, offset: Array | None) -> bool:
    """So that the later passes find the product in cache."""
    for part in row_slices(x, min(matrix.shape[1], 512)):
        with np.errstate(over="ignore", invalid="ignore"):
            product = np.matmul(x[part], matrix, out=out[part])
            if offset is not None:
                product += offset
        if not seems_finite(product):
            return False
    return True


class Matrix(ParametricOperator):
    """Multiplication by a dense matrix.

    Args:
        a: The (m, n) matrix. It takes signals of length n.

    Example:
        >>> pi.Matrix([[1, 1, 0], [0, 1, 1]])([1, 2, 3])
        array([3., 5.])
    """

    _parameter_names = ("a",)

    def __init__(self, a: ArrayLike) -> None:
        self._matrix = Constant(as_parameter(a, "a", ndim=2, allows_complex=True))
        self.is_complex = self.a.dtype.kind == "c"
        self.out_shape, self.in_shape = self.a.shape[:1], self.a.shape[1:]

    @property
    def a(self) -> Array:
        """The matrix, read-only."""
        return self._matrix.host

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return multiply_rows(x, self._matrix.like(x).T, out)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        if not self.is_complex:
            return multiply_rows(y, self._matrix.like(y), out)
        finite = multiply_rows(y.conj(), self._matrix.like(y), out)
        np.conjugate(out, out=out)
        return finite

    def _dense(self) -> Array:
        return self.a.copy()

    def _parameter_gradients(self, x: Any, y: Any) -> dict[str, Any]:
        m, n = self.shape
        return {"a": y.reshape(-1, m).T @ x.reshape(-1, n)}


def _multiply(x: Array, factors: Array, out: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        np.multiply(x, factors, out=out)
    return seems_finite(out)


class Diagonal(ParametricOperator):
    """Multiplication of each sample by its own factor.

    Args:
        d: The factors, with the shape of one signal.

    Example:
        >>> pi.Diagonal([1, 10])([2, 3])
        array([ 2., 30.])
    """

    _parameter_names = ("d",)

    def __init__(self, d: ArrayLike) -> None:
        self._weights = Constant(as_parameter(d, "d", allows_complex=True))
        self.is_complex = self.d.dtype.kind == "c"
        self.in_shape = self.out_shape = as_shape(self.d.shape, "d")

    @property
    def d(self) -> Array:
        """The factors, read-only."""
        return self._weights.host

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return _multiply(x, self._weights.like(x), out)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        factors = self._weights.like(y)
        return _multiply(y, factors.conj() if self.is_complex else factors, out)

    def _parameter_gradients(self, x: Any, y: Any) -> dict[str, Any]:
        return {"d": (x * y).sum_to_size(self.in_shape)}


class Identity(Operator):
    """A copy of each signal: the operator of plain denoising.

    Args:
        shape: The shape of one signal.

    Example:
        >>> pi.Identity(2)([3, 4])
        array([3., 4.])
    """

    def __init__(self, shape: ShapeLike) -> None:
        self.in_shape = self.out_shape = as_shape(shape)

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        out[...] = x
        return seems_finite(out)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return self.forward_rows(y, out, members)


class Mask(Operator):
    """``x[keep]``: the samples that were observed, as a flat vector.

    Args:
        keep: A boolean array with the shape of one signal. The samples that it drops may be NaN,
            or masked.

    Example:
        >>> pi.Mask([True, False, True])([1, np.nan, 3])
        array([1., 3.])
    """

    def __init__(self, keep: ArrayLike) -> None:
        flags = to_host(as_array(keep, "keep"))
        if not np.isin(flags, (0, 1)).all():
            raise ValueError("keep must be boolean, with the signal's shape; it is not indices.")
        if not flags.any():
            raise ValueError("keep must keep at least one sample.")
        self.keep = flags.astype(bool)
        self.keep.flags.writeable = False
        self._places = Constant(np.flatnonzero(flags))
        self.in_shape, self.out_shape = as_shape(flags.shape, "keep"), self._places.host.shape

    def __call__(self, x: ArrayLike, out: Array | None = None) -> Array:
        data, present = split_masked(x, "x")
        if present is not None:
            split_batch(present, self.in_shape, "x")
            usable = present | ~self.keep
            if not usable.all():
                raise masked_error("x", usable)
        return super().__call__(data, out)

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        x = x.reshape(len(x), self.keep.size)
        for part in row_slices(x, self.keep.size):
            out[part] = np.take(x[part], self._places.like(x), axis=1)
        return seems_finite(out)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        out[...] = 0
        out.reshape(len(y), self.keep.size)[:, self._places.like(y)] = y
        return seems_finite(y)
