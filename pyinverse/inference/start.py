"""The first guess: a noise, and a pilot, which is a posterior that can be had exactly."""

from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ..arrays import Array, to_device_of, to_host
from ..backends.batch import as_batch
from ..covariances import DiagonalCov, FullCov, GroupedCov
from ..likelihoods import GaussianNoise, Likelihood
from ..likelihoods.base import row_means
from ..linalg.cg import signal_dots
from ..linalg.errors import warn_unconverged
from ..operators import Operator
from ..priors import GaussianPrior, Prior
from ..priors.forms import MixtureForm
from ..priors.terms import Scale, per_row
from ..progress import Progress
from . import tuning
from .arguments import RngLike, random_key
from .calibration import Calibration
from .fitting.families import NoiseFamily, family_of
from .fitting.noise import fit_blind, fit_noise
from .guides import guide_for
from .plan import Plan, choose_noise_fit, has_quick_blind_fit, is_large_blur
from .problem import Problem
from .scales import data_precision, mean_gain, mean_power
from .solvers.descent import descend
from .solvers.exact.bank import posterior_of
from .solvers.exact.posterior import Posterior

_MAD_TO_STD = 1.4826  # For Gaussian noise.


@dataclass(frozen=True)
class Start:
    likelihood: Likelihood  # The problem's, with what was open filled in.
    prior: Prior  # The problem's, or else the one that was fitted.
    pilot: Posterior | None
    converged: bool  # Whether every fit did.
    doubts: Array | None = None  # Those of a blind fit, for each group of the pilot.
    # Where outliers were left out: (observations without them, their pilot estimates) for each
    # block, as `Batch.advance` keeps and hands on its states.
    cleaned: Any = None
    calibration: Calibration | None = None  # That of a blind fit.


def first_guess(problem: Problem, plan: Plan, rng: RngLike = 0) -> Start:
    likelihood = problem.likelihood
    if likelihood is None or problem.is_gaussian:
        return _gaussian_guess(problem, plan, rng)
    if plan.noise_fit != "known":
        return _guess_without_outliers(problem, likelihood, plan)
    variances = np.concatenate(problem.Y.total(partial(_mean_variances, likelihood)))
    guess = _gaussian_guess(problem.with_noise(_white_stand_in(problem, variances)), plan, rng)
    return replace(guess, likelihood=likelihood.with_variances(variances))


def _gaussian_guess(problem: Problem, plan: Plan, rng: RngLike) -> Start:
    if plan.pilot == "blind":
        blind = fit_blind(problem)
        return Start(
            likelihood=problem.likelihood or GaussianNoise(blind.value.noise),
            prior=problem.prior or blind.value.prior,
            pilot=blind.value.posterior(problem),
            converged=blind.converged,
            doubts=blind.value.doubts,
            calibration=Calibration.of(blind.value),
        )
    prior = problem.given_prior
    noise = problem.covariance
    converged = True
    if noise is None:
        noise, converged = _fitted_noise(problem, plan, rng)
    pilot = None
    if plan.pilot == "prior":
        pilot = posterior_of(problem, prior, noise)
    elif plan.pilot == "guide":
        pilot, piloted = linear_pilot(problem.with_noise(noise))
        converged &= piloted
    return Start(likelihood=GaussianNoise(noise), prior=prior, pilot=pilot, converged=converged)


def _fitted_noise(problem: Problem, plan: Plan, rng: RngLike) -> tuple[GroupedCov, bool]:
    if plan.noise_fit != "dmsp":
        fit = fit_noise(problem, problem.given_prior, plan.noise_fit)
        return fit.value, fit.converged
    key = random_key(rng)
    x, started = descent_start(problem)
    silent = Progress("", None)
    descent = descend(problem, x, "dmsp", steps=tuning.DESCENT_STEPS, key=key, report=silent)
    return descent.noise, started and descent.converged


