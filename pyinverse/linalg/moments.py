"""Streaming means and covariances."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array, Shape, on_host, require_finite, require_memory, row_chunks, to_host
from ..backends.blas import share_rows
from .products import centred_products, mean_and_scatter
from .single_moments import single_precision_moments

_CENTRE_ROWS = 64  # At even steps. Their mean is so near the whole one that no digits are lost.
_CACHED_ROWS = 512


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
        dtype = np.float32 if is_single else np.float64  # Centring converts the former.
        with np.errstate(all="ignore"):
            for parts in row_chunks(batch, *arrays.values(), dtype=dtype, min_rows=rows):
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
        # Shifting by an example first leaves constant samples at exactly zero.
        step = -(-count // _CENTRE_ROWS)
        sample = np.concatenate([part[step // 2 :: step] for part in parts], axis=1).astype(float)
        centre = sample[0] + (sample - sample[0]).mean(axis=0)
        size = len(centre)
        if not on_host(centre):
            products = centred_products(parts, centre, count)
        else:
            rows = max(_CACHED_ROWS, 2 * size)
            shares = share_rows(
                lambda own: centred_products([part[own] for part in parts], centre, rows),
                count,
                least=2 * rows,
            )
            products = sum(shares[1:], shares[0])
        return cls(count, *mean_and_scatter(products, centre, count))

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
