"""The default call under an operator that is no blur: fit, choose a prior, and then solve."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..covariances import IsotropicCov
from ..likelihoods import GaussianNoise
from ..priors import CANDIDATES, FittedPrior, Prior, joined_priors
from .arguments import Controls
from .fitting.validation import Verdict, judge, weighted
from .linear import doubted_std, linear_result
from .plan import Plan
from .problem import Problem
from .result import Result
from .start import Start, first_guess, term_scale

_MOST_CONTESTS = 4  # In one batch. The other groups follow the nearest that held one.

# Finds the mode, for a problem whose start has been made.
Splitting = Callable[[Problem, Plan, Controls, Start], Result]


def run_contest(problem: Problem, plan: Plan, controls: Controls, split: Splitting) -> Result:
    start = first_guess(problem, plan)
    pilot = start.pilot
    assert pilot is not None
    labels = pilot.noise.labels
    leaders = np.unique(labels, return_index=True)[1].tolist()
    rows = dict(problem.Y.total(partial(_rows_at, set(leaders))))
    candidates = _candidates(problem)
    step = -(-len(leaders) // _MOST_CONTESTS)
    verdicts: list[Verdict] = []
    members: list[Prior] = []
    for group, row in enumerate(leaders):
        stationary = FittedPrior([pilot.priors[group]])
        noise = pilot.noise[group]
        if group % step == 0:
            arguments = stationary, noise, problem.bounds, candidates, problem.chooses_prior
            verdict = judge(problem.A, rows[row], *arguments)
        if problem.likelihood is not None:
            verdict = replace(verdict, noise_factor=1.0)
        verdicts.append(verdict)
        if verdict.candidate is None:
            members.append(stationary)
            continue
        likelihood = GaussianNoise(pilot.noise.for_rows(row, 1))
        scale = term_scale(problem.A, rows[row], row, likelihood, pilot)
        factor = verdict.factor / verdict.noise_factor
        members.append(weighted(verdict.candidate, factor, scale, problem.A.in_shape))

    plan = replace(plan, reason=f"{plan.reason} {_reason(problem, verdicts)}".strip())
    diagnostics = {"risks": verdicts[0].errors}
    if problem.bounds is None and all(verdict.candidate is None for verdict in verdicts):
        with controls.report("reconstruct", 2) as report:
            result = linear_result(problem, plan, start, controls, report)
        return replace(result, diagnostics=diagnostics)
    if problem.likelihood is None:
        levels = pilot.noise.std.ravel() ** 2 * [verdict.noise_factor for verdict in verdicts]
        noises = [IsotropicCov(var=level) for level in levels]
        start = replace(start, likelihood=GaussianNoise(problem.grouped(noises, labels)))
    result = split(problem, plan, controls, replace(start, prior=joined_priors(members, labels)))
    std_rows = partial(doubted_std, pilot, None, None)
    return replace(
        result,
        diagnostics=result.diagnostics | diagnostics,
        std_source=partial(problem.Y.signals, std_rows, problem.A.in_shape),
        calibration=None,
    )


def _rows_at(wanted: set[int], y: Array, first: int) -> list[tuple[int, Array]]:
    return [(first + k, y[k : k + 1].copy()) for k in range(len(y)) if first + k in wanted]


def _candidates(problem: Problem) -> list[Prior]:
    if problem.prior is not None:
        return [problem.prior]
    return [prior for prior in CANDIDATES[::-1] if prior.has_convex_terms and not prior.needs_blur]


def _reason(problem: Problem, verdicts: list[Verdict]) -> str:
    if not problem.chooses_prior:
        return ""
    chosen = dict.fromkeys(v.candidate.name if v.candidate else "stationary" for v in verdicts)
    return f"Of {', '.join(verdicts[0].errors)}, held-out samples favour {', '.join(chosen)}."
