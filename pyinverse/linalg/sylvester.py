"""Sylvester and Lyapunov equations."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Shape,
    as_array,
    contiguous,
    on_host,
    require_finite,
    require_same_device,
    returned_like,
    row_chunks,
    to_device_of,
    to_host,
    working_dtype,
)
from ..backends import backend_for
from ..backends.lone import lone_kernels
from .dense import as_square, is_symmetric
from .errors import LinAlgError, member_name
from .schur import SchurForm, solve_by_schur

_EPSILON = {np.dtype(kind): float(np.finfo(kind).eps) for kind in (np.float32, np.float64)}
_JACOBI_ORDER = 32
_LONE_JACOBI_ORDER = 6  # For too few matrices to fill the lanes.


def solve_sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Array:
    """Solve ``a X + X b = q``, for batches that broadcast against each other.

    Args:
        a: The left coefficients, of shape (..., m, m).
        b: The right coefficients, of shape (..., n, n).
        q: The right-hand sides, of shape (..., m, n).

    Returns:
        X, of shape (..., m, n).

    Raises:
        LinAlgError: Naming the first equation that is singular to working precision.

    Example:
        >>> pi.linalg.solve_sylvester([[1]], np.diag([1, 2]), [[2, 6]])
        array([[1., 2.]])
    """
    given = {"a": as_square(a, "a")[0], "b": as_square(b, "b")[0], "q": as_array(q, "q")}
    return returned_like(_solve(given["a"], given["b"], given), q)


def solve_lyapunov(b: ArrayLike, q: ArrayLike) -> Array:
    """Solve ``b X + X bᵀ = q``, for batches that broadcast against each other.

    Args:
        b: The coefficients, of shape (..., n, n).
        q: The right-hand sides, of shape (..., n, n).

    Returns:
        X, of shape (..., n, n).

    Raises:
        LinAlgError: Naming the first equation that is singular to working precision.

    Example:
        >>> pi.linalg.solve_lyapunov(np.diag([1, 2]), [[2, 3], [3, 8]])
        array([[1., 1.],
               [1., 2.]])
    """
    given = {"b": as_square(b, "b")[0], "q": as_array(q, "q")}
    return returned_like(_solve(given["b"], None, given), q)


class _Coefficient:
    """One side's matrices. A matrix that the whole batch shares is decomposed once."""

    def __init__(self, shared: bool) -> None:
        self._shared = shared
        self._kept: dict[str, Any] = {}
        self.chunk: Array

    def _once(self, key: str, make: Any) -> Any:
        if not self._shared or key not in self._kept:
            self._kept[key] = make(self.chunk[:1] if self._shared else self.chunk)
        return self._kept[key]

    def symmetric(self) -> bool:
        return bool(self._once("symmetric", _is_symmetric))

    def eigenpairs(self) -> tuple[Array, Array]:
        values, vectors = self._once("eigh", _eigh)
        if len(values) < len(self.chunk):
            values = np.broadcast_to(values, self.chunk.shape[:2])
        return contiguous(values), vectors

    def schur_forms(self) -> list[SchurForm]:
        forms: list[SchurForm] = self._once("schur", _schur_forms)
        return forms * len(self.chunk) if self._shared else forms


def _is_symmetric(matrices: Array) -> bool:
    return is_symmetric(matrices, 4 * _EPSILON[matrices.dtype])


def _schur_forms(matrices: Array) -> list[SchurForm]:
    host = to_host(matrices)
    return [SchurForm.of(host[number]) for number in range(len(host))]  # Iterating is slow.


def _eigh(matrices: Array) -> tuple[Array, Array]:
    """Eigenvalues, and eigenvectors as rows."""
    if matrices.shape[1] > (_JACOBI_ORDER if len(matrices) >= 4 else _LONE_JACOBI_ORDER):
        values, columns = np.linalg.eigh(matrices)
        return values, columns.swapaxes(1, 2)
    values, vectors = np.empty_like(matrices[:, 0]), np.empty_like(matrices)
    backend_for(matrices).eigh(matrices, values, vectors)
    return values, vectors


