"""The mode under noise that is not Gaussian, by a sequence of weighted Gaussian posteriors.

Each observation has weights of its own, so they are solved one at a time.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, to_host
from ...covariances import GroupedCov
from ...likelihoods import Likelihood
from ...operators import Diagonal, Operator
from ...priors import Prior
from ...progress import Progress
from .exact.posterior import Posterior

_UNIT_NOISE = GroupedCov(np.ones(1), np.zeros(1, int))


@dataclass(frozen=True)
class Reweighted:
    """The solution for a block of the batch."""

    x: Array
    iterations: int  # The most that a row took.
    change: float  # The largest last move of a prediction, in the noise's standard deviations.
    solves_converged: bool
    method: str  # Of the Gaussian solves.
    reason: str  # For that method.


@dataclass(frozen=True)
class Reweighting:
    A: Operator
    prior: Prior
    likelihood: Likelihood
    method: str
    iterations: int
    tol: float
    report: Progress

    def solve(self, y: Array, first: int, start: Array) -> Reweighted:
        rows = [
            self._solve_row(y[row : row + 1], first + row, start[row : row + 1])
            for row in range(len(y))
        ]
        return Reweighted(
            x=np.concatenate([row.x for row in rows]).astype(y.dtype, copy=False),
            iterations=max(row.iterations for row in rows),
            change=max(row.change for row in rows),
            solves_converged=all(row.solves_converged for row in rows),
            method=rows[0].method,
            reason=rows[0].reason,
        )

    def _solve_row(self, y: Array, row: int, x: Array) -> Reweighted:
        likelihood = self.likelihood.for_rows(row, 1)
        y = y.astype(np.float64)
        prediction = self.A(x.astype(np.float64))
        last_move = np.zeros_like(y)
        damping = 1.0
        for iteration in range(1, self.iterations + 1):  # noqa: B007
            quadratic = likelihood.quadratic(y, prediction)
            assert quadratic.weights is not None
            root = np.sqrt(quadratic.weights)
            posterior = self._posterior(row, root)
            x = posterior.mean_rows(root * quadratic.data, 0)
            move = self.A(x) - prediction
            change = float(np.sqrt(np.mean(quadratic.weights * move**2)))
            if change <= self.tol:
                break
            # A move that undoes the last one shows that the quadratic was too flat.
            reverses = float((quadratic.weights * move * last_move).sum()) < 0
            damping = damping / 2 if reverses else min(1.0, 1.5 * damping)
            prediction += damping * move
            last_move = move
        self.report.step(change=change)
        return Reweighted(
            x=x,
            iterations=iteration,
            change=change,
            solves_converged=posterior.converged,
            method=posterior.method,
            reason=posterior.reason,
        )

    def _posterior(self, row: int, root: Array) -> Posterior:
        weighted = Diagonal(to_host(root[0])) @ self.A
        return Posterior(weighted, self.prior.for_rows(row, 1), _UNIT_NOISE, method=self.method)

    def std(self, y: Array, first: int, mode: Array) -> Array:
        """Of the Gaussian posterior that has the likelihood's information at the `mode`."""
        likelihood = self.likelihood.for_rows(first, len(y))
        prediction = self.A(mode)
        information = likelihood.information(y, prediction)
        working = prediction - likelihood.gradient(y, prediction) / information
        std = np.empty_like(mode)
        for row in range(len(y)):
            root = np.sqrt(information[row : row + 1])
            posterior = self._posterior(first + row, root)
            std[row] = posterior.std_rows(root * working[row], 0).reshape(self.A.in_shape)
        return std
