"""Fits that need whole observations, where samples are missing."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...arrays import Array, Batch, to_device_of
from ...backends.arithmetic import row_means
from ...backends.batch import as_batch
from ...backends.fourier import filtered
from ...backends.random import philox_normals
from ...covariances import group_rows
from ...operators.gaps import GapFiller
from .. import tuning
from ..problem import Problem
from ..solvers.exact.posterior import Posterior
from ..solvers.periodic.border import Border
from ..solvers.periodic.grid import beside
from ..solvers.periodic.window import Spectra


def fit_across_gaps[Fitted](
    problem: Problem, fit: Callable[[Batch], Fitted], posterior: Callable[[Fitted], Posterior]
) -> Fitted:
    """Gaps are drawn from the last fit, in turn with refitting."""
    blur = problem.blur
    Y = problem.Y
    assert blur is not None
    if blur.mask is None:
        return fit(Y)

    def fit_filled() -> Fitted:
        return fit(as_batch(Y.signals_of(filled, lambda y: y, blur.grid), "Y", blur.grid))

    filler = GapFiller(blur.mask)
    filled = Y.advance(lambda y, first, _: filler.about_level(y))
    fitted = fit_filled()
    for _ in range(tuning.gap_fills(1 - blur.coverage)):
        filled = Y.advance(partial(_redrawn, problem, posterior(fitted)), filled)
        fitted = fit_filled()
    return fitted


def _redrawn(problem: Problem, posterior: Posterior, y: Array, first: int, before: Array) -> Array:
    """A draw of the whole observation, plus the conditional mean of its gap to the real one.

    Each turn takes the same random numbers, so that its solve starts close to its answer.
    """
    blur = problem.blur
    assert blur is not None
    assert blur.mask is not None
    extra = to_device_of(np.where(blur.mask.keep, 0, np.inf)[None], y)
    numbers = np.arange(first, first + len(y), like=y)
    filled = np.empty_like(before)
    for group, rows in group_rows(posterior.noise.labels[first : first + len(y)]):
        form = posterior.prior_of(group).gaussian
        assert form is not None
        noise = posterior.noise[group].unmasked
        spectra = Spectra(problem.kernel_of(rows, first), blur.grid, form.cov, noise, y)
        periodic = spectra.blur
        template = np.empty((len(numbers[rows]), *periodic.grid), y.dtype, like=y)
        white = philox_normals(template, 0, 0, numbers[rows])
        drawn = filtered(white, beside(spectra.precision**-0.5, y), out=blur.grid)
        if form.mean.any():
            drawn += to_device_of(blur.convolution(form.mean_of(posterior.A.in_shape)), y, y.dtype)
        drawn += row_means(before[rows] - drawn).astype(y.dtype)  # Any level or offset.
        border = Border(periodic, spectra.precision, y, extra)
        rest = border.fill(periodic.embedded(before[rows] - drawn), None, tuning.REDRAW_ITERATIONS)
        filled[rows] = np.where(extra > 0, drawn + rest[periodic.seen], before[rows])
    return filled
