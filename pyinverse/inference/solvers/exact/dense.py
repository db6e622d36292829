"""The posterior under a mixture of Gaussians, by dense matrices. A Gaussian is a mixture of one."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ....arrays import Array, Constant, require_memory, scipy_for, to_device_of, to_host
from ....backends.random import philox_normals
from ....covariances import group_rows
from ....linalg.semidefinite import root, symmetrized
from ....operators import Operator
from ....operators.simple import multiply_rows
from ....priors.components import Components, Evidence
from ....priors.forms import Form


class DenseModel:
    """The prior, and what it implies for ``A x``."""

    def __init__(self, A: Operator, form: Form) -> None:
        advice = "A Gaussian prior with a stationary or diagonal covariance needs no matrix."
        require_memory(3 * form.components * sum(A.shape) ** 2, "This dense posterior", advice)
        mixture = form.dense(A.in_shape)
        self.weights = mixture.weights
        self.means = mixture.means
        self.covs = mixture.covs
        self.A = A.to_dense()
        self.cross = self.A @ self.covs
        self.blurred_means = self.means @ self.A.T
        self.blurred = symmetrized(self.cross @ self.A.T)

    def components(self, noise: Array | None) -> Components:
        """Of y, under a noise matrix, or with None under white noise of any level."""
        covariances = self.blurred if noise is None else self.blurred + noise
        return Components(self.weights, self.blurred_means, covariances, any_noise=noise is None)

    @cached_property
    def roots(self) -> list[Array]:
        return [root(cov) for cov in self.covs]


class DenseSolver:
    """For one noise matrix or, with None, for the white noise `levels` that each call gives."""

    converged = True

    def __init__(self, model: DenseModel, noise: Array | None) -> None:
        self._model = model
        self._noise = noise
        self._components = model.components(noise)
        self._gains = Constant(self._components.bases.mT @ model.cross)
        self._means = Constant(model.means)

    def _weighed(self, y: Array, levels: Array | None) -> Iterator[Evidence]:
        rows = y.reshape(len(y), -1).astype(np.float64, copy=False)
        return self._components.weigh(rows, 0.0 if levels is None else to_device_of(levels, rows))

    def _empty(self, y: Array) -> Array:
        return np.empty((len(y), self._model.means.shape[1]), y.dtype, like=y)

    @cached_property
    def _affine(self) -> tuple[Constant, Constant]:
        matrix = self._components.bases[0] / self._components.values[0] @ self._gains.host[0]
        return Constant(matrix), Constant(
            self._model.means[0] - self._model.blurred_means[0] @ matrix
        )

    def mean(self, y: Array, levels: Array | None = None) -> Array:
        x = self._empty(y)
        if self._components.count == 1 and levels is None:
            matrix, offset = self._affine
            if not multiply_rows(y, matrix.like(y), x, offset.like(y)):
                raise OverflowError(
                    f"The result overflows {y.dtype}. Scale Y down, or use float64."
                )
            return x
        for seen in self._weighed(y, levels):
            pulls = (seen.solved * seen.weights[:, :, None]).reshape(len(seen.solved), -1)
            gains = self._gains.like(pulls).reshape(pulls.shape[1], -1)
            x[seen.rows] = seen.weights @ self._means.like(pulls) + pulls @ gains
        return x

    @cached_property
    def _variance_terms(self) -> tuple[Constant, Constant]:
        return Constant(np.diagonal(self._model.covs, 0, 1, 2)[:, None]), Constant(
            self._gains.host**2
        )

    def variance(self, y: Array, levels: Array | None = None) -> Array:
        if self._components.count == 1 and levels is None and len(y) > 1:
            return np.repeat(self.variance(y[:1]), len(y), axis=0)
        variance = self._empty(y)
        prior, squares = self._variance_terms
        for seen in self._weighed(y, levels):
            solved = seen.solved.swapaxes(0, 1)
            weights = seen.weights.T[:, :, None]
            means = self._means.like(solved)[:, None] + solved @ self._gains.like(solved)
            within = prior.like(solved) - seen.precisions.swapaxes(0, 1) @ squares.like(solved)
            between = (means - (weights * means).sum(axis=0)) ** 2
            variance[seen.rows] = (weights * (np.maximum(within, 0) + between)).sum(axis=0)
        return variance

    @cached_property
    def _noise_root(self) -> Array:
        return np.eye(self._components.n) if self._noise is None else root(self._noise)

    def draws(self, y: Array, numbers: Array, key: int, levels: Array | None = None) -> Array:
        """(rows, draws, n). `numbers` is (rows, draws): each draw's place in the random stream.

        A draw is a prior draw, corrected by the estimate of what its own observation misses.
        """
        model = self._model
        m, n = self._model.A.shape
        count = numbers.shape[1]
        result = np.empty((len(y), count, n), y.dtype, like=y)
        for seen in self._weighed(y, levels):
            solved = seen.solved
            places = to_device_of(numbers[seen.rows].ravel(), y)
            normals = philox_normals(np.empty((len(places), 1 + n + m), like=y), key, 0, places)
            uniforms = scipy_for(y, "special").ndtr(normals[:, :1]).reshape(-1, count, 1)
            chosen = (uniforms > np.cumsum(seen.weights, axis=1)[:, None, :-1]).sum(axis=2)
            owners = np.repeat(np.arange(len(solved), like=y), count)
            noise = normals[:, 1 + n :] @ to_device_of(self._noise_root.T, y)
            if levels is not None:
                noise *= np.sqrt(to_device_of(levels[seen.rows], y))[owners, None]
            draws = np.empty((len(places), n), like=y)
            precisions = np.broadcast_to(seen.precisions, solved.shape)
            for k, rows in group_rows(to_host(chosen).ravel()):
                prior = normals[rows, 1 : 1 + n] @ to_device_of(model.roots[k].T, y)
                own = (prior @ to_device_of(model.A.T, y) + noise[rows]) @ to_device_of(
                    self._components.bases[k], y
                )
                missed = solved[owners[rows], k] - own * precisions[owners[rows], k]
                draws[rows] = (
                    self._means.like(solved)[k] + prior + missed @ self._gains.like(solved)[k]
                )
            result[seen.rows] = draws.reshape(-1, count, n)
        return result
