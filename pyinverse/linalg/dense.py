"""Cholesky factors of dense matrices: our kernels for many small ones, LAPACK for large ones."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Shape,
    all_finite,
    as_array,
    new_array,
    on_host,
    returned_like,
    row_chunks,
    row_slices,
    scipy_for,
    to_device_of,
    to_host,
    working_dtype,
)
from ..arrays.convert import is_contiguous
from ..backends import backend_for
from ..backends.contract import (
    FACTORED,
    NOT_DEFINITE,
    NOT_SYMMETRIC,
    asymmetry_limit,
    group_size,
    pivot_floor,
)
from ..backends.lone import largest_magnitude, lone_kernels
from .factor import Factor, require_factored

_SMALL_ORDER = 128
_SMALL_ORDER_ON_DEVICE = 120  # One such triangle fits the shared memory of every card.
_STRIP = 64


class Cholesky(Factor):
    """The Cholesky factors of a batch of dense matrices, as `cholesky` returns them.

    Attributes:
        batch_shape: The shape of the batch of matrices.
        n: The order of each matrix.

    Example:
        >>> pi.linalg.cholesky([[4, 2], [2, 2]]).L
        array([[2., 0.],
               [1., 1.]])
    """

    @property
    def L(self) -> Array:
        """The lower-triangular factors, as (..., n, n)."""
        lower = self._lower().reshape(*self.batch_shape, self.n, self.n)
        return returned_like(lower, self._kind)

    def _lower(self) -> Array:
        return np.tril(self._data)

    def _log_diagonal(self) -> Array:
        return np.log(np.diagonal(self._data, axis1=1, axis2=2))

    def _solve_rows(self, b: Array, out: Array, members: Array | None) -> bool:
        solve = scipy_for(b, "linalg").solve_triangular
        chosen = np.zeros(len(b), int) if members is None else to_host(members)
        order = np.argsort(chosen, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(chosen[order])) + 1):
            upper = self._data[chosen[rows[0]]].T
            for part in row_slices(b[: len(rows)], self.n):
                index = part if members is None else to_device_of(rows[part], b)
                half = solve(upper, b[index].T, trans="T", check_finite=False)
                out[index] = solve(upper, half, overwrite_b=True, check_finite=False).T
        return all_finite(out)


class _InterleavedCholesky(Cholesky):
    def _solve_alone(self, b: ArrayLike) -> Array | None:
        return lone_kernels().cholesky_solve(self._data, b)

    def _entries(self, places: Array) -> Array:
        chosen = self._data[:, to_device_of(places, self._data)]
        return chosen.transpose(0, 2, 1).reshape(-1, len(places))[: math.prod(self.batch_shape)]

    def _lower(self) -> Array:
        rows, columns = np.indices((self.n, self.n)).reshape(2, -1)
        places = rows * (rows + 1) // 2 + np.minimum(columns, rows)
        lower = self._entries(places)
        lower[:, :: self.n + 1] = 1 / lower[:, :: self.n + 1]
        return np.tril(lower.reshape(-1, self.n, self.n))

    def _log_diagonal(self) -> Array:
        return -np.log(self._entries(np.cumsum(np.arange(1, self.n + 1)) - 1))

    def _solve_rows(self, b: Array, out: Array, members: Array | None) -> bool:
        return backend_for(b).cholesky_solve(self._data, b, out, members)


def as_square(value: Any, name: str) -> tuple[Array, Shape, int]:
    """The array, its batch shape, and the order of its matrices."""
    array = as_array(value, name)
    if array.ndim < 2 or array.shape[-1] != array.shape[-2] or not array.shape[-1]:
        raise ValueError(f"{name} must have shape (..., n, n) with n ≥ 1, not {array.shape}.")
    return array, array.shape[:-2], array.shape[-1]


def cholesky(a: ArrayLike) -> Cholesky:
    """Factor symmetric positive definite matrices.

    Args:
        a: The matrices, of shape (..., n, n), with both triangles filled.

    Returns:
        The factors, which have `solve`, `logdet` and `L`.

    Raises:
        LinAlgError: Naming the first matrix that is not symmetric or not definite.

    Example:
        >>> pi.linalg.cholesky([[4, 2], [2, 2]]).solve([8, 6])
        array([1., 2.])
    """
    if (factor := lone_kernels().cholesky(a)) is not None:
        return _InterleavedCholesky(factor, (), len(cast(Array, a)), a)
    matrices, batch, n = as_square(a, "a")
    count, dtype = math.prod(batch), working_dtype(matrices)
    status = new_array((count,), np.int8, matrices)
    largest = _SMALL_ORDER if on_host(matrices) else _SMALL_ORDER_ON_DEVICE
    small = n <= (largest if count >= 4 else 3 * _SMALL_ORDER // 4)
    factor = (_factor_small if small else _factor_large)(matrices, status, dtype)
    require_factored(status, matrices, "a", batch)
    return (_InterleavedCholesky if small else Cholesky)(factor, batch, n, a)


def _factor_small(matrices: Array, status: Array, dtype: np.dtype[Any]) -> Array:
    n, size = matrices.shape[-1], group_size(dtype)
    factor = new_array((-(-len(status) // size), n * (n + 1) // 2, size), dtype, matrices)
    if is_contiguous(matrices, dtype):
        backend_for(matrices).cholesky(matrices.reshape(len(status), n, n), factor, status)
        return factor
    done, spare = 0, None
    for (chunk,) in row_chunks(matrices.shape[:-2], matrices, dtype=dtype):
        # Kernels fill whole groups, so what is left over joins the next chunk.
        chunk = chunk if spare is None else np.concatenate([spare, chunk])
        usable = len(chunk) if done + len(chunk) == len(status) else len(chunk) // size * size
        groups = factor[done // size : -(-(done + usable) // size)]
        backend_for(chunk).cholesky(chunk[:usable], groups, status[done : done + usable])
        done, spare = done + usable, chunk[usable:] if usable < len(chunk) else None
    return factor


def _factor_large(matrices: Array, status: Array, dtype: np.dtype[Any]) -> Array:
    n = matrices.shape[-1]
    factors = matrices.astype(dtype, order="C").reshape(-1, n, n)
    for index, matrix in enumerate(factors):
        floors = pivot_floor(matrix, n) * abs(np.diagonal(matrix))
        symmetric = _are_symmetric(matrix, asymmetry_limit(matrix))
        definite = _factor_in_place(matrix) and (np.diagonal(matrix) > np.sqrt(floors)).all()
        # With no branch on them, a device runs ahead.
        status[index] = np.where(
            symmetric, np.where(definite, FACTORED, NOT_DEFINITE), NOT_SYMMETRIC
        )
    return factors


def _factor_in_place(matrix: Array) -> bool:
    if not on_host(matrix):
        matrix[...] = np.linalg.cholesky(matrix)  # A failure leaves NaNs on the diagonal.
        return True
    potrf = scipy_for(matrix, "linalg").get_lapack_funcs("potrf", (matrix,))
    return bool(potrf(matrix.T, lower=False, clean=False, overwrite_a=True)[1] == 0)


def is_symmetric(matrices: Array, tolerance: float) -> bool:
    """Whether mirrored entries agree to `tolerance` of the largest, in each finite matrix."""
    n = matrices.shape[-1]
    if on_host(matrices) and n <= _STRIP and matrices.size == n * n:
        # Equal bytes, or one pair of mirrored entries, settle most small cases at once.
        matrix = matrices.reshape(n, n)
        if matrix.tobytes() == matrix.T.tobytes():
            return math.isfinite(largest_magnitude(matrix))
        if abs(matrix.item(0, -1) - matrix.item(-1, 0)) > tolerance * largest_magnitude(matrix):
            return False
    return bool(_are_symmetric(matrices, tolerance).all())


def _are_symmetric(matrices: Array, tolerance: float) -> Array:
    n, axes = matrices.shape[-1], (-2, -1)
    gap = np.zeros(matrices.shape[:-2], matrices.dtype, like=matrices)
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, n, _STRIP):  # Strips keep the transposed reads in cache.
            strip, rest = slice(start, start + _STRIP), slice(0, start + _STRIP)
            difference = matrices[..., rest, strip] - matrices[..., strip, rest].swapaxes(-1, -2)
            gap = np.maximum(gap, np.abs(difference, out=difference).max(axis=axes))
    scale = abs(np.diagonal(matrices, axis1=-2, axis2=-1)).max(axis=-1)
    # The largest entry of a definite matrix is on its diagonal, which spares the host a pass.
    if not (on_host(matrices) and (gap <= tolerance * scale).all()):
        scale = abs(matrices).max(axis=axes)
    return (gap <= tolerance * scale) & np.isfinite(gap)
