"""Moments of float32 data by float32 products, at twice the speed, where those are accurate."""

import math

import numpy as np

from ..arrays import Array, Shape, row_chunks
from .products import centred_products, mean_and_scatter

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
    size = sum(math.prod(array.shape[len(batch) :]) for array in arrays)
    rows = _ROWS_A_NUMBER * size
    if size > _LARGEST_SIZE or count < 4 * rows or count * size**2 < _LEAST_PRODUCTS:
        return None
    products = np.zeros((size + 1, size + 1))
    with np.errstate(all="ignore"):
        for number, chunks in enumerate(
            row_chunks(batch, *arrays, dtype=np.float32, min_rows=rows)
        ):
            parts = [chunk.reshape(len(chunk), -1) for chunk in chunks]
            if number == 0:
                centre = np.concatenate([part.mean(axis=0) for part in parts])
            products += centred_products(parts, centre, len(parts[0]))
            # The first chunk is a trial, so that little is lost where float64 is needed.
            if number == 0 and not _is_accurate(products):
                return None
        if not _is_accurate(products):
            return None
    return mean_and_scatter(products, centre, count)


def _is_accurate(products: Array) -> bool:
    squares = np.diagonal(products)
    if not np.isfinite(squares).all() or squares.min() < _LEAST_VARIANCE * squares[-1]:
        return False
    try:
        np.linalg.cholesky(products - np.diag(_LEAST_EIGENVALUE * squares))
    except np.linalg.LinAlgError:
        return False
    return True