def linear_pilot(problem: Problem) -> tuple[Posterior | None, bool]:
    """The LMMSE estimate under the guide's moments, or a fitted prior's for a large blur; and
    whether the fit behind it converged. Noise that is not known is taken as white."""
    noise = problem.covariance
    problem = problem.with_white_noise(None) if noise is None else replace(problem, groups=None)
    guide = guide_for(problem)
    if guide is None:
        if not is_large_blur(problem):
            return None, True
        blind = fit_blind(problem)
        return blind.value.posterior(problem), blind.converged
    if isinstance(guide.form, MixtureForm):
        mean, cov = guide.form.moments()
        guide = GaussianPrior(mean, FullCov(cov))
    if noise is not None:
        return Posterior(problem.A, guide, noise), True
    how = choose_noise_fit(problem, guide)
    if how is None:
        return None, True
    fit = fit_noise(problem, guide, how)
    return Posterior(problem.A, guide, fit.value), fit.converged


def first_estimate(A: Operator, pilot: Posterior | None, y: Array, first: int) -> Array:
    """The pilot's, or else the multiple of ``Aᵀ y`` that fits y best."""
    if pilot is not None:
        return pilot.mean_rows(y, first)
    x = A.adjoint(y).astype(np.float64)
    image = A(x)
    ndim = len(A.out_shape)
    power = signal_dots(image, image, ndim)
    factor = signal_dots(image, y.astype(np.float64), ndim) / np.where(power > 0, power, 1)
    return (x * factor.reshape(-1, *[1] * len(A.in_shape))).astype(y.dtype)


def checked_start(converged: bool) -> bool:
    """Warns of a first guess that did not converge."""
    if not converged:
        warn_unconverged(
            "The first fit of the noise or the prior had not settled. Try a family with fewer "
            "parameters, or give a known noise."
        )
    return converged


def starting_rows(
    A: Operator,
    pilot: Posterior | None,
    initial: Array | None,
    y: Array,
    first: int,
    cleaned: tuple[Array, Array] | None,
) -> Array:
    if initial is not None:
        return initial[first : first + len(y)]
    return first_estimate(A, pilot, y, first) if cleaned is None else cleaned[1]


def term_scale(
    A: Operator, y: Array, rows: slice | Array, likelihood: Likelihood, pilot: Posterior | None
) -> Scale:
    """For these `rows` of the batch, which are `y` and have this `likelihood`. Without a Gaussian
    `pilot` it has no `rms_difference`."""
    ndim = len(A.in_shape)
    precision = per_row(data_precision(A, y, likelihood), ndim)
    forms = [member.gaussian for member in pilot.priors if member.gaussian] if pilot else []
    if pilot is None or not forms:
        return Scale(precision=precision)
    labels = pilot.noise.labels[rows].tolist() if len(forms) > 1 else [0]
    by_group = {group: forms[group].rms_difference(A.in_shape) for group in set(labels)}
    differences = np.array([by_group[group] for group in labels])
    return Scale(precision=precision, rms_difference=per_row(differences, ndim))


def descent_start(problem: Problem) -> tuple[Array, bool]:
    """The linear pilot's estimate of the whole batch, and whether all behind it converged."""
    y = problem.Y.rows()
    pilot, converged = linear_pilot(problem)
    x = first_estimate(problem.A, pilot, y, 0)
    return x, converged and (pilot is None or pilot.converged)


def em_start(problem: Problem, guide: Prior | None) -> tuple[GroupedCov, NoiseFamily, bool]:
    """A noise for Monte Carlo EM, the family to go on with, and whether the fit converged."""
    prior = problem.given_prior
    family = problem.family
    if guide is not None and (how := choose_noise_fit(problem, guide)):
        fit = fit_noise(problem, guide, how)
        # A guide that was found by exploring is too rough to settle the family.
        if family.is_open and (guide is prior or guide is prior.guide):
            family = family_of(fit.value[0])
        return fit.value, family, fit.converged
    power = mean_power(problem)
    labels = problem.groupings[0]
    if not has_quick_blind_fit(problem):
        levels = np.full(labels.max() + 1, tuning.GUESSED_FIRST_NOISE * power)
        return problem.grouped(levels, labels), family, True
    blind = fit_blind(problem.with_white_noise(problem.groups if family.is_stationary else labels))
    smoothing = 0 if prior.has_density else prior.sigma**2 * mean_gain(problem.A)
    found = blind.value.noise
    levels = np.maximum(found.std.ravel() ** 2, tuning.LEAST_FIRST_NOISE * power + smoothing)
    return problem.grouped(levels, found.labels), family, blind.converged


