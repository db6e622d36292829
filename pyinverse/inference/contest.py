"""The default call under an operator that is no blur: fit, choose a prior, and then solve."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..covariances import GroupedCov
from ..likelihoods import GaussianNoise
from ..priors import CANDIDATES, FittedPrior, Prior, joined_priors
from ..priors.complex_signals import ModulusPrior
from .arguments import Controls
from .fitting.validation import Verdict, judge, louder, weighted
from .linear import doubted_std, linear_result
from .plan import Plan
from .problem import Problem
from .result import Result
from .solvers.exact.posterior import Posterior
from .start import Start, first_guess, term_scale

_MOST_CONTESTS = 4  # In one batch. The other groups follow the last before them that held one.
# Of the winner's ADMM. The weights that win are heavy, and under them it creeps.
_ITERATIONS = 3000
_TOLERANCE = 1e-4

# Finds the mode, for a problem whose start has been made.
Splitting = Callable[[Problem, Plan, Controls, Start], Result]


def run_contest(problem: Problem, plan: Plan, controls: Controls, split: Splitting) -> Result:
    start = first_guess(problem, plan)
    pilot = start.pilot
    assert pilot is not None
    leaders = np.unique(pilot.noise.labels, return_index=True)[1].tolist()
    rows = sorted(
        problem.Y.total(partial(_rows_at, set(leaders))), key=lambda r: leaders.index(r[0])
    )
    verdicts = _verdicts(problem, pilot, [y for _, y in rows])
    plan = replace(plan, reason=f"{plan.reason} {_reason(problem, verdicts)}".strip())
    diagnostics = {"risks": verdicts[0].errors}
    if problem.bounds is None and all(verdict.candidate is None for verdict in verdicts):
        with controls.report("reconstruct", 2) as report:
            result = linear_result(problem, plan, start, controls, report)
        return replace(result, diagnostics=diagnostics, calibration=start.calibration)

    # The mode depends only on the weight times the noise's variance. It is found with the usual
    # weight, at which ADMM is fastest, and reported with the noise that is real.
    model = partial(_model, problem, pilot, rows, verdicts)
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


def _verdicts(problem: Problem, pilot: Posterior, rows: list[Array]) -> list[Verdict]:
    """For each group, from its first observation."""
    step = -(-len(rows) // _MOST_CONTESTS)
    contest = problem.bounds, _candidates(problem), problem.chooses_prior
    held = [
        judge(problem.A, rows[g], FittedPrior([pilot.priors[g]]), pilot.noise[g], *contest)
        for g in range(0, len(rows), step)
    ]
    return [held[group // step] for group in range(len(rows))]


def _model(
    problem: Problem,
    pilot: Posterior,
    rows: list[tuple[int, Array]],
    verdicts: list[Verdict],
    loudness: list[float],
) -> tuple[Prior, GroupedCov]:
    """What the verdicts call for, where each group's fitted noise is louder by a factor."""
    priors: list[Prior] = []
    for group, ((row, y), verdict) in enumerate(zip(rows, verdicts, strict=True)):
        if verdict.candidate is None:
            priors.append(FittedPrior([pilot.priors[group]]))
            continue
        scale = term_scale(problem.A, y, row, GaussianNoise(pilot.noise.for_rows(row, 1)), pilot)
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
