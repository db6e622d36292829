"""Weights and missing samples, which become part of the operator so that no solver sees them.

``y = A x + e``, where ``√w × e`` has the noise's model, is ``√w y = √w A x + √w e`` on the samples
that are there. Observations with different weights have different operators, and are solved apart.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Batch, as_array, as_batch
from ..covariances import Covariance, DiagonalCov, GroupedCov, IsotropicCov
from ..likelihoods import GaussianNoise, Likelihood
from ..operators import Diagonal, Mask, Operator
from ..priors import joined_priors
from .arguments import Controls
from .calibration import Calibration
from .problem import Problem
from .result import Result

Solve = Callable[[Problem, Controls], Result]


def solve_weighted(problem: Problem, controls: Controls, solve: Solve) -> Result:
    """`solve` is given only problems without weights."""
    weights = problem.weights
    if weights is None:
        return solve(problem, controls)
    if len(weights) == 1:
        return _solve_shared(problem, weights[0], controls, solve)
    count = problem.Y.count
    if (
        problem.likelihood is None
        and problem.groups is not None
        and problem.groups.max() < count - 1
    ):
        raise ValueError(
            "Signals with different gaps or weights each get their own noise. Leave groups out."
        )
    y = problem.Y.rows()
    own = replace(controls, out=None)
    parts = [
        _solve_shared(_one_row(problem, y, row), weights[row], own, solve) for row in range(count)
    ]
    return _joined(problem, parts, controls)


def _solve_shared(problem: Problem, weights: Array, controls: Controls, solve: Solve) -> Result:
    keep = weights > 0
    mask = None if keep.all() else Mask(keep)
    kept = weights if mask is None else weights[keep]
    root = None if (kept == 1).all() else np.sqrt(kept)
    A = problem.A
    Y = problem.Y
    for factor in (mask, None if root is None else Diagonal(root)):
        if factor is not None:
            A = factor @ A
            Y = as_batch(Y.signals(partial(_apply, factor), A.out_shape), "Y", A.out_shape)
    likelihood = None if problem.likelihood is None else problem.likelihood.weighted(mask, root)
    result = solve(replace(problem, A=A, Y=Y, likelihood=likelihood, weights=None), controls)
    if root is not None:
        result.posterior = None  # It would take a later batch as already weighted.
    if problem.likelihood is not None and problem.is_gaussian:
        result.noise = problem.likelihood.public()
    elif mask is not None and not isinstance(result.noise, Likelihood):
        result.noise = _on_whole_grid(result.noise, mask)
    return result


def _apply(operator: Operator, y: Array, first: int) -> Array:
    return operator(y)


def _on_whole_grid(noise: Covariance | GroupedCov, mask: Mask) -> Covariance | GroupedCov:
    def unmasked(cov: Covariance) -> Covariance:
        if isinstance(cov, DiagonalCov):  # Gaps have no level of their own, so they take the mean.
            return DiagonalCov(var=np.where(mask.keep, mask.adjoint(cov.var), cov.var.mean()))
        return cov.unmasked

    if isinstance(noise, Covariance):
        return unmasked(noise)
    members = [unmasked(noise[group]) for group in range(len(noise))]
    return GroupedCov(members, noise.labels, mask.keep.ndim)


def _one_row(problem: Problem, y: Array, row: int) -> Problem:
    likelihood = None if problem.likelihood is None else problem.likelihood.for_rows(row, 1)
    known = problem.covariance
    if known is not None:
        likelihood = GaussianNoise(problem.grouped([known[known.labels[row]]], np.zeros(1, int)))
    return replace(
        problem,
        Y=Batch(y[row], "Y", problem.Y.shape),
        prior=None if problem.prior is None else problem.prior.for_rows(row, 1),
        likelihood=likelihood,
        groups=None,
        initial=None if problem.initial is None else problem.initial[row : row + 1],
        calibration=problem.calibration and problem.calibration.for_rows(row, 1),
    )


def _stacked(problem: Problem, signals: list[Array | None], out: Array | None = None) -> Array:
    def block(y: Array, first: int) -> Array:
        return np.stack([as_array(signal, "x") for signal in signals[first : first + len(y)]])

    return problem.Y.signals(block, problem.A.in_shape, out)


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
