"""A blind fit under a complex convolution whose samples have gaps or weights.

As in `gaps.py`, the gaps are drawn from the last fit, in turn with refitting. Weighted samples are
brought to even gain, where the noise's level is uneven but its spectrum is still flat.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Array, to_device_of
from ...backends.batch import as_batch
from ...backends.random import philox_normals
from ...covariances import Covariance, GroupedCov, IsotropicCov, group_rows, masked
from ...covariances.circular import complex_filter
from ...operators import Convolution, Mask
from ...operators.real_form import RealForm, SampledComplexBlur
from .. import tuning
from ..circular import CircularModel
from ..problem import Problem
from ..solvers.exact.circular import about_levels, unseen_samples, window_model
from .blind import BlindFit
from .blind_complex import fit_complex_spectra
from .families import ISOTROPIC
from .loudness import louder
from .scoring import Fit


def fit_across_complex_gaps(problem: Problem, sampled: SampledComplexBlur) -> Fit[BlindFit]:
    weights = sampled.weights
    is_seen = weights >= tuning.FAINT_GAIN**2 * np.median(weights[weights > 0])
    has_only_gaps = bool(np.isin(weights, (0, 1)).all())
    inflation = float(np.mean(1 / weights[is_seen]))
    even = replace(problem, A=RealForm(sampled.convolution), likelihood=None)
    if not has_only_gaps:
        even = replace(even, family=ISOTROPIC)
    if (known := problem.covariance) is not None:
        noises = [_at_even_gain(known[group], inflation) for group in range(len(known))]
        even = even.with_noise(even.grouped(noises, known.labels))

    def first_guess(y: Array, first: int, _: None) -> Array:
        return about_levels(sampled.on_grid(y.astype(np.float64)), is_seen, weights.shape[1:])

    Y = problem.Y
    shape = weights.shape
    filled = Y.advance(first_guess)
    watched = slice(None, None, -(-Y.count // tuning.CHECKED_ROWS))
    spectra = None
    for _ in range(tuning.MOST_COMPLEX_FILLS):
        whole = Y.signals_of(filled, lambda rows: rows[(slice(None), *map(slice, shape))], shape)
        fit = fit_complex_spectra(
            replace(even, Y=as_batch(whole, "Y", shape)), sampled.convolution.kernel
        )
        labels = fit.value.noise.labels
        models = _models(sampled.convolution, fit.value)
        last, spectra = spectra, np.log([models[group].observed for group in labels[watched]])
        if is_seen.all() or (last is not None and abs(spectra - last).mean() < tuning.SETTLED_FILL):
            break
        filled = Y.advance(partial(_redrawn, models, labels, is_seen), filled)

    mask = Mask(weights > 0) if has_only_gaps else None
    noise = _as_observed(problem, fit.value.noise, inflation, mask)
    return replace(fit, value=replace(fit.value, noise=noise))


def _at_even_gain(noise: Covariance, inflation: float) -> Covariance:
    if not noise.is_independent:
        return noise.unmasked
    return IsotropicCov(var=inflation * np.mean(noise.std**2))


def _as_observed(
    problem: Problem, fitted: GroupedCov, inflation: float, mask: Mask | None
) -> GroupedCov:
    labels = fitted.labels
    if (known := problem.covariance) is not None:
        firsts = np.unique(labels, return_index=True)[1]
        return problem.grouped([known[group] for group in known.labels[firsts]], labels)
    noises = [masked(louder(fitted[group], 1 / inflation), mask) for group in range(len(fitted))]
    return problem.grouped(noises, labels)


def _models(blur: Convolution, fit: BlindFit) -> list[CircularModel]:
    forms = [prior.gaussian for prior in fit.prior.members]
    return [window_model(blur, form.cov, fit.noise[g]) for g, form in enumerate(forms) if form]


def _redrawn(
    models: list[CircularModel], labels: Array, is_seen: Array, y: Array, first: int, before: Array
) -> Array:
    """On the whole grid: a draw, plus the conditional mean of its gap to the observation.

    Each turn takes the same random numbers, so that its solve starts close to its answer.
    """
    grid = models[0].grid
    extra = to_device_of(np.where(is_seen, 0, np.inf)[None], y)
    numbers = np.arange(first, first + len(y), like=y)
    filled = about_levels(before, np.ones(before.shape[1:]), grid)
    for group, rows in group_rows(labels[first : first + len(y)]):
        model = models[group]
        own = filled[rows]
        white = philox_normals(own, 0, 0, numbers[rows])
        drawn = complex_filter(np.sqrt(model.observed), grid)(white)
        unseen = unseen_samples(model, extra)
        filled[rows] = own + unseen.correction(own - drawn, None, tuning.REDRAW_ITERATIONS)[0]
    return filled
