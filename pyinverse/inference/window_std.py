"""The standard deviation of the default call's estimate, which is worked out on first use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, to_device_of
from ..backends.arithmetic import row_means
from . import tuning
from .choice import Model
from .linear import doubted_std
from .problem import Problem
from .solvers.periodic.bank_variance import bank_variance
from .solvers.periodic.estimates import Estimate
from .solvers.periodic.uncertainty import variance_factor
from .solvers.periodic.window import Window
from .survey import Survey


@dataclass(frozen=True)
class Solved:
    """A block of the batch, with an entry for each of its groups."""

    estimates: list[Estimate]  # On the periodic grid, and so no part of the caller's result.
    outliers: Array | None


def std_source_of(
    problem: Problem, found: Survey, models: list[Model], solved: Any
) -> Callable[[], Array]:
    return partial(_std, problem, replace(found), models, solved)  # A copy keeps no window.


def _std(problem: Problem, found: Survey, models: list[Model], solved: Any) -> Array:
    posterior = found.blind.posterior(problem)

    def block_std(y: Array, first: int, block: Solved) -> Array:
        factor = _variance_factor(found, models, y, first, block)
        if problem.bank is not None:
            return _bank_std(found, factor, y, first)
        return doubted_std(posterior, found.blind.doubts, factor, y, first)

    stds = problem.Y.advance(block_std, solved)
    return problem.Y.signals_of(stds, lambda std: std, problem.A.in_shape)


def _variance_factor(
    found: Survey, models: list[Model], like: Array, first: int, block: Solved
) -> Array:
    """On the stationary model's variance. It needs only the estimates, so the caller may have
    changed Y since."""
    frame = found.frame
    factor = np.ones_like(like, shape=(len(like), *frame.blur.convolution.in_shape))
    for (group, rows), own in zip(found.groups(first, len(like)), block.estimates, strict=True):
        model = models[group]
        if model.is_gaussian and block.outliers is None:
            continue
        weights = found.weights(group, None if block.outliers is None else block.outliers[rows])
        seen = own.x[(slice(None), *map(slice, frame.shape))]
        window = Window.predicted_by(
            found.spectra(group, frame.kernel_of(rows, first), seen), own.x, weights
        )
        window = window.with_model(model.likelihood, None)
        # The stationary variance already allows for the weights that all rows share.
        factor[rows] = frame.cropped(variance_factor(window, own.x, found.weights(group, None)))
        if model.prior is None and model.likelihood is None:
            # One filter serves the whole record, so quiet places gain little from being so.
            factor[rows] = np.maximum(factor[rows], 1)
    return factor


def _bank_std(found: Survey, factor: Array, y: Array, first: int) -> Array:
    """As `doubted_std`, for rows that each have their own kernel."""
    frame = found.frame
    gridded = frame.gridded(y)
    numbers = np.arange(first, first + len(y), like=y)
    std = np.empty_like(factor)
    for group, rows in found.groups(first, len(y)):
        spectra = found.spectra(group, frame.kernel_of(rows, first), gridded)
        blur = spectra.blur
        variance = bank_variance(spectra, found.weights(group, None), y, numbers[rows])
        variance = frame.cropped(variance) * factor[rows] + float(found.blind.doubts[group])
        is_doubted = ~spectra.sees_level & (blur.level_shares > tuning.INVISIBLE_LEVEL)
        passed = to_device_of(np.where(is_doubted, blur.summed(blur.kernel), np.inf), y)
        variance += tuning.LEVEL_CHANCE * (row_means(gridded[rows]) / passed) ** 2
        std[rows] = np.sqrt(variance)
    return std
