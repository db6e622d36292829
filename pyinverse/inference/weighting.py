"""Weights and missing samples, which become part of the operator so that no solver sees them.

``y = A x + e``, where ``√w × e`` has the noise's model, is ``√w y = √w A x + √w e`` on the samples
that are there. Observations with different weights have different operators, and are solved apart.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..backends.batch import as_batch
from ..covariances import Covariance, DiagonalCov, GroupedCov
from ..likelihoods import Likelihood
from ..operators import Diagonal, Mask, Operator
from .arguments import Controls
from .each import Solve, solve_each
from .problem import Problem
from .result import Result


def solve_weighted(problem: Problem, controls: Controls, solve: Solve) -> Result:
    """`solve` is given only problems without weights."""
    weights = problem.weights
    if weights is None:
        return solve(problem, controls)
    if len(weights) == 1:
        return _solve_shared(problem, weights[0], controls, solve)
    return solve_each(problem, controls, partial(solve_weighted, solve=solve))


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
