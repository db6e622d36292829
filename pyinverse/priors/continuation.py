"""A prior for signals of one size, continued past their edges."""

import math

import numpy as np

from ..arrays import Array, Shape, require_memory
from ..covariances import DiagonalCov, FullCov, StationaryCov
from ..linalg.semidefinite import symmetrized
from .base import Prior
from .gaussian import GaussianPrior
from .mixture import MixturePrior

Margins = list[tuple[int, int]]  # The samples added before and after, on each axis.

_JITTER = 1e-9  # Of the variance. It keeps the prediction from amplifying rounding errors.


def continued(prior: Prior, shape: Shape, margins: Margins) -> Prior | None:
    """The prior of the larger signal, whose marginal on the inside is `prior`.

    It is None for a prior that is neither Gaussian nor a mixture.
    """
    if prior.form is None:
        return None
    larger = tuple(n + sum(margin) for n, margin in zip(shape, margins, strict=True))
    gaussian = prior.gaussian
    if gaussian is not None and not gaussian.cov.is_dense:
        cov = gaussian.cov
        if cov.lags(shape) is None:
            cov = DiagonalCov(std=np.pad(np.broadcast_to(cov.std, shape), margins, "edge"))
        return GaussianPrior(np.pad(gaussian.mean_of(shape), margins, "edge"), cov)
    form = prior.form.dense(shape)
    require_memory(
        (4 + form.components) * math.prod(larger) ** 2,
        "Continuing the prior outside Y",
        'Fit it with family="stationary".',
    )
    inside = np.pad(np.ones(shape, bool), margins)
    parts = [
        _continued_gaussian(mean, cov, shape, inside)
        for mean, cov in zip(form.means, form.covs, strict=True)
    ]
    if gaussian is not None:
        return GaussianPrior(*parts[0])
    means, covs = zip(*parts, strict=True)
    return MixturePrior(form.weights, np.stack(means), covs)


def _continued_gaussian(
    mean: Array, cov: Array, shape: Shape, inside: Array
) -> tuple[Array, FullCov]:
    """Given the inside, the outside follows the stationary process with the same mean lags."""
    level = mean.mean()
    pattern = mean - level
    # As an image of one row, a line too gets the plain lags, tapered. They predict cautiously.
    plane = (1,) * (len(shape) == 1)
    process = StationaryCov.nearest(cov + np.outer(pattern, pattern), plane + shape, 1)
    joint = process.to_dense(plane + inside.shape)
    known = inside.ravel()
    among_known = joint[np.ix_(known, known)]
    among_known.flat[:: len(mean) + 1] += _JITTER * joint[0, 0] or 1

    predictor = np.empty((inside.size, len(mean)))
    predictor[known] = np.eye(len(mean))
    across = joint[np.ix_(known, ~known)]
    predictor[~known] = np.linalg.solve(among_known, across).T
    matrix = predictor @ cov @ predictor.T
    outside = np.ix_(~known, ~known)
    matrix[outside] += joint[outside] - predictor[~known] @ across
    whole_mean = level + predictor @ pattern
    return whole_mean.reshape(inside.shape), FullCov(symmetrized(matrix), inside.shape)
