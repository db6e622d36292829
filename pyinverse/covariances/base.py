"""What all covariances share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Shape,
    all_finite,
    as_array,
    as_examples,
    as_generator,
    as_shape,
    map_rows,
    require_integer,
    require_memory,
    row_slices,
)
from ..linalg import LinAlgError

# Maps contiguous (rows, *shape) signals to new ones of the same shape and type.
RowMap = Callable[[Array], Array]


class Covariance(ABC):
    """The covariance of zero-mean signals. `shape` arguments are the shape of one signal."""

    @property
    @abstractmethod
    def std(self) -> Any:
        """The standard deviation of each sample; it broadcasts against a signal."""

    @classmethod
    def fit(cls, samples: Any, ndim: int = 1) -> Self:
        """Estimate from examples, whose last `ndim` axes are one signal. Their mean is removed."""
        return cls._fit(as_examples(samples, "samples", require_integer(ndim, "ndim")))

    @classmethod
    @abstractmethod
    def _fit(cls, groups: list[Array]) -> Self:
        """Each group is a finite (count, *shape) array."""

    @classmethod
    @abstractmethod
    def nearest(cls, matrix: Array, shape: Shape, count: float) -> Self:
        """The member that fits the dense second moment of `count` signals."""

    @abstractmethod
    def signal_ndim(self, shape: Shape) -> int:
        """How many last axes of `shape` are correlated or have their own variances.

        Raises:
            ValueError: If this covariance cannot describe such an array.
        """

    @abstractmethod
    def multiplier(self, shape: Shape) -> RowMap: ...

    @abstractmethod
    def solver(self, shape: Shape) -> RowMap: ...

    @abstractmethod
    def _logdet(self, shape: Shape) -> float: ...

    @abstractmethod
    def _sample(self, shape: Shape, count: int, rng: np.random.Generator) -> Array: ...

    def lags(self, shape: Shape) -> Array | None:
        """If stationary, the autocovariance with lag 0 in the middle, on an axis for each of
        `shape`; it is zero past its ends. Otherwise None."""
        return None

    def __call__(self, r: ArrayLike) -> Array:
        """``S r`` for each signal in `r`."""
        return self._mapped(self.multiplier, r)

    def solve(self, r: ArrayLike) -> Array:
        """``S⁻¹ r`` for each signal in `r`."""
        return self._mapped(self.solver, r)

    def _mapped(self, make: Callable[[Shape], RowMap], r: ArrayLike) -> Array:
        whole = as_array(r, "r").shape
        shape = as_shape(whole[len(whole) - self.signal_ndim(whole) :], "the shape of r")
        function = make(shape)

        def fill(x: Array, out: Array, members: Array | None) -> bool:
            if not all_finite(x):
                return False
            for part in row_slices(x, 2 * math.prod(shape)):
                with np.errstate(over="ignore"):
                    out[part] = function(x[part])
            return all_finite(out)

        return map_rows(fill, r, "r", shape, shape)

    def _split(self, shape: Any) -> tuple[int, Shape]:
        """`shape` as a number of independent copies, and the shape of each."""
        whole = as_shape(shape)
        cut = len(whole) - self.signal_ndim(whole)
        return math.prod(whole[:cut]), whole[cut:]

    def to_dense(self, shape: Any) -> Array:
        """The matrix over flattened signals."""
        copies, own = self._split(shape)
        n = math.prod(own)
        require_memory(2 * (copies * n) ** 2, "A dense covariance", "Use its solve method instead.")
        block = self._dense(own)
        return block if copies == 1 else np.kron(np.eye(copies), block)

    def _dense(self, shape: Shape) -> Array:
        n = math.prod(shape)
        return self.multiplier(shape)(np.eye(n).reshape(n, *shape)).reshape(n, n)

    def logdet(self, shape: Any) -> float:
        copies, own = self._split(shape)
        return copies * self._logdet(own)

    def sample(self, shape: Any, size: Any = None, rng: Any = None) -> Array:
        """Gaussian draws, as a float64 array of shape ``(*size, *shape)``."""
        copies, own = self._split(shape)
        sizes = () if size is None else tuple(size) if np.iterable(size) else (size,)
        batch = tuple(require_integer(length, "size", minimum=0) for length in sizes)
        generator = as_generator(rng)
        draws = np.empty((math.prod(batch) * copies, *own))
        for part in row_slices(draws, math.prod(own)):
            draws[part] = self._sample(own, len(draws[part]), generator)
        return draws.reshape(batch + as_shape(shape))


def singular_error(covariance: Covariance) -> LinAlgError:
    return LinAlgError(
        f"This {type(covariance).__name__} is singular, so it has no inverse. "
        "Add a little independent noise to it."
    )
