"""Moments of float32 data by float32 products, at twice the speed, where those are accurate."""

import math

import numpy as np

from ..arrays import Array, Shape, row_chunks

_LEAST_PRODUCTS = 1e9  # Below this, float64 takes only milliseconds.
_ROWS_A_NUMBER = 8  # A chunk has this many rows for each number in one, so its spectrum shows.
_LARGEST_SIZE = 1024  # Its chunk takes 32 MB.
# Rounding moves the eigenvalues of the correlation matrix by a few millionths. The least must be
# far above that.
_LEAST_EIGENVALUE = 1e-4
_LEAST_VARIANCE = 1e-25  # Products of the weak directions must not underflow.


def single_precision_moments(batch: Shape, arrays: list[Array]) -> tuple[Array, Array] | None:
    """The mean and the centred sum of outer products of the joined signals, in float64.

    Products are summed in float32 within a centred chunk, and in float64 across chunks. It returns
    None if the job is small, or if rounding would show in some direction.
    """
    count = math.prod(batch)
    edges = np.cumsum([0] + [math.prod(array.shape[len(batch) :]) for array in arrays]).tolist()
    size = edges[-1]
    rows = _ROWS_A_NUMBER * size
    if size > _LARGEST_SIZE or count < 4 * rows or count * size**2 < _LEAST_PRODUCTS:
        return None
    centre = np.empty(size, np.float32)
    joined = np.ones((0, size + 1), np.float32)  # The last column makes the products hold sums.
    products = np.zeros((size + 1, size + 1))
    with np.errstate(all="ignore"):
        for number, parts in enumerate(row_chunks(batch, *arrays, dtype=np.float32, min_rows=rows)):
            if len(parts[0]) > len(joined):
                joined = np.ones((len(parts[0]), size + 1), np.float32)
            chunk = joined[: len(parts[0])]
            for part, columns in zip(parts, map(slice, edges, edges[1:]), strict=True):
                flat = part.reshape(len(part), -1)
                if number == 0:
                    centre[columns] = flat.mean(axis=0)
                np.subtract(flat, centre[columns], out=chunk[:, columns])
            products += chunk.T @ chunk
            # The first chunk is a trial, so that little is lost where float64 is needed.
            if number == 0 and not _is_accurate(products):
                return None
        if not _is_accurate(products):
            return None
    shift = products[-1, :-1] / count
    return centre + shift, products[:-1, :-1] - np.outer(count * shift, shift)


def _is_accurate(products: Array) -> bool:
    squares = np.diagonal(products)
    if not np.isfinite(squares).all() or squares.min() < _LEAST_VARIANCE * squares[-1]:
        return False
    try:
        np.linalg.cholesky(products - np.diag(_LEAST_EIGENVALUE * squares))
    except np.linalg.LinAlgError:
        return False
    return True
