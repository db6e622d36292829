"""Monte Carlo EM for the noise, under a prior that may be only a denoiser."""

from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from ...arrays import Array, require_choice, require_integer, require_positive
from ...operators import OperatorLike
from ...priors import PriorLike
from ...progress import Callback
from ..arguments import Controls, GroupsLike, NoiseLike, RngLike
from ..plan import choose_plan
from ..problem import Problem
from ..result import Result
from ..run import run_agem, solve
from ..solvers.monte_carlo_em import PAPER_RECIPE, default_recipe
from ..solvers.sampling.e_step import Recipe
from ..weighting import solve_weighted


def agem(
    A: OperatorLike,
    Y: ArrayLike,
    prior: PriorLike,
    noise: NoiseLike = "auto",
    groups: GroupsLike = None,
    rng: RngLike = 0,
    *,
    recipe: str = "default",
    iterations: int | None = None,
    steps: int | None = None,
    chains: int | None = None,
    step_size: float | None = None,
    out: Array | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Estimate the signals, their uncertainty and the noise, by MALA and EM in turn.

    Args:
        noise: "auto", "isotropic", "diagonal", "full", "autoregressive", or a known covariance.
        groups: Which observations share a noise: labels, "all" or "each". By default it is chosen.
        recipe: "default", or "paper" for the authors' own, whose constants suit their data alone.
        iterations: The most EM iterations; the default recipe stops once the noise has settled.
        steps: MALA steps in each.
        chains: For each observation.
        step_size: Fixes h, in the signal's units.
    """
    problem = Problem.of(A, Y, prior, noise, groups)
    chosen = _checked_recipe(problem, recipe, steps=steps, chains=chains, step_size=step_size)
    controls = Controls(
        rng=rng, iterations=iterations, out=out, progress=progress, callback=callback
    )
    return solve_weighted(problem, controls, partial(_sampled, chosen))


def agem_admm(
    A: OperatorLike,
    Y: ArrayLike,
    prior: PriorLike,
    noise: NoiseLike = "auto",
    groups: GroupsLike = None,
    rng: RngLike = 0,
    *,
    recipe: str = "default",
    iterations: int | None = None,
    steps: int | None = None,
    chains: int | None = None,
    step_size: float | None = None,
    out: Array | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """`agem`, with its arguments, then plug-and-play ADMM from its estimate and with its noise."""
    problem = Problem.of(A, Y, prior, noise, groups)
    chosen = _checked_recipe(problem, recipe, steps=steps, chains=chains, step_size=step_size)
    controls = Controls(
        rng=rng, iterations=iterations, out=out, progress=progress, callback=callback
    )
    return solve_weighted(problem, controls, partial(_sampled_then_split, chosen))


def _sampled(recipe: Recipe, problem: Problem, controls: Controls) -> Result:
    return run_agem(problem, choose_plan(problem, "agem"), controls, recipe)


def _sampled_then_split(recipe: Recipe, problem: Problem, controls: Controls) -> Result:
    first = _sampled(recipe, problem, replace(controls, out=None))
    known = Problem.of(problem.A, problem.Y.original, problem.prior, first.noise, start=first.x)
    second = solve(known, "admm", Controls(out=controls.out))
    return replace(
        second,
        method="agem_admm",
        converged=first.converged and second.converged,
        diagnostics=first.diagnostics | {"admm_iterations": second.diagnostics["iterations"]},
        reason="The method agem_admm was asked for.",
    )


def _checked_recipe(
    problem: Problem, name: str, *, steps: int | None, chains: int | None, step_size: float | None
) -> Recipe:
    is_paper = require_choice(name, "recipe", ("default", "paper")) == "paper"
    recipe = PAPER_RECIPE if is_paper else default_recipe(problem)
    settings = recipe.settings
    if steps is not None:
        recipe = replace(recipe, steps=require_integer(steps, "steps"))
    if chains is not None:
        settings = replace(settings, chains=require_integer(chains, "chains"))
    if step_size is not None:
        recipe = replace(recipe, step_size=require_positive(step_size, "step_size"))
        settings = replace(settings, precondition=False)
    return replace(recipe, settings=settings)