def _batch_of(given: dict[str, Array], shape: Shape) -> Shape:
    require_same_device(**given)
    if given["q"].shape[-2:] != shape:
        raise ValueError(
            f"q must have shape (..., {shape[0]}, {shape[1]}), not {given['q'].shape}."
        )
    is_batch = False
    kernels = lone_kernels()
    for name, array in given.items():
        largest = kernels.largest_magnitude(array)
        if largest is None or not math.isfinite(largest):
            require_finite(array, name)
        is_batch |= array.ndim > 2
    if not is_batch:
        return ()
    batches = {name: array.shape[:-2] for name, array in given.items()}
    try:
        return np.broadcast_shapes(*batches.values())
    except ValueError:
        raise ValueError(f"The batch axes do not broadcast: {batches}.") from None


def _chunks(batch: Shape, matrices: list[Array], dtype: np.dtype[Any]) -> Iterable[Sequence[Array]]:
    if not batch:
        return [[contiguous(x, dtype)[None] for x in matrices]]
    return row_chunks(
        batch, *(np.broadcast_to(x, batch + x.shape[-2:]) for x in matrices), dtype=dtype
    )


def _solve(a: Array, b: Array | None, given: dict[str, Array]) -> Array:
    """Without `b`, the right coefficient is aᵀ."""
    sides = [a] if b is None else [a, b]
    shape = a.shape[-1], sides[-1].shape[-1]
    batch, dtype = _batch_of(given, shape), working_dtype(*given.values())
    coefficients = [_Coefficient(math.prod(side.shape[:-2]) == 1) for side in sides]
    result, done = np.empty((math.prod(batch), *shape), dtype, like=a), 0
    least_separation = min(max(shape), 8) * _EPSILON[dtype]
    for *chunks, q in _chunks(batch, [*sides, given["q"]], dtype):
        for coefficient, chunk in zip(coefficients, chunks, strict=True):
            coefficient.chunk = chunk
        symmetric = all(map(_Coefficient.symmetric, coefficients))
        with np.errstate(all="ignore"):
            solve = _solve_symmetric if symmetric else _solve_general
            singular = solve(coefficients, q, result[done : done + len(q)], least_separation)
        if singular is not None:
            culprit = member_name("The equation", done + singular, batch)
            raise LinAlgError(
                f"{culprit} is singular to {dtype} precision: an eigenvalue of one coefficient "
                "nearly cancels one of the other. Shift a coefficient by a multiple of I."
            )
        done += len(q)
    return result.reshape(batch + shape)


def _solve_symmetric(
    coefficients: list[_Coefficient], q: Array, out: Array, least_separation: float
) -> int | None:
    """Returns the first equation whose reciprocal condition number is too small, if any."""
    pairs = [coefficient.eigenpairs() for coefficient in coefficients]
    (left, u), (right, v) = pairs[0], pairs[-1]
    rotated, smallest = u @ q @ v.swapaxes(1, 2), np.empty(len(q), q.dtype, like=q)
    backend_for(q).divide_by_sums(rotated, left, right, smallest)
    scale = abs(np.concatenate([left, right], axis=1)).max(axis=1)
    np.matmul(u.swapaxes(1, 2) @ rotated, v, out=out)
    regular = smallest / scale > least_separation
    return None if regular.all() else int(np.argmin(regular))


def _solve_general(
    coefficients: list[_Coefficient], q: Array, out: Array, least_separation: float
) -> int | None:
    left = coefficients[0].schur_forms()
    lyapunov = len(coefficients) == 1
    right = [form.transposed() for form in left] if lyapunov else coefficients[1].schur_forms()
    sides = to_host(q)
    solutions = out if on_host(out) else np.empty_like(sides)
    for number in range(len(sides)):
        solutions[number], separation = solve_by_schur(left[number], right[number], sides[number])
        if not separation > least_separation:
            return number
    if solutions is not out:
        out[...] = to_device_of(solutions, out)
    return None
