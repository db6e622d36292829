"""Small eigenproblems, the Sylvester division, and the Levinson-Durbin recursion."""

import numpy as np

from ...arrays import Array
from ..threads import parallel_for
from .cholesky import dot
from .runtime import kernel

_ORDERS_A_CALL = 8192  # Python answers Ctrl-C between calls.


def eigh(a: Array, values: Array, vectors: Array) -> None:
    """By LAPACK: without lanes to fill, Jacobi rotations would be slower."""

    def task(begin: int, end: int) -> None:
        values[begin:end], columns = np.linalg.eigh(a[begin:end])
        vectors[begin:end] = columns.mT

    parallel_for(len(a), 100 * a.shape[1] ** 2, task)


@kernel
def divide_by_sums(q: Array, left: Array, right: Array, smallest: Array) -> None:
    for c in range(len(q)):
        least = np.inf
        for i in range(q.shape[1]):
            for j in range(q.shape[2]):
                total = left[c, i] + right[c, j]
                q[c, i, j] /= total
                least = min(least, abs(total))
        smallest[c] = least


@kernel
def _raise_order(
    backwards: Array, taps: Array, variances: Array, sides: Array, begin: int, end: int
) -> int:
    negligible = np.finfo(taps.dtype).eps ** 2
    for order in range(begin, end):
        variance = variances[order - 1]
        if variance == 0 or not np.isfinite(variance):
            return order
        reflection = -dot(taps, backwards[len(taps) - 1 - order :], order) / variance
        variances[order] = variance * (1 - reflection) * (1 + reflection)
        if abs(reflection) >= negligible:
            for k in range(order // 2 + 1):
                low, high = taps[k], taps[order - k]
                taps[k], taps[order - k] = low + reflection * high, high + reflection * low
        for x in sides:
            step = (x[order] - dot(x, backwards[len(taps) - 1 - order :], order)) / variances[order]
            x[order] = step
            for k in range(order):
                x[k] += step * taps[order - k]
    return end


def durbin(
    autocovariance: Array, error_filter: Array, variances: Array, sides: Array | None = None
) -> int:
    if variances.ndim == 2:
        return min(map(durbin, autocovariance, error_filter, variances))
    # Products of numbers this small would be subnormal, and slow.
    negligible = np.finfo(variances.dtype).eps ** 2 * abs(autocovariance[0])
    backwards = np.where(abs(autocovariance) > negligible, autocovariance, 0)[::-1].copy()
    error_filter[:] = 0
    error_filter[0], variances[0] = 1, autocovariance[0]
    if sides is None or not variances[0]:
        sides = np.empty((0, len(variances)), variances.dtype)
    with np.errstate(over="ignore"):
        sides[:, 0] /= variances[0]
    for begin in range(1, len(variances), _ORDERS_A_CALL):
        end = min(begin + _ORDERS_A_CALL, len(variances))
        reached = _raise_order(backwards, error_filter, variances, sides, begin, end)
        if reached < end:
            return reached
    return len(variances)
