"""Streaming means and covariances."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ..arrays import Array, Shape, on_host, require_finite, require_memory, row_chunks, to_host
from ..backends.blas import share_rows
from .single_moments import single_precision_moments

# Products of uncentred data lose the logarithm of this in digits; past it, chunks are centred.
_LARGEST_OFFSET = 100
_LEAST_SHARED_ROWS = 1000  # For each worker.


@dataclass(frozen=True)
class Moments:
    """The count, mean and centred sum of outer products of vectors, in float64.

    ``a + b`` gives the moments of both sets, however they were split.
    """

    count: int
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, batch: Shape, **arrays: Array) -> Self:
        """Of the vectors made by flattening and joining the signals of `arrays`, in one pass."""
        size = sum(math.prod(array.shape[len(batch) :]) for array in arrays.values())
        require_memory(
            8 * size**2,
            f"A dense fit over {size:,} numbers an example",
            "For long signals and images, use reconstruct or deconvolve with a stationary prior, "
            "which form no matrix.",
        )
        first = next(iter(arrays.values()))
        is_single = all(on_host(array) and array.dtype == np.float32 for array in arrays.values())
        if is_single and (sums := single_precision_moments(batch, list(arrays.values()))):
            return cls(math.prod(batch), *sums)
        total = cls(0, np.zeros(size, like=first), np.zeros((size, size), like=first))
        # Enough rows that the products, not the merges, take the time.
        rows = (24 << 20) // (8 * size) + 64
        count = max(math.prod(batch), 1)
        rows = math.ceil(count / math.ceil(count / rows))  # A short last chunk would not be shared.
        with np.errstate(all="ignore"):
            for parts in row_chunks(batch, *arrays.values(), dtype=np.float64, min_rows=rows):
                total += cls._of_chunk([part.reshape(len(part), -1) for part in parts])
        total = cls(total.count, to_host(total.mean), to_host(total.scatter))
        if not np.isfinite(np.diagonal(total.scatter)).all():
            for name, array in arrays.items():
                require_finite(array, name)
            raise OverflowError(f"Squares of {' and '.join(arrays)} overflow. Scale them down.")
        return total

    @classmethod
    def _of_chunk(cls, parts: list[Array]) -> Self:
        count = len(parts[0])
        weights = np.zeros(count, like=parts[0]) + 1 / count
        *means, scatter = _by_workers(lambda own: [*_means(weights, own), _products(own)], parts)
        mean = np.concatenate(means)
        if not (count * mean**2 <= (1 - 1 / _LARGEST_OFFSET) * np.diagonal(scatter)).all():
            # Shifting by an example leaves constant samples at exactly zero.
            shifted = cls._of_shifted([part - part[0] for part in parts], weights)
            return cls(count, np.concatenate([p[0] for p in parts]) + shifted[0], shifted[1])
        scatter -= np.outer(count * mean, mean)
        return cls(count, mean, scatter)

    @staticmethod
    def _of_shifted(parts: list[Array], weights: Array) -> tuple[Array, Array]:
        means = _by_workers(partial(_means, weights), parts)
        for part, mean in zip(parts, means, strict=True):
            part -= mean
        (scatter,) = _by_workers(lambda own: [_products(own)], parts)
        return np.concatenate(means), scatter

    def __add__(self, other: Self) -> Self:
        if not self.count or not other.count:
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        scatter = np.outer(gap * (self.count * other.count / count), gap)
        scatter += self.scatter
        scatter += other.scatter
        return type(self)(count, self.mean + gap * (other.count / count), scatter)

    @property
    def covariance(self) -> Array:
        """The sample covariance, over `count` and not one less."""
        return (self.scatter + self.scatter.T) / (2 * self.count)


def _by_workers(function: Callable[[list[Array]], list[Array]], parts: list[Array]) -> list[Array]:
    """For a `function` whose results are sums over the rows of `parts`."""
    if not on_host(parts[0]):
        return function(parts)
    least = max(_LEAST_SHARED_ROWS, 2 * sum(part.shape[1] for part in parts))
    first, *others = share_rows(
        lambda rows: function([p[rows] for p in parts]), len(parts[0]), least
    )
    return [sum(more, own) for own, *more in zip(first, *others, strict=True)]


def _means(weights: Array, parts: list[Array]) -> list[Array]:
    """These rows' share of them. All rows have the same weight."""
    return [weights[: len(part)] @ part for part in parts]


def _products(parts: list[Array]) -> Array:
    edges = np.cumsum([0] + [part.shape[1] for part in parts]).tolist()
    result = np.empty((edges[-1], edges[-1]), like=parts[0])
    for i, left in enumerate(parts):
        for j, right in enumerate(parts[: i + 1]):
            rows, columns = slice(*edges[i : i + 2]), slice(*edges[j : j + 2])
            result[rows, columns] = block = left.T @ right
            if i != j:
                result[columns, rows] = block.T
    return result