def gaussian_stand_in(problem: Problem, start: Start) -> Problem:
    """With the working data and the independent Gaussian noise that have the likelihood's gradient
    and information at the pilot's estimate."""
    A = problem.A
    y = problem.Y.rows()
    if start.cleaned is None:
        x = first_estimate(A, start.pilot, y, 0)
    else:
        x = np.concatenate(problem.Y.total_of(start.cleaned, lambda state: [state[1]]))
    prediction = A(x)
    information = start.likelihood.information(y, prediction)
    least = tuning.LEAST_INFORMATION * row_means(information).reshape(-1, *[1] * (y.ndim - 1))
    variances = 1 / np.maximum(information, least)
    working = (prediction - variances * start.likelihood.gradient(y, prediction)).astype(y.dtype)
    noise = problem.grouped([DiagonalCov(var=row) for row in to_host(variances)], np.arange(len(y)))
    return replace(problem.with_noise(noise), Y=as_batch(working, "Y", A.out_shape))


def _mean_variances(likelihood: Likelihood, y: Array, first: int) -> list[Array]:
    return [to_host(likelihood.for_rows(first, len(y)).mean_variance(y))]


def _white_stand_in(problem: Problem, variances: Array) -> GroupedCov:
    alike = variances.max() <= tuning.SHARED_VARIANCE_RATIO * variances.min()
    labels = problem.groupings[0 if alike else -1]
    return problem.grouped(np.bincount(labels, variances) / np.bincount(labels), labels)


def _guess_without_outliers(problem: Problem, likelihood: Likelihood, plan: Plan) -> Start:
    """Fits white noise, and replaces the samples far from its prediction by that, in turn."""
    Y = problem.Y
    stand_in = problem.with_white_noise(problem.groups)
    cleaned = None
    previous = np.full(Y.count, np.inf)
    for _ in range(tuning.OUTLIER_FITS):
        guess = _gaussian_guess(stand_in, plan, 0)
        assert guess.pilot is not None
        cleaned = Y.advance(partial(_without_outliers, guess.pilot), cleaned)
        noise = guess.pilot.noise
        variances = (noise.std.ravel() ** 2)[noise.labels]
        # The median, since the fit of a short signal may flicker between two sets of outliers.
        settled = np.median(abs(previous / variances - 1)) <= tuning.OUTLIER_FIT_TOLERANCE
        if settled:
            break
        previous = variances
        observations = Y.signals_of(cleaned, itemgetter(0), Y.shape)
        stand_in = replace(stand_in, Y=as_batch(observations, "Y", Y.shape))
    return replace(
        guess,
        likelihood=likelihood.with_variances(variances),
        converged=guess.converged and bool(settled),
        cleaned=cleaned,
    )


def _without_outliers(
    pilot: Posterior, y: Array, first: int, before: tuple[Array, Array] | None
) -> tuple[Array, Array]:
    cleaned = y if before is None else before[0]
    for _ in range(tuning.OUTLIER_SWEEPS):
        x = pilot.mean_rows(cleaned, first)
        prediction = pilot.A(x)
        distance = abs(y - prediction)
        spread = _MAD_TO_STD * np.median(to_host(distance), tuple(range(1, y.ndim)), keepdims=True)
        limit = to_device_of(tuning.OUTLIER_DISTANCE * spread, y)
        cleaned = np.where(distance > limit, prediction, y)
    return cleaned, x
