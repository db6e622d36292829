"""The exact posterior as an object that keeps its set-up."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import (
    Array,
    Batch,
    Cache,
    Constant,
    as_batch,
    require_integer,
    require_positive,
)
from ...covariances import FullCov, group_rows
from ...operators import single_operator
from ...priors import GaussianPrior, MixturePrior, as_prior
from ..problem import DENSE_SIZE, known_noise, random_key
from .dense import DenseModel, DenseSolver
from .structured import StructuredSolver, structured_solver

_KEPT_SOLVERS = 64
STD_ERROR = 0.09


class Posterior:
    """The posterior under a Gaussian or mixture `prior` and a known `noise`, for any batch.

    Args:
        prior: A prior, or a list with one for each group of a `GroupedCov`.
        free_mean: Lets each signal have its own unknown constant level.
    """

    def __init__(self, A: Any, prior: Any, noise: Any, *, free_mean: bool = False) -> None:
        self.A, self.free_mean = single_operator(A), free_mean
        self.noise = known_noise(noise, self.A.out_shape, None)
        self.priors = [_exact_prior(p) for p in (prior if isinstance(prior, list) else [prior])]
        if len(self.priors) not in (1, len(self.noise)):
            raise ValueError(
                f"prior must be one prior, or one for each of {len(self.noise)} groups."
            )
        for member in self.priors:
            member.require_fit(self.A.in_shape)
        self._cache = Cache()

    @property
    def method(self) -> str:
        """ "dense", "toeplitz", "banded" or "cg"."""
        return self.solver(0).method

    @cached_property
    def _is_dense(self) -> bool:
        first = self.priors[0]
        if isinstance(first, MixturePrior) or isinstance(first.cov, FullCov):
            return True
        # A fit for each of many groups does not repay a matrix of any size.
        limit = DENSE_SIZE if len(self.noise) == 1 else DENSE_SIZE // 4
        return max(self.A.shape) <= limit or isinstance(self.noise[0], FullCov)

    @property
    def _shares_solver(self) -> bool:
        many = len(self.noise) > 1 and self.noise.levels is not None
        return many and self._is_dense and len(self.priors) == 1

    def _kept(self, key: tuple[str, int], make: Any) -> Any:
        return self._cache.get_or_make(key, make) if key[1] < _KEPT_SOLVERS else make()

    def solver(self, group: int) -> DenseSolver | StructuredSolver:
        solver: DenseSolver | StructuredSolver = self._kept(
            ("solver", group), partial(self._solver, group)
        )
        return solver

    def _solver(self, group: int) -> DenseSolver | StructuredSolver:
        index = group if len(self.priors) > 1 else 0
        prior, noise = self.priors[index], self.noise[group]
        if isinstance(prior, GaussianPrior) and not self._is_dense:
            return structured_solver(self.A, prior, noise)
        model = self._kept(("model", index), partial(DenseModel, self.A, prior))
        return DenseSolver(model, None if self._shares_solver else noise.to_dense(self.A.out_shape))

    def _parts(self, first: int, count: int) -> Iterator[tuple[Any, Any, dict[str, Array]]]:
        """(solver, its rows, its further arguments)."""
        labels = self.noise.labels[first : first + count]
        if len(self.noise) == 1:
            yield self.solver(0), slice(None), {}
        elif self._shares_solver and self.noise.levels is not None:
            yield self.solver(0), slice(None), {"levels": self.noise.levels[labels]}
        else:
            yield from ((self.solver(group), rows, {}) for group, rows in group_rows(labels))

    @cached_property
    def _level_response(self) -> tuple[Constant, Constant]:
        """What a constant signal looks like, and the weights that fit its level."""
        response = self.A(np.ones(self.A.in_shape)).ravel()
        rough = self.A(np.random.default_rng(0).standard_normal(self.A.in_shape))
        power = float(response @ response)
        visible = power > 1e-3 * float(np.vdot(rough, rough))
        return Constant(response), Constant(response / power if visible else 0 * response)

    def _without_level(self, y: Array) -> tuple[Array, Array]:
        if not self.free_mean:
            return y, np.zeros((len(y), 1), y.dtype, like=y)
        flat = y.reshape(len(y), -1).astype(np.float64, copy=False)
        response, weights = (constant.like(flat) for constant in self._level_response)
        level = (flat @ weights)[:, None]
        return (flat - level * response).astype(y.dtype, copy=False).reshape(y.shape), level

    def mean_rows(self, y: Array, first: int) -> Array:
        y, level = self._without_level(y)
        x = np.empty((len(y), self.A.shape[1]), y.dtype, like=y)
        for solver, rows, extra in self._parts(first, len(y)):
            x[rows] = solver.mean(y[rows], **extra).reshape(-1, x.shape[1])
        if self.free_mean:
            x += level
        return x.reshape(-1, *self.A.in_shape)

    def std_rows(self, y: Array, first: int, error: float = STD_ERROR) -> Array:
        variance = np.empty((len(y), self.A.shape[1]), y.dtype, like=y)
        for solver, rows, extra in self._parts(first, len(y)):
            if isinstance(solver, DenseSolver):
                variance[rows] = solver.variance(y[rows], **extra)
            else:
                variance[rows] = solver.variance(error, y).reshape(1, -1)
        return np.sqrt(variance, out=variance)

    def draw_rows(self, y: Array, first: int, count: int, key: int) -> Array:
        """(rows, count, n), the same however the batch is cut."""
        y, level = self._without_level(y)
        numbers = np.arange(first * count, (first + len(y)) * count).reshape(-1, count)
        draws = np.empty((len(y), count, self.A.shape[1]), y.dtype, like=y)
        for solver, rows, extra in self._parts(first, len(y)):
            draws[rows] = solver.draws(y[rows], numbers[rows], key, **extra)
        draws += level[:, None]
        return draws

    def _batch(self, Y: Any) -> Batch:
        batch = Y if isinstance(Y, Batch) else as_batch(Y, "Y", self.A.out_shape)
        if len(self.noise) > 1:
            known_noise(self.noise, self.A.out_shape, batch.count)
        return batch

    def mean(self, Y: ArrayLike | Batch, out: Any = None) -> Array:
        """The posterior mean of the signal behind each observation."""
        return self._batch(Y).signals(self.mean_rows, self.A.in_shape, out)

    def std(self, Y: ArrayLike | Batch, error: float = STD_ERROR) -> Array:
        """The posterior standard deviation. Where no matrix is formed it comes from draws, and
        `error` is the relative standard error that each entry may have."""
        rows = partial(self.std_rows, error=require_positive(error, "error"))
        return self._batch(Y).signals(rows, self.A.in_shape)

    def sample(self, Y: ArrayLike | Batch, size: int = 1, rng: Any = None) -> Array:
        """Independent exact draws, as (size, *batch, *signal)."""
        batch, shape = self._batch(Y), (require_integer(size, "size"), *self.A.in_shape)
        draws = batch.signals(partial(self.draw_rows, count=size, key=random_key(rng)), shape)
        for axis in range(len(batch.batch_shape), 0, -1):
            draws = draws.swapaxes(axis, axis - 1)
        return draws

    @property
    def converged(self) -> bool:
        """Whether every iterative solve so far has reached its tolerance."""
        return all(getattr(kept, "converged", True) for kept in self._cache.values())

    def __repr__(self) -> str:
        return f"<Posterior for {self.A!r}>"


def _exact_prior(prior: Any) -> GaussianPrior | MixturePrior:
    checked = as_prior(prior)
    if not isinstance(checked, GaussianPrior | MixturePrior):
        raise TypeError(
            f"Only Gaussian and mixture priors have exact posteriors, not {type(prior).__name__}. "
            "Use reconstruct or mala."
        )
    return checked
