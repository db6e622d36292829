"""Takes a fitted baseline off the observations, so that no solver sees one."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array, Shape, as_array, as_batch, to_device_of, to_host
from ..arrays.kinds import is_distributed
from . import tuning
from .fitting.baseline import fit_baseline
from .problem import Problem


def without_baseline(problem: Problem, kind: str) -> tuple[Problem, Array]:
    """The problem that is left, and the baseline, shaped like Y."""
    Y = problem.Y
    if len(Y.shape) > 3:
        raise ValueError(f"baseline needs observations of one to three axes, not {Y.shape}.")
    floor = None
    if problem.bounds is not None and np.isfinite(problem.bounds.low).all():
        floor = problem.A(np.broadcast_to(problem.bounds.low, problem.A.in_shape))
    fit = partial(_baselines, kind, problem.weights, floor, _alike(problem))
    baseline = Y.signals(fit, Y.shape)
    plain = baseline if is_distributed(baseline) else as_array(baseline, "baseline")
    rest = Y.array.astype(Y.dtype) - plain
    likelihood = problem.likelihood
    if likelihood is not None and not problem.is_gaussian:
        likelihood = likelihood.without_baseline(float(plain.mean()))
    batch = as_batch(rest, "Y", Y.shape)
    batch.original = Y.original  # Results come back as the caller's kind.
    return replace(problem, Y=batch, likelihood=likelihood, baseline=None), baseline


def _alike(problem: Problem) -> Shape:
    """How many neighbours along each axis may be averaged without losing the signal's gaps."""
    blur = problem.blur
    if blur is None or blur.mask is not None:
        return (1,) * len(problem.Y.shape)
    energy = blur.convolution.kernel**2
    widths = []
    for axis in range(energy.ndim):
        profile = np.moveaxis(energy, axis, 0).reshape(energy.shape[axis], -1).sum(axis=1)
        widths.append(math.ceil(tuning.BASELINE_SMOOTHING * profile.sum() / profile.max()))
    return tuple(widths)


def _baselines(
    kind: str, weights: Array | None, floor: Array | None, alike: Shape, y: Array, first: int
) -> Array:
    rows = to_host(y).astype(np.float64) - (0 if floor is None else floor)
    fitted = [
        fit_baseline(
            row,
            None if weights is None else weights[min(first + number, len(weights) - 1)],
            kind,
            floor is not None,
            alike,
        )
        for number, row in enumerate(rows)
    ]
    return to_device_of(np.stack(fitted), y, y.dtype)
