"""What all covariances share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    RandomLike,
    Shape,
    ShapeLike,
    all_finite,
    as_array,
    as_examples,
    as_generator,
    as_shape,
    map_rows,
    require_integer,
    require_memory,
    row_slices,
    to_device_of,
)
from ..linalg import LinAlgError
from .spectra import RowMap, spectrum_on


class Covariance(ABC):
    """The covariance S of zero-mean signals. The same classes describe noise and priors.

    Example:
        >>> noise = pi.IsotropicCov(std=2)
        >>> isinstance(noise, pi.Covariance), noise.solve([4, 8])
        (True, array([1., 2.]))
    """

    is_independent = False  # Whether no two samples are correlated.
    has_spectrum = False  # Whether it is defined by its spectrum, and only approximately by lags.
    is_dense = False  # Whether it is a matrix, with no structure for a solver to use.

    @property
    def memory(self) -> float:
        """How many earlier samples a sample depends on, which is the bandwidth of the inverse."""
        return math.inf

    @property
    def unmasked(self) -> "Covariance":
        """The covariance of the signal before any samples were dropped."""
        return self

    @property
    @abstractmethod
    def std(self) -> Array:
        """The standard deviation of each sample; it broadcasts against a signal."""

    @classmethod
    def fit(cls, samples: ArrayLike, ndim: int = 1) -> Self:
        """Estimate a covariance of this family from examples. Their mean is removed.

        Args:
            samples: An array of examples. The isotropic and stationary families also take a list
                of examples of different sizes.
            ndim: How many last axes make one example.

        Returns:
            The fitted covariance.

        Example:
            >>> pi.DiagonalCov.fit([[1, 10], [-1, -10]]).std
            array([ 1., 10.])
        """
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
    def multiplier(self, shape: Shape) -> RowMap:
        """The function that multiplies unchecked (rows, *shape) signals by S."""

    @abstractmethod
    def solver(self, shape: Shape) -> RowMap:
        """The function that multiplies unchecked (rows, *shape) signals by S⁻¹."""

    @abstractmethod
    def _logdet(self, shape: Shape) -> float: ...

    @abstractmethod
    def _sample(self, shape: Shape, count: int, rng: np.random.Generator) -> Array: ...

    def lags(self, shape: Shape) -> Array | None:
        """The autocovariance if S is stationary, and otherwise None.

        It has an axis for each of `shape`, with lag 0 in the middle, and is zero past its ends.
        """
        return None

    def spectrum(self, grid: Shape) -> Array:
        """The power at each frequency of a real FFT over `grid`, to broadcast against them.

        If S is not stationary, it is that of white noise as strong.
        """
        lags = self.lags(grid)
        if lags is None:
            return np.full((1,) * len(grid), np.mean(self.std**2))
        return spectrum_on(lags, grid).clip(0)

    def spectrum_beside(self, grid: Shape, like: Array) -> Array:
        """`spectrum`, on the device of `like`."""
        return to_device_of(self.spectrum(grid), like)

    def reach(self, shape: Shape) -> Shape:
        """How many samples along each axis it takes to resolve the spectrum's narrowest peak."""
        lags = None if self.is_independent else self.lags(shape)
        return (0,) * len(shape) if lags is None else tuple(size // 2 for size in lags.shape)

    def __call__(self, r: ArrayLike) -> Array:
        """Multiply each signal by the covariance.

        Args:
            r: Signals, with any batch axes in front.

        Returns:
            ``S r``, with the shape of `r`.

        Example:
            >>> pi.DiagonalCov(var=[1, 4])([3, 3])
            array([ 3., 12.])
        """
        return self._mapped(self.multiplier, r)

    def solve(self, r: ArrayLike) -> Array:
        """Multiply each signal by the covariance's inverse.

        Args:
            r: Signals, with any batch axes in front.

        Returns:
            ``S⁻¹ r``, with the shape of `r`.

        Raises:
            LinAlgError: If the covariance is singular.

        Example:
            >>> pi.DiagonalCov(var=[1, 4]).solve([2, 2])
            array([2. , 0.5])
        """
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

    def _split(self, shape: ShapeLike) -> tuple[int, Shape]:
        """`shape` as a number of independent copies, and the shape of each."""
        whole = as_shape(shape)
        cut = len(whole) - self.signal_ndim(whole)
        return math.prod(whole[:cut]), whole[cut:]

    def to_dense(self, shape: ShapeLike) -> Array:
        """Form the covariance matrix.

        Args:
            shape: The shape of one signal.

        Returns:
            The float64 matrix over flattened signals.

        Example:
            >>> pi.StationaryCov([2, 1]).to_dense(3)
            array([[2., 1., 0.],
                   [1., 2., 1.],
                   [0., 1., 2.]])
        """
        copies, own = self._split(shape)
        n = math.prod(own)
        require_memory(2 * (copies * n) ** 2, "A dense covariance", "Use its solve method instead.")
        block = self._dense(own)
        return block if copies == 1 else np.kron(np.eye(copies), block)

    def _dense(self, shape: Shape) -> Array:
        n = math.prod(shape)
        return self.multiplier(shape)(np.eye(n).reshape(n, *shape)).reshape(n, n)

    def logdet(self, shape: ShapeLike) -> float:
        """Compute the logarithm of the covariance matrix's determinant.

        Args:
            shape: The shape of one signal.

        Returns:
            The logarithm, which is minus infinity for a singular covariance.

        Example:
            >>> round(pi.IsotropicCov(var=np.e).logdet((2, 3)), 6)
            6.0
        """
        copies, own = self._split(shape)
        return copies * self._logdet(own)

    def sample(
        self, shape: ShapeLike, size: ShapeLike | None = None, rng: RandomLike = None
    ) -> Array:
        """Draw zero-mean Gaussian signals that have this covariance.

        Args:
            shape: The shape of one signal.
            size: The number of draws, or the shape of their batch. By default there is one.
            rng: A seed or a `numpy.random.Generator`. With None, the draws differ each time.

        Returns:
            A float64 array of shape ``(*size, *shape)``.

        Example:
            >>> pi.AutoregressiveCov([0.9]).sample(100, size=5, rng=0).shape
            (5, 100)
        """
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
