"""What a fit keeps of its example pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..arrays import (
    Array,
    Shape,
    as_array,
    require_same_device,
    split_batch,
    to_device_of,
    to_host,
)
from ..arrays.kinds import is_distributed
from ..covariances import oas_weight
from ..linalg.moments import Moments
from ..linalg.semidefinite import symmetrized
from ..operators import Operator
from .statistics import Statistics

_KEPT_PAIRS = 1024
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _lowest(keys: Array) -> Array:
    if len(keys) <= _KEPT_PAIRS:
        return np.arange(len(keys))
    return np.sort(np.argpartition(keys, _KEPT_PAIRS)[:_KEPT_PAIRS])


@dataclass(frozen=True)
class PairSummary:
    """The moments of y and x joined, and a few of the pairs for forecasts. ``a + b`` merges two.

    A pair is kept by a hash of its number, so the choice does not depend on how data was split.
    """

    moments: Moments
    keys: Array
    pairs: Array

    @classmethod
    def of(
        cls, A: Operator, Y: Any, X: Any, first: int = 0, names: tuple[str, str] = ("Y", "X")
    ) -> Self:
        """`first` is the number of the first pair."""
        if X is None:  # In scikit-learn's words, which its checks look for.
            raise ValueError(
                "A fit requires y to be passed, but the target y is None. "
                f"Here the target is {names[1]}, the signals behind {names[0]}."
            )
        if is_distributed(Y) or is_distributed(X):
            return cls._of_distributed(A, Y, X, first, names)
        observed, signals = as_array(Y, names[0]), as_array(X, names[1])
        batch = paired_batch(A, observed, signals, names)
        arrays = dict(zip(names, (observed, signals), strict=True))
        require_same_device(**arrays)
        moments = Moments.of(batch, **arrays)
        keys = np.arange(first, first + moments.count, dtype=np.uint64) * _GOLDEN
        chosen = _lowest(keys)
        places = tuple(to_device_of(i, observed) for i in np.unravel_index(chosen, (1, *batch)))
        parts = [
            to_host(array[None][places]).reshape(len(chosen), size)
            for array, size in zip((observed, signals), A.shape, strict=True)
        ]
        return cls(moments, keys[chosen], np.hstack(parts, dtype=np.float64))

    @classmethod
    def _of_distributed(
        cls, A: Operator, Y: Any, X: Any, first: int, names: tuple[str, str]
    ) -> Self:
        import dask.array

        from ..arrays.distributed import DaskBatch

        Y, X = dask.array.asarray(Y), dask.array.asarray(X)
        paired_batch(A, Y, X, names)
        observed = DaskBatch(Y, names[0], A.out_shape)
        signals = DaskBatch(X, names[1], A.in_shape, observed.row_chunks)
        summary: Self = observed.total_with(signals, lambda y, at, x: cls.of(A, y, x, first + at))
        return summary

    @classmethod
    def of_moments(cls, moments: Moments) -> Self:
        """With no pair kept."""
        return cls(moments, np.empty(0, np.uint64), np.empty((0, len(moments.mean))))

    def __add__(self, other: Self) -> Self:
        keys = np.append(self.keys, other.keys)
        chosen = _lowest(keys)
        pairs = np.vstack([self.pairs, other.pairs])[chosen]
        return type(self)(self.moments + other.moments, keys[chosen], pairs)


def paired_batch(A: Operator, Y: Array, X: Array, names: tuple[str, str] = ("Y", "X")) -> Shape:
    if Y.shape[-len(A.out_shape) :] != A.out_shape == X.shape[-len(A.out_shape) :]:
        raise ValueError(f"{names[1]} has the shape of observations, which come first: (Y, X).")
    batch = split_batch(Y, A.out_shape, names[0])
    if split_batch(X, A.in_shape, names[1]) != batch:
        raise ValueError(
            f"{' and '.join(names)} must pair up, but have shapes {Y.shape} and {X.shape}."
        )
    return batch


@dataclass(frozen=True)
class Sample:
    """A summary in the forms that every candidate fit shares."""

    statistics: Statistics
    count: int
    noise_shape: Shape
    pairs: Array

    @classmethod
    def of(cls, A: Operator, summary: PairSummary) -> Self:
        count = summary.moments.count
        if count < 2:
            raise ValueError(f"A fit needs at least 2 example pairs, but n_samples = {count}.")
        statistics = Statistics.of_sample(A.to_dense(), summary.moments)
        return cls(statistics, count, A.out_shape, summary.pairs)

    @cached_property
    def oas_weights(self) -> tuple[float, float]:
        s = self.statistics
        return oas_weight(s.Sx, self.count), oas_weight(s.Se, self.count)

    @cached_property
    def blurred(self) -> Array:
        """cov(A x)."""
        s = self.statistics
        return symmetrized(s.A @ (s.Cxy - s.Cxe))

    @cached_property
    def blurred_with_noise(self) -> Array:
        """cov(A x, e)."""
        return self.statistics.A @ self.statistics.Cxe

    @cached_property
    def gram(self) -> Array:
        return self.statistics.A @ self.statistics.A.T

    @cached_property
    def kept_parts(self) -> tuple[Array, Array]:
        """The kept signals x, and ``[A x, e]``, all centred."""
        s, m = self.statistics, len(self.statistics.A)
        x = self.pairs[:, m:] - s.mean_x
        blurred = x @ s.A.T
        return x, np.stack([blurred, self.pairs[:, :m] - s.mean_y - blurred])
