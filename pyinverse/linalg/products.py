"""Sums of the outer products of vectors that are joined from parts, about a centre."""

import numpy as np

from ..arrays import Array, on_host
from ..backends.fusion import Formula

_centred = Formula(lambda centre, values: values - centre)


def _centre_into(out: Array, values: Array, centre: Array) -> None:
    """In the type of `centre`. On a device, a fit needs none of our kernels."""
    if on_host(out):
        _centred(np.broadcast_to(centre, values.shape), values, out=out)
    else:
        np.subtract(values, centre, out=out)


def centred_products(parts: list[Array], centre: Array, rows: int) -> Array:
    """For (count, size) `parts`, in float64. A last element of one makes them hold the sums too.

    They are multiplied in the type of `centre`, so many `rows` at a time.
    """
    count = len(parts[0])
    joined = np.empty((min(rows, count), len(centre) + 1), centre.dtype, like=centre)
    joined[:, -1] = 1
    products = np.zeros((len(centre) + 1,) * 2, like=centre)
    for first in range(0, count, rows):
        chunk = joined[: count - first]
        start = 0
        for part in parts:
            columns = slice(start, start + part.shape[1])
            _centre_into(chunk[:, columns], part[first : first + rows], centre[columns])
            start = columns.stop
        products += chunk.T @ chunk
    return products


def mean_and_scatter(products: Array, centre: Array, count: int) -> tuple[Array, Array]:
    shift = products[-1, :-1] / count
    return centre + shift, products[:-1, :-1] - np.outer(count * shift, shift)
