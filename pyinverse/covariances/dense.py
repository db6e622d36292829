"""Covariances with no structure."""

import math
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Constant,
    Shape,
    ShapeLike,
    as_array,
    as_parameter,
    as_shape,
    as_table,
)
from ..linalg.moments import Moments
from ..linalg.semidefinite import root, symmetrized, whitener
from .base import Covariance, singular_error
from .spectra import RowMap


def oas_weight(matrix: Array, count: float) -> float:
    """How far a sample covariance should move towards the isotropic one.

    The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010).
    """
    n, trace = len(matrix), np.trace(matrix)
    if n == 1 or not trace > 0:
        return 0.0
    purity = float(np.vdot(matrix / trace, matrix / trace))
    spread = (count + 1 - 2 / n) * (purity - 1 / n)
    return min(1.0, ((1 - 2 / n) * purity + 1) / spread) if spread > 0 else 1.0


def shrunk(matrix: Array, weight: float) -> Array:
    result = (1 - weight) * matrix
    result.flat[:: len(matrix) + 1] += weight * np.trace(matrix) / len(matrix)
    return result


class FullCov(Covariance):
    """A covariance with no structure, held as a matrix.

    Args:
        matrix: A symmetric positive semidefinite (n, n) matrix. It may be singular.
        shape: The shape of one signal, which has n samples. By default signals are vectors.

    Example:
        >>> pi.FullCov([[4, 1], [1, 9]]).std
        array([2., 3.])
    """

    is_dense = True

    def __init__(self, matrix: ArrayLike, shape: ShapeLike | None = None) -> None:
        given = as_parameter(matrix, "matrix", ndim=2)
        n = len(given)
        self.shape = as_shape(n if shape is None else shape)
        if given.shape != (n, n) or math.prod(self.shape) != n:
            raise ValueError(f"matrix must be square and fit {self.shape}, not be {given.shape}.")
        # A float32 matrix can be this far from semidefinite by rounding alone.
        slack = (1e-5 if as_array(matrix, "matrix").itemsize <= 4 else 1e-9) * abs(given).max()
        if abs(given - given.T).max() > slack:
            raise ValueError("matrix is not symmetric, so it is not a covariance.")
        self._matrix = Constant(symmetrized(given))
        self._matrix.host.flags.writeable = False
        try:
            np.linalg.cholesky(self.matrix + (slack * n**0.5 or 1) * np.eye(n))
        except np.linalg.LinAlgError:
            raise ValueError(
                "matrix has a negative eigenvalue, so it is not a covariance."
            ) from None

    @property
    def matrix(self) -> Array:
        """The (n, n) matrix, read-only."""
        return self._matrix.host

    @property
    def std(self) -> Array:
        return np.sqrt(np.maximum(0, np.diagonal(self.matrix))).reshape(self.shape)

    @classmethod
    def _fit(cls, groups: list[Array]) -> Self:
        """With no more examples than samples the plain estimate is singular, so it is shrunk."""
        table = as_table(groups, "FullCov.fit")
        matrix = Moments.of(table.shape[:1], samples=table).covariance
        if len(table) <= len(matrix):
            matrix = shrunk(matrix, oas_weight(matrix, len(table)))
        return cls(matrix, table.shape[1:])

    @classmethod
    def nearest(cls, matrix: Array, shape: Shape, count: float) -> Self:
        return cls(matrix, shape)

    def signal_ndim(self, shape: Shape) -> int:
        for ndim in [len(self.shape), *range(1, len(shape) + 1)]:
            if ndim <= len(shape) and math.prod(shape[-ndim:]) == len(self.matrix):
                return ndim
        raise ValueError(f"A FullCov over {self.shape} does not fit signals of {shape}.")

    @cached_property
    def _whitener(self) -> Constant:
        return Constant(whitener(self.matrix))

    @cached_property
    def _root(self) -> Array:
        return root(self.matrix)

    def multiplier(self, shape: Shape) -> RowMap:
        return lambda x: (x.reshape(len(x), -1) @ self._matrix.like(x)).reshape(x.shape)

    def solver(self, shape: Shape) -> RowMap:
        factor = self._whitener
        if len(factor.host) < len(self.matrix):
            raise singular_error(self)
        return lambda x: (x.reshape(len(x), -1) @ factor.like(x).T @ factor.like(x)).reshape(
            x.shape
        )

    def _dense(self, shape: Shape) -> Array:
        return self.matrix.copy()

    def _logdet(self, shape: Shape) -> float:
        if len(self._whitener.host) < len(self.matrix):
            return -math.inf
        return float(np.linalg.slogdet(self.matrix).logabsdet)

    def _sample(self, shape: Shape, count: int, rng: np.random.Generator) -> Array:
        draws: Array = rng.standard_normal((count, self._root.shape[1])) @ self._root.T
        return draws.reshape(count, *shape)

    def __repr__(self) -> str:
        return f"<FullCov over {self.shape}>"
