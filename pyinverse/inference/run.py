"""Carries a plan out: the first guess, the solver over the batch, and the result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from ..arrays import Array, Batch
from ..backends.batch import as_batch
from ..covariances import GroupedCov, group_rows
from ..likelihoods import PoissonNoise
from ..linalg.errors import warn_unconverged
from ..operators import Operator
from ..priors import Prior
from . import tuning
from .arguments import Controls, random_key
from .background import without_baseline
from .bank_choice import is_solved_at_once
from .contest import run_contest
from .each import solve_each
from .fitting.families import ISOTROPIC
from .guides import guide_for, starting_posterior
from .linear import linear_result
from .plan import Plan, choose_plan, starts_chains_at_mode
from .problem import Problem
from .result import Result
from .run_window import run_window
from .scales import in_safe_precision, signal_spread
from .solvers.data_step import data_step_for
from .solvers.descent import descend
from .solvers.monte_carlo_em import PAPER_FIRST_VARIANCE, default_recipe, maximise_expectation
from .solvers.reweighting import Reweighted, Reweighting
from .solvers.sampling.e_step import Recipe
from .solvers.splitting import SplitSolution, alternate
from .start import (
    Start,
    checked_start,
    descent_start,
    em_start,
    first_guess,
    starting_rows,
    term_scale,
)
from .weighting import solve_weighted


def solve(problem: Problem, method: str, controls: Controls) -> Result:
    """By `method`, which may be "auto"."""

    def solve_part(part: Problem, own: Controls) -> Result:
        plan = choose_plan(part, method)
        if part.family.is_counts and plan.solver != "window":  # Only that one can fit their gain.
            part = replace(part, likelihood=PoissonNoise(), family=ISOTROPIC)
            plan = choose_plan(part, method)
        return _RUNNERS[plan.solver](part, plan, own)

    def solve_flat(flat: Problem) -> Result:
        if flat.bank is not None and not is_solved_at_once(flat, method):
            return solve_each(flat, controls, lambda row, own: solve(row, method, own))
        return solve_weighted(flat, controls, solve_part)

    if problem.baseline is None:
        return solve_flat(problem)
    flat, baseline = without_baseline(problem, problem.baseline)
    result = solve_flat(flat)
    given = problem.likelihood
    if given is not None and not problem.is_gaussian and not given.needs_level:
        result.noise = given.public()
    return replace(result, baseline=baseline, posterior=None)


def run_exact(problem: Problem, plan: Plan, controls: Controls) -> Result:
    with controls.report("reconstruct", 2) as report:
        start = first_guess(problem, plan)
        result = linear_result(problem, plan, start, controls, report)
    result.calibration = start.calibration
    return result


def run_reweighting(problem: Problem, plan: Plan, controls: Controls) -> Result:
    A = problem.A
    Y = problem.Y
    start = first_guess(problem, plan)
    started = checked_start(start.converged)
    start_of = partial(starting_rows, A, start.pilot, problem.initial)
    with controls.report("reconstruct", Y.count) as report:
        solver = Reweighting(
            A=A,
            prior=start.prior,
            likelihood=start.likelihood,
            method=plan.exact_method,
            iterations=controls.iterations or tuning.REWEIGHTING_ITERATIONS,
            tol=controls.tol or tuning.REWEIGHTING_TOLERANCE,
            report=report,
        )

        def solve_block(y: Array, first: int, cleaned: tuple[Array, Array] | None) -> Reweighted:
            y, x = in_safe_precision(y, start_of(y, first, cleaned))
            return solver.solve(y, first, x)

        blocks = Y.advance(solve_block, start.cleaned)
    outcomes: list[Reweighted] = Y.total_of(blocks, lambda block: [replace(block, x=None)])
    change = max(outcome.change for outcome in outcomes)
    if not change <= solver.tol:
        warn_unconverged(
            f"Reweighting still moved the prediction by {change:.1e} of the noise after "
            f"{solver.iterations} iterations. Raise iterations or tol."
        )
    solved = change <= solver.tol and all(outcome.solves_converged for outcome in outcomes)
    # The std depends on Y, which the caller may go on to change.
    kept = as_batch(Y.signals(lambda y, first: y, Y.shape), "Y", Y.shape)
    return Result(
        x=Y.signals_of(blocks, attrgetter("x"), A.in_shape, controls.out),
        noise=start.likelihood.public(),
        method=outcomes[0].method,
        converged=started and solved,
        diagnostics={
            "iterations": max(outcome.iterations for outcome in outcomes),
            "change": change,
        },
        std_source=partial(_reweighted_std, solver, kept, blocks),
        prior=start.prior,
        calibration=start.calibration,
        reason=f"{plan.reason} {outcomes[0].reason}",
    )


def _reweighted_std(solver: Reweighting, Y: Batch, blocks: object) -> Array:
    stds = Y.advance(
        lambda y, first, block: solver.std(y.astype(block.x.dtype), first, block.x), blocks
    )
    return Y.signals_of(stds, lambda std: std, solver.A.in_shape)


def run_admm(problem: Problem, plan: Plan, controls: Controls) -> Result:
    return _split(problem, plan, controls, first_guess(problem, plan, controls.rng))


def _split(problem: Problem, plan: Plan, controls: Controls, start: Start) -> Result:
    A = problem.A
    Y = problem.Y
    bounds = problem.bounds
    started = checked_start(start.converged)
    prior = start.prior
    likelihood = start.likelihood
    pilot = start.pilot
    start_of = partial(starting_rows, A, pilot, problem.initial)
    iterations = controls.iterations or tuning.ADMM_ITERATIONS
    is_convex = all(member.has_convex_terms for member in prior.members)
    tol = controls.tol or (tuning.CONVEX_TOLERANCE if is_convex else tuning.DENOISER_TOLERANCE)

    def solve_block(y: Array, first: int, cleaned: tuple[Array, Array] | None) -> SplitSolution:
        y, x = in_safe_precision(y, start_of(y, first, cleaned))
        numbers = np.arange(first, first + len(y))
        own = prior.for_rows(first, len(y))
        if own.labels is None or own.has_convex_terms:
            return solve_rows(y, numbers, own, x)
        parts = []
        solved = np.empty_like(x)
        for group, rows in group_rows(own.labels):
            parts.append(solve_rows(y[rows], numbers[rows], own.members[group], x[rows]))
            solved[rows] = parts[-1].x
        return SplitSolution(
            x=solved,
            iterations=max(part.iterations for part in parts),
            change=max(part.change for part in parts),
        )

    def solve_rows(y: Array, numbers: Array, own_prior: Prior, x: Array) -> SplitSolution:
        own = likelihood.taken(numbers)
        own_A = problem.operator_of(numbers)
        scale = term_scale(own_A, y, numbers, own, pilot if own_prior.needs_pilot else None)
        terms = own_prior.terms(scale)
        if bounds is not None:
            terms = bounds.added_to(terms, scale)
        step, terms = data_step_for(own_A, y, own, terms, x)
        return alternate(step, terms, x, tol=tol, iterations=iterations, report=report)

    with controls.report("admm", iterations) as report:
        blocks = Y.advance(solve_block, start.cleaned)
    taken, change = np.max(Y.total_of(blocks, lambda b: [(b.iterations, b.change)]), axis=0)
    if not change <= tol:
        warn_unconverged(
            f"ADMM still moved the signals by {change:.1e} of their spread after {iterations} "
            "iterations. Raise iterations or tol."
        )
    return Result(
        x=Y.signals_of(blocks, attrgetter("x"), A.in_shape, controls.out),
        noise=likelihood.public(),
        method="admm",
        converged=started and bool(change <= tol) and (pilot is None or pilot.converged),
        diagnostics={"iterations": int(taken), "change": float(change)},
        prior=prior,
        calibration=start.calibration,
        reason=plan.reason,
    )


def run_descent(problem: Problem, plan: Plan, controls: Controls) -> Result:
    started = True
    if plan.noise_fit == "dmsp":
        start = first_guess(problem, plan, controls.rng)
        problem = replace(problem, likelihood=start.likelihood)
        started = start.converged
    key = random_key(controls.rng)
    x, piloted = descent_start(problem) if problem.initial is None else (problem.initial, True)
    started = checked_start(started and piloted)
    steps = controls.iterations or tuning.DESCENT_STEPS
    with controls.report(plan.solver, steps) as report:
        descent = descend(problem, x, plan.solver, steps=steps, key=key, report=report)
    return Result(
        x=problem.Y.signals(
            lambda y, first: descent.x[first : first + len(y)], problem.A.in_shape, controls.out
        ),
        noise=descent.noise.public(),
        method=plan.solver,
        converged=started and descent.converged,
        diagnostics={"drift": descent.drift},
        prior=problem.prior,
        reason=plan.reason,
    )


def _mode(A: Operator, prior: Prior, y: Array, noise: GroupedCov) -> tuple[Array, bool]:
    problem = Problem.of(A, y, prior, noise)
    result = run_admm(problem, choose_plan(problem, "admm"), Controls())
    return result.x, result.converged


def run_agem(
    problem: Problem, plan: Plan, controls: Controls, recipe: Recipe | None = None
) -> Result:
    A = problem.A
    prior = problem.given_prior
    recipe = recipe or default_recipe(problem)
    key = random_key(controls.rng)
    guide = None if recipe.is_literal else guide_for(problem)
    noise = problem.covariance
    family = problem.family.simplest
    started = True
    if noise is None and recipe.is_literal:
        labels = problem.groupings[0]
        noise = problem.grouped(np.full(labels.max() + 1, PAPER_FIRST_VARIANCE), labels)
    elif noise is None:
        noise, family, started = em_start(problem, guide)
    spread = signal_spread(problem.with_noise(noise))
    recipe = replace(
        recipe,
        max_iterations=controls.iterations or recipe.max_iterations,
        settings=replace(recipe.settings, spread=spread),
    )
    at_mode = not recipe.is_literal and starts_chains_at_mode(A, prior)
    at_draws = not recipe.is_literal and not at_mode
    with controls.report("agem", recipe.max_iterations) as report:
        outcome = maximise_expectation(
            replace(problem, family=family),
            noise,
            recipe,
            starts_for=partial(starting_posterior, problem, guide, spread) if at_draws else None,
            find_mode=partial(_mode, A, prior) if at_mode else None,
            key=key,
            tol=controls.tol,
            report=report,
        )
    started = checked_start(started and outcome.starts_converged)
    taken = len(outcome.noise_trace) - 1
    if not outcome.converged:
        warn_unconverged(
            f"AGEM had not settled after {taken} iterations: the noise still moved by "
            f"{outcome.change:.1%}, {outcome.acceptance:.0%} of proposals were accepted, and the "
            f"chains held {outcome.effective_draws:.0f} effective draws. Raise iterations or steps."
        )
    return Result(
        x=problem.Y.signals_of(outcome.blocks, attrgetter("mean"), A.in_shape, controls.out),
        noise=outcome.noise.public(),
        method="agem",
        converged=started and outcome.converged,
        diagnostics={
            "iterations": taken,
            "acceptance": outcome.acceptance,
            "ess": outcome.effective_draws,
            "noise_trace": outcome.noise_trace,
        },
        std_source=problem.Y.signals_of(outcome.blocks, attrgetter("std"), A.in_shape),
        prior=prior,
        reason=plan.reason,
    )


_RUNNERS: dict[str, Callable[[Problem, Plan, Controls], Result]] = {
    "exact": run_exact,
    "window": run_window,
    "contest": partial(run_contest, split=_split),
    "reweighting": run_reweighting,
    "admm": run_admm,
    "agem": run_agem,
    "dmsp": run_descent,
    "daep": run_descent,
}
