"""Chooses each group's noise model and prior, on an excerpt of it."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import to_host
from ..likelihoods import Likelihood
from ..priors import CANDIDATES, Prior
from ..priors.terms import Bounds
from . import tuning
from .fitting.counts import fit_counts
from .fitting.risk import Choice, Outcome, choose_prior, is_gaussian, noise_share_under
from .problem import Problem
from .solvers.periodic.window import Window
from .survey import Excerpt, Survey


@dataclass(frozen=True)
class Model:
    """One group's."""

    likelihood: Likelihood | None  # None is the survey's Gaussian noise.
    prior: Prior | None  # None is the survey's stationary prior.
    is_gaussian: bool  # Whether the signal looks so.
    risks: dict[str, float] = field(default_factory=dict)  # Of the priors that were tried.
    iterations: int | None = None  # Where the contest found that splitting should stop.
    noise_share: float = 1.0  # The noise's variance as the contest found it, over the survey's.


def choose_models(
    problem: Problem, found: Survey, excerpts: list[Excerpt]
) -> tuple[Survey, list[Model]]:
    """With the survey, whose white noise is corrected where the contest shows it to be wrong."""
    entrants = list(CANDIDATES)
    models = _models(problem, found, excerpts, entrants)
    for turn in range(tuning.NOISE_CORRECTIONS if problem.likelihood is None else 0):
        noise = found.blind.noise
        shares = np.array([model.noise_share for model in models])
        if turn:  # Once is enough to raise it, and it then cannot swing to and fro.
            shares = np.minimum(shares, 1)
        if noise.levels is None or (shares == 1).all():
            break
        corrected = problem.grouped(noise.levels * shares, noise.labels)
        found = replace(found, blind=replace(found.blind, noise=corrected))
        if turn >= tuning.OPEN_CORRECTIONS:
            winners = {model.prior.name for model in models if model.prior is not None}
            entrants = [prior for prior in entrants if prior.name in winners]
        models = _models(problem, found, excerpts, entrants)
    return found, models


def _models(
    problem: Problem, found: Survey, excerpts: list[Excerpt], entrants: list[Prior]
) -> list[Model]:
    """Where there are many groups, only some hold a contest, and the rest follow its majority."""
    windows = [_window(problem, found, excerpt) for excerpt in excerpts]
    gaussian = [is_gaussian(window) for window in windows]
    candidates = [
        _candidates(problem, found, g, window, entrants) for g, window in enumerate(windows)
    ]
    is_free = problem.prior is None
    open_groups = [
        group
        for group, own in enumerate(candidates)
        if own and (not gaussian[group] if is_free else own[0].is_open)
    ]
    step = -(-len(open_groups) // tuning.MOST_CONTESTS) or 1
    contests = {g: choose_prior(windows[g], candidates[g], is_free) for g in open_groups[::step]}
    votes = Counter(outcome.choice for outcome in contests.values())
    # Where one group's fit took signal for noise, so may the others'.
    is_doubted = problem.likelihood is None and any(o.noise_share < 1 for o in contests.values())
    models = []
    for group, window in enumerate(windows):
        own = candidates[group]
        outcome = contests.get(group, Outcome(Choice(None), {}, 1.0))
        is_follower = group in open_groups and group not in contests
        choice = votes.most_common(1)[0][0] if is_follower else outcome.choice
        prior = own[0] if own and not is_free and not own[0].is_open else choice.prior(own, window)
        share = outcome.noise_share
        if is_follower and is_doubted:
            share = noise_share_under(window, prior)
        models.append(
            Model(
                window.likelihood, prior, gaussian[group], outcome.risks, choice.iterations, share
            )
        )
    return models


def _window(problem: Problem, found: Survey, excerpt: Excerpt) -> Window:
    window = found.window(
        excerpt.group, excerpt.kernel, excerpt.y, excerpt.weights
    ).at_least_precision()
    bounds = problem.bounds
    if bounds is not None:  # The excerpt may lie anywhere.
        bounds = Bounds(np.asarray(bounds.low.min()), np.asarray(bounds.high.max()))
    return window.with_model(_likelihood(problem, window), bounds)


def _likelihood(problem: Problem, window: Window) -> Likelihood | None:
    spectra = window.spectra
    if problem.likelihood is not None:
        if problem.is_gaussian:
            return None
        given = problem.likelihood.weighted(None, None)  # The window has the gaps.
        if given.needs_level:
            return given.with_variances(np.array([spectra.noise_variance]))
        return given.with_variances(given.mean_variance(window.y))
    if problem.family.is_counts:
        return fit_counts(window).value
    noise = to_host(spectra.noise)
    ripples = np.log(noise / np.median(noise))
    is_nearly_white = abs(ripples).max() <= np.log(tuning.COUNTS_RIPPLE)
    has_quiet_band = spectra.mean(spectra.hidden) > tuning.LEAST_QUIET_BAND
    assert problem.blur is not None
    is_plain = spectra.sees_level.all() and problem.blur.gain is None
    if problem.family.is_open and is_nearly_white and has_quiet_band and is_plain:
        counts = fit_counts(window)
        return counts.value if counts.score > 0 else None
    return None


def _candidates(
    problem: Problem, found: Survey, group: int, window: Window, entrants: list[Prior]
) -> list[Prior]:
    rows = np.flatnonzero(found.blind.noise.labels == group)
    taps = found.frame.kernel_of(rows, 0).reshape(-1, found.frame.kernel.size)
    is_positive = (taps.sum(1) > 0).all() and (
        taps.min(1) >= -tuning.NEGATIVE_TAPS * taps.max(1)
    ).all()
    prior = problem.prior
    if prior is None:
        bounds = window.bounds
        has_floor = bounds is not None and np.isfinite(bounds.low)
        is_counted = window.likelihood is not None and not window.likelihood.has_outliers
        allowed = is_positive and (has_floor or is_counted)
        usable = [c for c in entrants if allowed or not c.needs_positive_kernel]
        return usable if problem.chooses_prior else []
    prior = prior.for_rows(int(rows[0]), 1)
    if prior.needs_positive_kernel and not is_positive:
        raise ValueError(
            f'A {type(prior).__name__} needs a kernel with no negative tap. Use prior="sparse".'
        )
    return [] if prior.free_level else [prior]
