"""Observations whose operators differ, solved one by one and joined into one result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Batch, as_array
from ..covariances import Covariance, GroupedCov, IsotropicCov
from ..likelihoods import GaussianNoise, Likelihood
from ..priors import joined_priors
from .arguments import Controls
from .calibration import Calibration
from .problem import Problem
from .result import Result

Solve = Callable[[Problem, Controls], Result]


def solve_each(problem: Problem, controls: Controls, solve: Solve) -> Result:
    """`solve` is given each observation with its own kernel and its own weights."""
    count = problem.Y.count
    if (
        problem.likelihood is None
        and problem.groups is not None
        and problem.groups.max() < count - 1
    ):
        unlike = "gaps or weights" if problem.bank is None else "kernels, under these settings,"
        raise ValueError(
            f"Signals with different {unlike} each get their own noise. Leave groups out."
        )
    y = problem.Y.rows()
    own = replace(controls, out=None, kept=())
    parts = [solve(_one_row(problem, y, row), own) for row in range(count)]
    return _joined(problem, parts, controls)


def _one_row(problem: Problem, y: Array, row: int) -> Problem:
    likelihood = None if problem.likelihood is None else problem.likelihood.for_rows(row, 1)
    known = problem.covariance
    if known is not None:
        likelihood = GaussianNoise(problem.grouped([known[known.labels[row]]], np.zeros(1, int)))
    weights = problem.weights
    return replace(
        problem,
        A=problem.operator_of(row),
        bank=None,
        is_one_of_many=problem.bank is not None,
        weights=weights if weights is None or len(weights) == 1 else weights[row : row + 1],
        Y=Batch(y[row], "Y", problem.Y.shape),
        prior=None if problem.prior is None else problem.prior.for_rows(row, 1),
        likelihood=likelihood,
        groups=None,
        initial=None if problem.initial is None else problem.initial[row : row + 1],
        calibration=problem.calibration and problem.calibration.for_rows(row, 1),
    )


def _stacked(problem: Problem, signals: list[Any], out: Array | None = None) -> Array:
    def block(y: Array, first: int) -> Array:
        return np.stack([as_array(signal, "x") for signal in signals[first : first + len(y)]])

    return problem.Y.signals(block, tuple(signals[0].shape), out)


def _stacked_std(problem: Problem, parts: list[Result]) -> Array:
    return _stacked(problem, [part.std for part in parts])


def _joined(problem: Problem, parts: list[Result], controls: Controls) -> Result:
    """The method, the reason and the diagnostics are the first observation's."""
    each = np.arange(len(parts))
    noises: list[Any] = [part.noise for part in parts]
    likelihood = problem.likelihood
    noise: Likelihood | Covariance | GroupedCov
    if likelihood is None:
        # Counts with a gain for each observation have no object, so their mean variance stands in.
        covs = [n if isinstance(n, Covariance) else IsotropicCov(std=n.std) for n in noises]
        noise = problem.grouped(covs, each)
    else:
        noise = (likelihood if problem.is_gaussian else likelihood.joined(noises)).public()
    prior = problem.prior
    if prior is None or prior.is_open:
        prior = joined_priors([part.prior for part in parts if part.prior], each)
    has_std = all(part.std_source is not None for part in parts)
    return replace(
        parts[0],
        x=_stacked(problem, [part.x for part in parts], controls.out),
        noise=noise,
        converged=all(part.converged for part in parts),
        posterior=None,
        std_source=partial(_stacked_std, problem, parts) if has_std else None,
        prior=prior,
        calibration=Calibration.joined([part.calibration for part in parts]),
    )
