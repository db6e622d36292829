"""Takes a fitted baseline off the observations, so that no solver sees one."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array, as_array, to_device_of, to_host
from ..arrays.kinds import is_distributed
from ..backends.batch import as_batch
from ..operators import Operator
from ..operators.structure import blur_of
from . import tuning
from .bank import Bank
from .fitting.baseline import fit_baseline
from .problem import Problem


def without_baseline(problem: Problem, kind: str) -> tuple[Problem, Array]:
    """The problem that is left, and the baseline, shaped like Y."""
    Y = problem.Y
    if len(Y.shape) > 3:
        raise ValueError(f"baseline needs observations of one to three axes, not {Y.shape}.")
    floor = None
    if problem.bounds is not None and np.isfinite(problem.bounds.low).all():
        floor = np.broadcast_to(problem.bounds.low, problem.A.in_shape)
    fit = partial(_baselines, problem.A, problem.bank, kind, problem.weights, floor)
    baseline = Y.signals(fit, Y.shape)
    plain = baseline if is_distributed(baseline) else as_array(baseline, "baseline")
    rest = Y.array.astype(Y.dtype) - plain
    likelihood = problem.likelihood
    if likelihood is not None and not problem.is_gaussian:
        likelihood = likelihood.without_baseline(float(plain.mean()))
    batch = as_batch(rest, "Y", Y.shape)
    batch.original = Y.original  # Results come back as the caller's kind.
    return replace(problem, Y=batch, likelihood=likelihood, baseline=None), baseline


def _alike(A: Operator) -> Array:
    """(kernels, axes): how many neighbours may be averaged without losing the signal's gaps."""
    blur = blur_of(A)
    if blur is None or blur.mask is not None:
        return np.ones((1, len(A.out_shape)), int)
    ndim = len(blur.grid)
    kernel = blur.convolution.kernel
    energy = kernel.reshape(-1, *kernel.shape[-ndim:]) ** 2
    axes = range(1, ndim + 1)
    profiles = [energy.sum(tuple(set(axes) - {axis})) for axis in axes]
    widths = np.transpose([own.sum(axis=1) / own.max(axis=1) for own in profiles])
    return np.ceil(tuning.BASELINE_SMOOTHING * widths).astype(int)


def _baselines(
    A: Operator,
    bank: Bank | None,
    kind: str,
    weights: Array | None,
    floor: Array | None,
    y: Array,
    first: int,
) -> Array:
    """Takes no `Problem`, which would bring the whole batch to each Dask worker."""
    if bank is not None:
        A = bank.operator(slice(first, first + len(y)))
    rows = to_host(y).astype(np.float64) - (0 if floor is None else A(floor))
    alike = _alike(A)
    fitted = [
        fit_baseline(
            row,
            None if weights is None else weights[min(first + number, len(weights) - 1)],
            kind,
            floor is not None,
            tuple(alike[number % len(alike)].tolist()),
        )
        for number, row in enumerate(rows)
    ]
    return to_device_of(np.stack(fitted), y, y.dtype)
