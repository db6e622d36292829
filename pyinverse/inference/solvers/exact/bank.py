"""The exact posterior of observations that each have their own kernel, by conjugate gradients."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from ....arrays import Array, row_slices, to_device_of
from ....covariances import Covariance, GroupedCov, group_rows
from ....covariances.spectra import RowMap, circulant
from ....linalg.dense import Cholesky, cholesky
from ....operators import Convolution
from ....operators.real_form import RealForm
from ....operators.structure import Blur
from ....priors import Prior
from ....priors.forms import GaussianForm
from ... import tuning
from ...bank import Bank
from ...bank_choice import has_dense_ends, has_dense_variances
from ...circular import CircularModel, circular_preconditioner
from ...exact_choice import ExactChoice
from ...problem import Problem
from .level import Level
from .posterior import Posterior
from .structured import IterativeSolver
from .variances import dense_variance

# An end is longer than the kernel by this share of the line, within these limits. More room saves
# iterations, and costs set-up.
_END_SHARE = 1 / 64
_END_ROOM = (8, 24)
_RIDGE = 1e-11  # Of the largest entry, so that rounding leaves a block definite.
_CHOICE = ExactChoice("cg", "All signals are solved together by conjugate gradients.")


class _BankSolver(IterativeSolver):
    """It takes as many rows as its operator has kernels."""

    @cached_property
    def stationary(self) -> None:
        return None

    @cached_property
    def level(self) -> Level:
        return Level(self.A)

    @cached_property
    def _precondition(self) -> RowMap | None:
        A = self.A
        if not isinstance(A, Convolution):
            return circular_preconditioner(A, self.prior.cov, self.noise)
        model = CircularModel.of(RealForm(A), self.prior.cov, self.noise)
        assert model is not None
        half = model.observed[..., : model.grid[-1] // 2 + 1]
        inside = circulant(1 / half, model.grid, A.out_shape)
        if not has_dense_ends(A):
            return inside

        def precondition(residual: Array) -> Array:
            factorise = partial(_end_factors, A, self.prior.cov, self.noise, residual)
            step = inside(residual)
            for end, factor in self.cache.get_or_make("ends", factorise):
                step[:, end] += factor.solve(residual[:, end])
            return step

        return precondition

    def drawn_variances(self, draws: int, like: Array) -> Array:
        """Each draw of the signal and the noise serves all rows."""
        squares: Array = sum(self.errors([[0, k]], like, rough=True) ** 2 for k in range(draws))
        return squares / draws


def _end_factors(
    A: Convolution, prior: Covariance, noise: Covariance, like: Array
) -> list[tuple[slice, Cholesky]]:
    """Of Cy on each end of a line. Beside a known outside it is far from stationary, and a
    circulant alone would take several times the iterations."""
    width = A.kernel.shape[-1] + int(np.clip(_END_SHARE * A.shape[0], *_END_ROOM))
    short = Blur(A).resized((width + 2 * A.kernel.shape[-1],))
    signal = prior.multiplier(short.in_shape)
    floor = noise.to_dense(width)
    factors = []
    for end in (slice(width), slice(-width, None)):
        units = np.eye(short.shape[0])[end, None]
        columns = short(signal(short.adjoint(units)))[..., end].swapaxes(0, 1)
        ridge = _RIDGE * columns.max(axis=(1, 2), keepdims=True) * np.eye(width)
        factors.append((end, cholesky(to_device_of(columns + floor + ridge, like))))
    return factors


class BankPosterior(Posterior):
    """For stationary signals and noise. Its `A` is the first observation's."""

    def __init__(
        self, bank: Bank, prior: Prior | list[Prior], noise: GroupedCov, **options: Any
    ) -> None:
        super().__init__(bank.operator(0), prior, noise, **options)
        self._bank = bank

    def _choice(self, group: int) -> ExactChoice:
        return _CHOICE

    def _parts(self, first: int, count: int) -> Iterator[tuple[int, Any, Any, dict[str, Array]]]:
        labels = self.noise.labels[first : first + count]
        for group, members in [(0, slice(None))] if len(self.noise) == 1 else group_rows(labels):
            numbers = np.arange(count)[members]
            form = self.prior_of(group).form
            assert isinstance(form, GaussianForm)
            for part in row_slices(numbers, sum(self.A.shape)):
                A = self._bank.operator(first + numbers[part])
                solver = _BankSolver(A, form, self.noise[group], _CHOICE, self.iterations, self.tol)
                yield group, solver, numbers[part], {}
                self.converged &= solver.converged

    def _level_under(self, solver: _BankSolver) -> Level:
        return solver.level

    def variance_rows(self, y: Array, first: int, error: float = tuning.STD_ERROR) -> Array:
        variance = np.empty((len(y), self.A.shape[1]), like=y)
        for _, solver, rows, _ in self._parts(first, len(y)):
            if has_dense_variances(self.A):
                operators = map(self._bank.operator, (first + rows).tolist())
                found = np.stack(
                    [dense_variance(A, solver.prior.cov, solver.noise) for A in operators]
                )
            else:
                found = solver.drawn_variances(tuning.variance_draws(error), y)
            variance[rows] = to_device_of(found, y).reshape(len(rows), -1)
        return variance


def posterior_of(
    problem: Problem, prior: Prior | list[Prior], noise: GroupedCov, **options: Any
) -> Posterior:
    """It takes the options of `Posterior`."""
    if problem.bank is None:
        return Posterior(problem.A, prior, noise, **options)
    return BankPosterior(problem.bank, prior, noise, **options)
