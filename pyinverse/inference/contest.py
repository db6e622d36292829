"""The default call under an operator that is no blur: fit, choose a prior, and then solve."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..covariances import GroupedCov, group_rows
from ..likelihoods import GaussianNoise
from ..priors import CANDIDATES, FittedPrior, Prior, joined_priors
from ..priors.complex_signals import ModulusPrior
from .arguments import Controls
from .fitting.loudness import louder
from .fitting.validation import Verdict, judge, weighted
from .linear import doubted_std, linear_result
from .plan import Plan
from .problem import Problem
from .result import Result
from .solvers.exact.posterior import Posterior
from .start import Start, first_guess, term_scale

_MOST_CONTESTS = 4  # In one batch. The other groups follow the majority.
_CONTESTED_SAMPLES = 1 << 13  # Of a group, if it has as many. Fewer leave the winner to chance.
# Of the winner's ADMM. The weights that win are heavy, and under them it creeps.
_ITERATIONS = 3000
_TOLERANCE = 1e-4

# Finds the mode, for a problem whose start has been made.
Splitting = Callable[[Problem, Plan, Controls, Start], Result]


def run_contest(problem: Problem, plan: Plan, controls: Controls, split: Splitting) -> Result:
    start = first_guess(problem, plan)
    pilot = start.pilot
    assert pilot is not None
    samples = _samples(problem, pilot.noise.labels)
    verdicts = _verdicts(problem, pilot, samples)
    plan = replace(plan, reason=f"{plan.reason} {_reason(problem, verdicts)}".strip())
    diagnostics = {"risks": verdicts[0].errors}
    if problem.bounds is None and all(verdict.candidate is None for verdict in verdicts):
        with controls.report("reconstruct", 2) as report:
            result = linear_result(problem, plan, start, controls, report)
        return replace(result, diagnostics=diagnostics, calibration=start.calibration)

    # The mode depends only on the weight times the noise's variance. It is found with the usual
    # weight, at which ADMM is fastest, and reported with the noise that is real.
    model = partial(_model, problem, pilot, samples, verdicts)
    prior, noise = model([verdict.factor for verdict in verdicts])
    controls = replace(
        controls, iterations=controls.iterations or _ITERATIONS, tol=controls.tol or _TOLERANCE
    )
    result = split(
        problem, plan, controls, replace(start, prior=prior, likelihood=GaussianNoise(noise))
    )
    is_known = problem.likelihood is not None
    prior, noise = model([1.0 if is_known else verdict.noise_factor for verdict in verdicts])
    std_rows = partial(doubted_std, pilot, None, None)
    return replace(
        result,
        prior=prior,
        noise=noise.public(),
        diagnostics=result.diagnostics | diagnostics,
        std_source=partial(problem.Y.signals, std_rows, problem.A.in_shape),
    )


class _Sample(NamedTuple):
    """The first observations of a group."""

    numbers: Array
    y: Array


def _samples(problem: Problem, labels: Array) -> list[_Sample]:
    count = max(1, _CONTESTED_SAMPLES // problem.A.shape[0])
    numbers = [np.arange(len(labels))[rows][:count] for _, rows in group_rows(labels)]
    rows = dict(problem.Y.total(partial(_rows_at, set(np.concatenate(numbers).tolist()))))
    return [_Sample(own, np.concatenate([rows[row] for row in own.tolist()])) for own in numbers]


def _contestants(sizes: Array) -> list[int]:
    """All of a few groups. Of more, those at even steps through the observations."""
    if len(sizes) <= _MOST_CONTESTS:
        return list(range(len(sizes)))
    marks = (np.arange(_MOST_CONTESTS) + 0.5) * sizes.sum() / _MOST_CONTESTS
    return sorted(set(np.searchsorted(np.cumsum(sizes), marks).tolist()))


def _verdicts(problem: Problem, pilot: Posterior, samples: list[_Sample]) -> list[Verdict]:
    """For each group. Held-out samples say nothing under coloured noise, so those groups neither
    vote nor follow."""
    candidates = _candidates(problem)

    def verdict_of(group: int) -> Verdict:
        stationary = FittedPrior([pilot.priors[group]])
        sample = problem.for_sample(*samples[group])
        return judge(sample, stationary, pilot.noise[group], candidates)

    is_white = np.array([pilot.noise[group].is_independent for group in range(len(samples))])
    voters = np.flatnonzero(is_white)
    sizes = np.bincount(pilot.noise.labels)
    held = {group: verdict_of(group) for group in voters[_contestants(sizes[voters])].tolist()}
    votes: Counter[Prior | None] = Counter()
    for group, verdict in held.items():
        votes[verdict.candidate] += sizes[group]
    usual = [own for own in held.values() if own.candidate is votes.most_common(1)[0][0]]
    return [
        held.get(group, usual[0]) if is_white[group] else verdict_of(group)
        for group in range(len(samples))
    ]


def _model(
    problem: Problem,
    pilot: Posterior,
    samples: list[_Sample],
    verdicts: list[Verdict],
    loudness: list[float],
) -> tuple[Prior, GroupedCov]:
    """What the verdicts call for, where each group's fitted noise is louder by a factor."""
    priors: list[Prior] = []
    for group, ((numbers, y), verdict) in enumerate(zip(samples, verdicts, strict=True)):
        if verdict.candidate is None:
            priors.append(FittedPrior([pilot.priors[group]]))
            continue
        row = int(numbers[0])
        noise = GaussianNoise(pilot.noise.for_rows(row, 1))
        scale = term_scale(problem.operator_of(row), y[:1], numbers[:1], noise, pilot)
        scale = replace(scale, precision=scale.precision / verdict.factor)
        factor = loudness[group] / verdict.factor
        priors.append(weighted(verdict.candidate, 1 / factor, scale, problem.A.in_shape))
    noises = [louder(pilot.noise[group], factor) for group, factor in enumerate(loudness)]
    labels = pilot.noise.labels
    return joined_priors(priors, labels), problem.grouped(noises, labels)


def _rows_at(wanted: set[int], y: Array, first: int) -> list[tuple[int, Array]]:
    return [(first + k, y[k : k + 1].copy()) for k in range(len(y)) if first + k in wanted]


def _candidates(problem: Problem) -> list[Prior]:
    if problem.prior is not None:
        return [problem.prior]
    usable = [
        prior for prior in CANDIDATES[::-1] if prior.has_convex_terms and not prior.needs_blur
    ]
    return [ModulusPrior(prior) for prior in usable] if problem.is_complex else usable


def _reason(problem: Problem, verdicts: list[Verdict]) -> str:
    if not problem.chooses_prior:
        return ""
    chosen = dict.fromkeys(v.candidate.name if v.candidate else "stationary" for v in verdicts)
    tried = dict.fromkeys(name for verdict in verdicts for name in verdict.errors)
    if not tried:
        return "The signal looks Gaussian, or the noise is coloured, so the prior is stationary."
    return f"Of {', '.join(tried)}, held-out samples favour {', '.join(chosen)}."
