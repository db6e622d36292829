"""Solves a few small systems by Levinson's recursion, which needs no set-up."""

import numpy as np

from ..arrays import Array, all_finite, on_host
from ..backends import backend_for
from .toeplitz_product import ToeplitzProduct

_MOST_PRODUCTS = 1 << 18  # Rows times the squared order. Past it, setting up an inverse is repaid.
# Of an upper bound on the condition number. The recursion's residual grows with it.
_LARGEST_CONDITION = 1e4
_LEAST_VARIANCE = 1e-100  # Its inverse and its squares must stay in range.


def solved_by_levinson(matrix: ToeplitzProduct, b: Array, out: Array) -> bool:
    """Whether it solved for the rows `b`. It takes only definite, well-conditioned matrices."""
    column = matrix.column
    n = len(column)
    if not (matrix.is_symmetric and on_host(b) and len(b) * n * n <= _MOST_PRODUCTS):
        return False
    error_filter, variances = np.empty((2, n))
    solved = b.astype(np.float64, order="C")
    reached = backend_for(column).durbin(column, error_filter, variances, solved)
    if reached < n or not variances[variances.argmin()] > _LEAST_VARIANCE:
        return False
    # By Gohberg and Semencul, the inverse is a difference of two products of triangles.
    triangle_norm = float(abs(error_filter).sum())
    inverse_norm = 2 * triangle_norm * triangle_norm / float(variances[-1])
    if not 2 * float(abs(column).sum()) * inverse_norm < _LARGEST_CONDITION:
        return False
    with np.errstate(over="ignore"):
        out[...] = solved
    return all_finite(out)
