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
        A: The operator, or a matrix, that maps a signal to its observation.
        Y: The observations, with any batch axes in front.
        prior: A prior with a density or a denoiser, or a covariance.
        noise: A known covariance, or what to estimate: "auto", "isotropic", "diagonal", "full" or
            "autoregressive".
        groups: Which observations share a noise: a label for each, "all" or "each". By default it
            is chosen.
        rng: A seed or a `numpy.random.Generator`. With None, the result differs each time.
        recipe: "default", or "paper" for the authors' own, whose constants suit their data alone.
        iterations: The most iterations of EM. The default recipe stops once the noise has settled
            and the chains have covered the posterior.
        steps: The MALA steps in an iteration. The last iterations take more if the chains need
            them.
        chains: How many chains each observation gets. By default 16, or one for a large problem.
        step_size: Fixes MALA's step size, in the signal's units.
        out: An array to write the estimates into.
        progress: Whether to show a progress bar.
        callback: A function that is called with a report as the work goes on.

    Returns:
        A `Result` with the posterior mean `x`, its `std` and the `noise`. Its `diagnostics` hold
        "iterations", "acceptance", the effective number of draws "ess", and "noise_trace", the
        noise's standard deviation at the start and after each iteration.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> A = np.ones((4, 1))  # Each value is measured four times.
        >>> Y = rng.laplace(size=(200, 1)) + 0.3 * rng.normal(size=(200, 4))
        >>> print(pi.agem(A, Y, pi.LaplacePrior(1), "isotropic").noise.std.round(1))
        0.3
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
    """Estimate the noise by `agem`, and then the signals by `admm` from its estimate.

    Args:
        A: The operator, or a matrix, that maps a signal to its observation.
        Y: The observations, with any batch axes in front.
        prior: A prior with a density or a denoiser, or a covariance.
        noise: A known covariance, or what to estimate: "auto", "isotropic", "diagonal", "full" or
            "autoregressive".
        groups: Which observations share a noise: a label for each, "all" or "each". By default it
            is chosen.
        rng: A seed or a `numpy.random.Generator`. With None, the result differs each time.
        recipe: "default", or "paper" for the authors' own, whose constants suit their data alone.
        iterations: The most iterations of EM. The default recipe stops once the noise has settled
            and the chains have covered the posterior.
        steps: The MALA steps in an iteration. The last iterations take more if the chains need
            them.
        chains: How many chains each observation gets. By default 16, or one for a large problem.
        step_size: Fixes MALA's step size, in the signal's units.
        out: An array to write the estimates into.
        progress: Whether to show a progress bar.
        callback: A function that is called with a report as the work goes on.

    Returns:
        A `Result` with the point estimate `x` and the `noise`, and no `std`. Its `diagnostics` are
        those of `agem`, and "admm_iterations".

    Example:
        >>> noise = pi.IsotropicCov(std=1)
        >>> pi.agem_admm(pi.Identity(2), [4, 0.5], pi.LaplacePrior(1), noise).x.round(1) + 0
        array([3., 0.])
    """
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
