"""The exact posterior as an object that keeps its set-up."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ....arrays import (
    Array,
    Batch,
    Cache,
    require_choice,
    require_integer,
    require_positive,
)
from ....backends.arithmetic import add
from ....backends.batch import as_batch
from ....covariances import Covariance, GroupedCov, group_rows
from ....likelihoods import known_noise
from ....operators import OperatorLike, single_operator
from ....priors import Prior, PriorLike, as_prior
from ....priors.forms import Form, GaussianForm
from ... import tuning
from ...arguments import CovarianceLike, RngLike, random_key
from ...exact_choice import EXACT_METHODS, ExactChoice, choose_exact_solver
from .dense import DenseModel, DenseSolver
from .level import Level
from .methods import structured_solver
from .structured import StructuredSolver
from .variances import posterior_variance


class Posterior:
    """The exact posterior under a Gaussian or mixture prior and a known Gaussian noise.

    It keeps its factorisations and filters, so each later batch costs only a solve.

    Args:
        A: The operator, or a matrix, that maps a signal to its observation.
        prior: A prior or a covariance, or a list with a prior for each group of a `GroupedCov`.
        noise: The noise's covariance, or a `GroupedCov`.
        free_mean: Lets each signal have its own unknown constant level.
        method: "dense", "periodic", "toeplitz", "banded" or "cg" overrules the choice by size and
            structure.
        iterations: The most that conjugate gradients may take.
        tol: The relative residual at which they stop. By default it is small beside the noise.

    Example:
        >>> unit = pi.IsotropicCov(std=1)
        >>> posterior = pi.Posterior(np.ones((3, 1)), unit, unit)
        >>> print(posterior.method, posterior.mean([3, 4, 5]), posterior.std([3, 4, 5]))
        dense [3.] [0.5]
    """

    def __init__(
        self,
        A: OperatorLike,
        prior: PriorLike | list[Prior],
        noise: CovarianceLike,
        *,
        free_mean: bool = False,
        method: str = "auto",
        iterations: int | None = None,
        tol: float | None = None,
    ) -> None:
        self.A = single_operator(A)
        self.free_mean = free_mean
        if isinstance(prior, list):
            self.priors = [as_prior(member) for member in prior]
            self.noise = known_noise(noise, self.A.out_shape, None)
        else:
            whole = as_prior(prior)
            count = None if whole.labels is None else len(whole.labels)
            self.priors, self.noise = _paired(whole, known_noise(noise, self.A.out_shape, count))
            self.free_mean |= whole.free_level
        self._forms = [_form_of(member) for member in self.priors]
        if len(self.priors) not in (1, len(self.noise)):
            raise ValueError(
                f"prior must be one prior, or one for each of {len(self.noise)} groups."
            )
        for member in self.priors:
            member.require_fit(self.A.in_shape)
        self.asked_method = require_choice(method, "method", ("auto", *EXACT_METHODS))
        self.iterations = None if iterations is None else require_integer(iterations, "iterations")
        self.tol = None if tol is None else require_positive(tol, "tol")
        self.converged = True  # Whether every iterative solve so far has reached its tolerance.
        self._cache = Cache()

    @property
    def method(self) -> str:
        """One of "dense", "periodic", "toeplitz", "banded" and "cg"."""
        return self._choice(0).method

    @property
    def reason(self) -> str:
        """Why that method."""
        return self._choice(0).reason

    def _kept[Kept](self, kind: str, group: int, make: Callable[[], Kept]) -> Kept:
        return (
            self._cache.get_or_make((kind, group), make) if group < tuning.KEPT_SOLVERS else make()
        )

    def _prior_index(self, group: int) -> int:
        return group if len(self.priors) > 1 else 0

    def prior_of(self, group: int) -> Prior:
        """The prior of one group of observations."""
        return self.priors[self._prior_index(group)]

    def _choice(self, group: int) -> ExactChoice:
        def choose() -> ExactChoice:
            form = self._forms[self._prior_index(group)]
            groups = len(self.noise)
            return choose_exact_solver(self.A, form, self.noise[group], groups, self.asked_method)

        return self._kept("choice", group, choose)

    @property
    def _shares_solver(self) -> bool:
        """One eigenbasis serves white noise of every level."""
        many = len(self.noise) > 1 and self.noise.levels is not None
        return many and len(self.priors) == 1 and self.method == "dense"

    def solver(self, group: int) -> DenseSolver | StructuredSolver:
        """The solver for one group of observations, made on first use."""
        return self._kept("solver", group, lambda: self._solver(group))

    def _solver(self, group: int) -> DenseSolver | StructuredSolver:
        index = self._prior_index(group)
        form = self._forms[index]
        noise = self.noise[group]
        choice = self._choice(group)
        if choice.method != "dense":
            assert isinstance(form, GaussianForm)
            return structured_solver(self.A, form, noise, choice, self.iterations, self.tol)
        model = self._kept("model", index, partial(DenseModel, self.A, form))
        return DenseSolver(model, None if self._shares_solver else noise.to_dense(self.A.out_shape))

    def _parts(self, first: int, count: int) -> Iterator[tuple[int, Any, Any, dict[str, Array]]]:
        """(group, its solver, its rows, its further arguments)."""
        labels = self.noise.labels[first : first + count]
        if self._shares_solver and self.noise.levels is not None:
            yield 0, self.solver(0), slice(None), {"levels": self.noise.levels[labels]}
            return
        for group, rows in [(0, slice(None))] if len(self.noise) == 1 else group_rows(labels):
            solver = self.solver(group)
            yield group, solver, rows, {}
            self.converged &= solver.converged

    @cached_property
    def _level(self) -> Level:
        return Level(self.A)

    def _prior_cov(self, group: int) -> Covariance | None:
        form = self._forms[self._prior_index(group)]
        return form.cov if isinstance(form, GaussianForm) else None

    def _level_under(self, solver: Any) -> Level:
        return self._level

    def _without_level(self, group: int, solver: Any, y: Array) -> tuple[Array, Any]:
        """The rows that the group's solver is to see, and the (rows, 1) level taken off them."""
        if not self.free_mean:
            return y, 0.0
        return self._level_under(solver).removed(y, self._prior_cov(group))

    def mean_rows(self, y: Array, first: int) -> Array:
        """`mean` for unchecked rows, which start at row `first` of the batch."""
        x = None
        for group, solver, rows, extra in self._parts(first, len(y)):
            centred, level = self._without_level(group, solver, y[rows])
            part = solver.mean(centred, **extra).reshape(-1, *self.A.in_shape)
            if self.free_mean:
                flat = part.reshape(len(part), -1)
                part = add(flat, level, out=flat).reshape(part.shape)
            if len(part) == len(y):
                x = part
            else:
                x = np.empty((len(y), *self.A.in_shape), y.dtype, like=y) if x is None else x
                x[rows] = part
        return x

    def variance_rows(self, y: Array, first: int, error: float = tuning.STD_ERROR) -> Array:
        """(rows, n) in float64, since squares may leave float32's range."""
        variance = np.empty((len(y), self.A.shape[1]), like=y)
        for _, solver, rows, extra in self._parts(first, len(y)):
            if isinstance(solver, DenseSolver):
                variance[rows] = solver.variance(y[rows].astype(np.float64), **extra)
            else:
                is_free = self.asked_method in ("auto", "periodic")
                find = partial(posterior_variance, solver, error, y, is_free)
                key = "variance", error, str(y.device)
                variance[rows] = solver.cache.get_or_make(key, find).reshape(1, -1)
        return variance

    def level_doubts(self, y: Array, first: int) -> Array:
        """(rows, 1): the variance of each level that may have been taken for an offset."""
        doubts = np.zeros((len(y), 1), like=y)
        for group, solver, rows, _ in self._parts(first, len(y)) if self.free_mean else ():
            doubts[rows] = self._level_under(solver).doubt(y[rows], self._prior_cov(group))
        return doubts

    def std_rows(self, y: Array, first: int, error: float = tuning.STD_ERROR) -> Array:
        """`std` for unchecked rows, as (rows, n)."""
        return np.sqrt(self.variance_rows(y, first, error)).astype(y.dtype, copy=False)

    def draw_rows(self, y: Array, first: int, count: int, key: int) -> Array:
        """(rows, count, n), the same however the batch is cut."""
        numbers = np.arange(first * count, (first + len(y)) * count).reshape(-1, count)
        draws = np.empty((len(y), count, self.A.shape[1]), y.dtype, like=y)
        for group, solver, rows, extra in self._parts(first, len(y)):
            centred, level = self._without_level(group, solver, y[rows])
            draws[rows] = solver.draws(centred, numbers[rows], key, **extra)
            draws[rows] += level[:, None] if self.free_mean else 0
        return draws

    def _batch(self, Y: ArrayLike | Batch) -> Batch:
        batch = Y if isinstance(Y, Batch) else as_batch(Y, "Y", self.A.out_shape)
        if len(self.noise) > 1:
            known_noise(self.noise, self.A.out_shape, batch.count)
        return batch

    def mean(self, Y: ArrayLike | Batch, out: Array | None = None) -> Array:
        """Estimate the signal behind each observation.

        Args:
            Y: The observations, with any batch axes in front.
            out: An array to write the estimates into.

        Returns:
            The posterior means, as (*batch, *signal).

        Example:
            >>> unit = pi.IsotropicCov(std=1)
            >>> posterior = pi.Posterior(np.ones((3, 1)), unit, unit)
            >>> posterior.mean([[3, 4, 5], [0, 1, 3]])
            array([[3.],
                   [1.]])
        """
        return self._batch(Y).signals(self.mean_rows, self.A.in_shape, out)

    def std(self, Y: ArrayLike | Batch, error: float = tuning.STD_ERROR) -> Array:
        """Say how uncertain each sample of each signal is.

        Args:
            Y: The observations, with any batch axes in front.
            error: The relative standard error that each entry may have. It counts only in large
                problems, whose standard deviations come from draws.

        Returns:
            The posterior standard deviations, as (*batch, *signal).

        Example:
            >>> unit = pi.IsotropicCov(std=1)
            >>> posterior = pi.Posterior(np.ones((3, 1)), unit, unit)
            >>> posterior.std([3, 4, 5])
            array([0.5])
        """
        rows = partial(self.std_rows, error=require_positive(error, "error"))
        return self._batch(Y).signals(rows, self.A.in_shape)

    def sample(self, Y: ArrayLike | Batch, size: int = 1, rng: RngLike = None) -> Array:
        """Draw signals from the posterior, exactly and independently.

        Args:
            Y: The observations, with any batch axes in front.
            size: How many draws each observation gets.
            rng: A seed or a `numpy.random.Generator`. With None, the draws differ each time.

        Returns:
            The draws, as (size, *batch, *signal).

        Example:
            >>> unit = pi.IsotropicCov(std=1)
            >>> posterior = pi.Posterior(np.ones((3, 1)), unit, unit)
            >>> draws = posterior.sample([3, 4, 5], size=4000, rng=0)
            >>> print(draws.shape, draws.mean().round(1), draws.std().round(1))
            (4000, 1) 3.0 0.5
        """
        batch = self._batch(Y)
        shape = (require_integer(size, "size"), *self.A.in_shape)
        draws = batch.signals(partial(self.draw_rows, count=size, key=random_key(rng)), shape)
        for axis in range(len(batch.batch_shape), 0, -1):
            draws = draws.swapaxes(axis, axis - 1)
        return draws

    def __repr__(self) -> str:
        return f"<Posterior for {self.A!r}>"


def _form_of(prior: Prior) -> Form:
    if prior.form is None:
        raise TypeError(
            f"Only Gaussian and mixture priors have exact posteriors, not {type(prior).__name__}. "
            "Use reconstruct or mala."
        )
    return prior.form


def _paired(prior: Prior, noise: GroupedCov) -> tuple[list[Prior], GroupedCov]:
    """A prior and a noise for each group of rows that share both."""
    if prior.labels is None:
        return prior.members, noise
    pairs, labels = np.unique(prior.labels * len(noise) + noise.labels, return_inverse=True)
    members = prior.members
    priors = [members[group] for group in pairs // len(noise)]
    return priors, GroupedCov([noise[group] for group in pairs % len(noise)], labels, noise.ndim)
