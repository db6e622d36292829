"""Point estimates of a window, by the method that each prior's capabilities call for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ....arrays import Array, to_host
from ....arrays.convert import FLOAT64
from ....backends.arithmetic import converted, row_means, squared_distances
from ....priors import Prior
from ....priors.terms import Differences, Proximal, Term, per_row
from ....progress import Progress
from ... import tuning
from ..splitting import alternate
from .data_step import PeriodicDataStep
from .multiplicative import multiplicative_path
from .window import GaussianStep, Window


@dataclass(frozen=True)
class Estimate:
    x: Array  # (rows, *grid)
    method: str
    iterations: int
    converged: bool = True


@dataclass(frozen=True)
class Effort:
    """None leaves a setting to the method."""

    iterations: int | None = None  # Of ADMM.
    tol: float | None = None
    calls: int | None = None  # Of a denoiser.


def estimate(window: Window, prior: Prior | None, effort: Effort, report: Progress) -> Estimate:
    """A `prior` of None is the window's own stationary one."""
    if prior is None and window.bounds is None:
        return _reweighted(window)
    if prior is None or prior.has_convex_terms:
        return _by_splitting(window, prior, effort, report)
    if prior.multiplicative_steps is not None:
        (x,) = multiplicative_path(window, prior.grain, [prior.multiplicative_steps], report)
        return Estimate(x, "multiplicative", prior.multiplicative_steps)
    return _by_continuation(window, prior, effort.calls or tuning.DENOISER_CALLS, report)


def estimates(window: Window, priors: list[Prior], effort: Effort) -> Iterator[Array]:
    """For variants of one prior. Those that differ only in their steps share a run."""
    silent = Progress("", None)
    steps = [prior.multiplicative_steps for prior in priors if prior.multiplicative_steps]
    if steps:
        return multiplicative_path(window, priors[0].grain, steps, silent)
    return (estimate(window, prior, effort, silent).x for prior in priors)


def _reweighted(window: Window) -> Estimate:
    x = window.pilot.x
    step = GaussianStep(window, window.pilot.filled)
    rounds = 0 if window.likelihood is None else tuning.WINDOW_REWEIGHTINGS
    if not rounds and len(window.blur.shape) > 1:  # A pilot leaves the border's corners rough.
        x = step.solve_stationary(window.y, None)
    for _ in range(rounds):
        x = step.solve_stationary(window.predicted(x), tuning.REFILL_ITERATIONS)
    return Estimate(x, "periodic", rounds)


def _by_splitting(
    window: Window, prior: Prior | None, effort: Effort, report: Progress
) -> Estimate:
    terms = _terms(window, prior)
    x = window.pilot.x
    levels = row_means(x)
    spread = math.sqrt(float(squared_distances(x, levels, 1).sum())) or 1.0
    tol = effort.tol or _tolerance(window, terms, spread)
    if effort.tol is None and _rounding_exceeds(x, levels, tol * spread):
        window = replace(window, y=converted(window.y, FLOAT64))
    step = PeriodicDataStep(window, terms, has_gaussian_prior=prior is None)
    limit = effort.iterations or tuning.WINDOW_ADMM_ITERATIONS[x.ndim - 2]
    solution = alternate(step, terms, window.pilot.x, tol=tol, iterations=limit, report=report)
    settled = solution.change <= tol
    return Estimate(converted(solution.x, x.dtype), "admm", solution.iterations, settled)


def _rounding_exceeds(x: Array, levels: Array, move: float) -> bool:
    """Under a high level in float32 it may, and would then keep the signals moving."""
    if x.dtype == FLOAT64:
        return False
    size = float(np.linalg.norm(to_host(levels))) * math.sqrt(x[0].size)
    return tuning.ROUNDED_MOVE * float(np.finfo(x.dtype).eps) * size > move


def _terms(window: Window, prior: Prior | None) -> list[Term]:
    spectra = window.spectra
    bounds = window.bounds
    ndim = len(window.blur.grid)
    if prior is None:
        return [] if bounds is None else [bounds.term(per_row(1 / spectra.error_variance, ndim))]
    terms = prior.terms(spectra.scale)
    if bounds is not None:
        terms = bounds.added_to(terms, spectra.scale)
    first = terms[0]
    if ndim == 1 and isinstance(first.transform, Differences):
        free = partial(_with_free_border, first.proximal, window.blur.in_shape[0])
        terms[0] = replace(first, proximal=free)
    share = tuning.PENALTY_SHARE if first.acts_on_signal else tuning.DIFFERENCE_SHARE[ndim - 1]
    return [term.with_penalty_share(share) for term in terms]


def _with_free_border(proximal: Proximal, length: int, differences: Array, penalty: Array) -> Array:
    """Past the signal's `length` they cost nothing. They would tie its end to its start."""
    shrunk = proximal(differences, penalty)
    shrunk[..., length - 1 :] = differences[..., length - 1 :]
    return shrunk


def _tolerance(window: Window, terms: list[Term], spread: float) -> float:
    """A move that is small beside the estimate's error, as a share of the signals' `spread`."""
    x = window.pilot.x
    least, largest = tuning.SETTLED_RANGE
    if x.ndim > 2:
        return largest
    share = tuning.SETTLED_MOVE if terms[0].acts_on_signal else tuning.SETTLED_CREEP
    error = math.sqrt(window.spectra.error_variance * x.size)
    return min(max(share * error / spread, least), largest)


def _by_continuation(window: Window, prior: Prior, calls: int, report: Progress) -> Estimate:
    """Half-quadratic splitting: the denoiser and the data in turn, at a falling noise level."""
    spectra = window.spectra
    blur = window.blur
    error = spectra.error.mean(axis=0) if blur.is_bank else spectra.error
    shape = spectra.error_variance * prior.noise_shape(error)
    step = GaussianStep(window, window.pilot.filled)
    x = best = window.pilot.x
    least_misfit = np.inf
    is_processed = len(blur.shape) > 1 and not spectra.is_white
    trust = tuning.PROCESSED_TRUST if is_processed else tuning.DENOISER_TRUST
    levels = np.geomspace(*tuning.DENOISER_LEVELS, calls)
    if prior.has_fixed_level:
        levels[:] = prior.sigma**2 / spectra.error_variance
    for call, level in enumerate([*levels, levels[-1]], 1):
        denoised = window.clipped(prior.denoise_grid(x, level * shape, blur.reaching))
        expected = window.blurred(denoised)
        prediction = expected[blur.seen]
        misfit = _misfit(window, prediction)
        # A denoiser that ignores its level smooths on and on, away from the data.
        if misfit > tuning.WORST_MISFIT * least_misfit:
            break
        best = denoised
        least_misfit = min(misfit, least_misfit)
        report.step(misfit=misfit)
        if call <= calls:
            spectrum = level * shape / trust
            x = step.solve(denoised, expected, spectrum, prediction, tuning.REFILL_ITERATIONS)
    return Estimate(best, "continuation", call)


def _misfit(window: Window, prediction: Array) -> float:
    """The mean squared residual, in units of the noise."""
    data, precision = window.local_model(prediction)
    weights = 1 / window.spectra.noise_variance if precision is None else precision
    return float(squared_distances(prediction, data, weights).sum()) / data.size
