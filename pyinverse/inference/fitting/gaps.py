"""Fits that need whole observations, where samples are missing."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from ...arrays import Array, Batch, as_batch, to_device_of
from ...operators.gaps import GapFiller
from ...operators.structure import Blur
from .. import tuning
from ..problem import Problem
from ..solvers.exact.posterior import Posterior

_Fit = TypeVar("_Fit")


def fit_across_gaps(
    problem: Problem, fit: Callable[[Batch], _Fit], posterior: Callable[[_Fit], Posterior]
) -> _Fit:
    """Gaps are drawn from the last fit, in turn with refitting."""
    blur = problem.blur
    assert blur is not None
    if blur.mask is None:
        return fit(problem.Y)

    def fit_filled(fill: Callable[[Array, int], Array]) -> _Fit:
        return fit(as_batch(problem.Y.signals(fill, blur.grid), "Y", blur.grid))

    filler = GapFiller(blur.mask)
    fitted = fit_filled(lambda y, first: filler.about_level(y))
    for turn in range(tuning.gap_fills(1 - blur.coverage)):
        fitted = fit_filled(partial(_redrawn, blur, posterior(fitted), turn))
    return fitted


def _redrawn(blur: Blur, posterior: Posterior, turn: int, y: Array, first: int) -> Array:
    assert blur.mask is not None
    y = y.astype(np.float64)
    x = posterior.draw_rows(y, first, 1, key=turn).reshape(-1, *posterior.A.in_shape)
    labels = posterior.noise.labels[first : first + len(y)].tolist()
    noise = [
        posterior.noise[label].unmasked.sample(blur.grid, rng=[turn, 1, first + row])
        for row, label in enumerate(labels)
    ]
    guess = blur.convolution(x) + to_device_of(np.stack(noise), y)
    # An offset that the kernel cannot pass is no part of x.
    misfit = y - blur.mask(guess)
    offset = misfit.mean(axis=1, keepdims=True)
    return guess + blur.mask.adjoint(misfit - offset) + offset.reshape(-1, *[1] * len(blur.grid))
