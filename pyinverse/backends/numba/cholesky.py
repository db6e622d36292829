"""Cholesky factors and solves of many small matrices."""

import numpy as np

from ...arrays import Array
from ..contract import FACTORED, NOT_DEFINITE, NOT_SYMMETRIC, asymmetry_limit, pivot_floor
from ..threads import parallel_for
from .runtime import kernel, summing_kernel


@summing_kernel
def dot(a: Array, b: Array, count: int) -> float:
    total: float = a.dtype.type(0)
    for k in range(count):
        total += a[k] * b[k]
    return total


@kernel
def _factor_one(a: Array, lower: Array, floor: float, asymmetry: float) -> int:
    n = len(a)
    for i in range(n):
        for j in range(i + 1):
            if not abs(a[i, j] - a[j, i]) <= asymmetry * (abs(a[i, i]) + abs(a[j, j])):
                return NOT_SYMMETRIC
    for j in range(n):
        pivot = a[j, j] - dot(lower[j], lower[j], j)
        if not pivot > floor * abs(a[j, j]):
            return NOT_DEFINITE
        lower[j, j] = 1 / np.sqrt(pivot)
        for i in range(j + 1, n):
            lower[i, j] = (a[i, j] - dot(lower[i], lower[j], j)) * lower[j, j]
    return FACTORED


@kernel
def _factor_groups(
    a: Array, factor: Array, status: Array, floor: float, asymmetry: float, begin: int, end: int
) -> None:
    n, size = a.shape[1], factor.shape[2]
    lower = np.zeros((n, n), a.dtype)
    for slot in range(begin * size, end * size):
        if slot < len(a):
            status[slot] = _factor_one(a[slot], lower, floor, asymmetry)
        packed = factor[slot // size, :, slot % size]
        for i in range(n):
            for j in range(i + 1):
                packed[i * (i + 1) // 2 + j] = lower[i, j]


@kernel
def _solve_rows(factor: Array, b: Array, out: Array, members: Array, begin: int, end: int) -> bool:
    n, size, finite = b.shape[1], factor.shape[2], True
    for r in range(begin, end):
        matrix = members[r] if len(members) else 0
        packed, x = factor[matrix // size, :, matrix % size], out[r]
        for i in range(n):
            row = packed[i * (i + 1) // 2 :]
            x[i] = (b[r, i] - dot(row, x, i)) * row[i]
        for i in range(n - 1, -1, -1):
            row = packed[i * (i + 1) // 2 :]
            value = x[i] = x[i] * row[i]
            finite &= np.isfinite(value)
            for k in range(i):
                x[k] -= row[k] * value
    return finite


def factorize(a: Array, factor: Array, status: Array) -> None:
    n = a.shape[1]
    limits = pivot_floor(a, n), asymmetry_limit(a)
    parallel_for(
        len(factor),
        n * n * (n + 40),
        lambda begin, end: _factor_groups(a, factor, status, *limits, begin, end),
    )


def solve(factor: Array, b: Array, out: Array, members: Array | None) -> bool:
    chosen = np.empty(0, np.int64) if members is None else members
    return all(
        parallel_for(
            len(b),
            2 * b.shape[1] ** 2,
            lambda begin, end: _solve_rows(factor, b, out, chosen, begin, end),
        )
    )
