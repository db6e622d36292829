"""Monte Carlo EM for the noise, under any prior that can be sampled."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from ...arrays import Array
from ...covariances import GroupedCov
from ...progress import Progress
from .. import tuning
from ..fitting.families import family_of
from ..fitting.m_step import maximising_noise
from ..plan import choose_chains
from ..problem import Problem
from .exact.posterior import Posterior
from .sampling.e_step import EStep, ModeFinder, Recipe
from .sampling.targets import Settings

PAPER_RECIPE = Recipe(
    max_iterations=30,
    steps=1000,
    burn_in_share=0.2,
    thin=1,
    settings=Settings(chains=1, rule="paper", precondition=False),
    step_size=0.008,
    is_literal=True,
)
PAPER_FIRST_VARIANCE = 0.01**2


def default_recipe(problem: Problem) -> Recipe:
    return Recipe(
        max_iterations=40,
        steps=100,
        burn_in_share=0.3,
        thin=7,
        settings=Settings(chains=choose_chains(problem.A), absorb=True),
    )


@dataclass(frozen=True)
class EMOutcome:
    blocks: Any  # The last `Block` of each part of the batch, as `Batch.advance` keeps them.
    noise: GroupedCov
    noise_trace: list[Array]  # Its standard deviation at the start, and after each iteration.
    change: float  # Of that in the last iteration, relative.
    acceptance: float
    effective_draws: float  # Behind the mean and variance of a typical sample.
    converged: bool
    starts_converged: bool


def maximise_expectation(
    problem: Problem,
    noise: GroupedCov,
    recipe: Recipe,
    *,
    starts_for: Callable[[GroupedCov], Posterior] | None,
    find_mode: ModeFinder | None,
    key: int,
    tol: float | None,
    report: Progress,
) -> EMOutcome:
    """From a first `noise`, which stays as it is if `problem` knows it.

    Fresh chains start at the mode, or else at draws from the posterior that `starts_for` makes.
    Once the noise has settled, E-steps double in length until they have covered the posterior.
    """
    prior = problem.given_prior
    Y = problem.Y
    blocks = None
    change = np.inf
    trace = [noise.std]
    first_step = 0
    length = 1
    for iteration in range(recipe.max_iterations):
        # Single chains stay in one mode. Starts drawn afresh from the guide weigh the modes.
        restart = blocks is None or (prior.guide is not None and length == 1)
        alike = change < tuning.AVERAGED_CHANGE and (prior.guide is not None or iteration > 1)
        step = EStep(
            A=problem.A,
            prior=prior,
            noise=noise,
            family=problem.family,
            recipe=recipe,
            starts=starts_for(noise) if restart and starts_for else None,
            find_mode=find_mode if restart else None,
            key=key,
            iteration=iteration,
            first_step=first_step,
            length=length,
            average=alike and not recipe.is_literal,
        )
        blocks = Y.advance(step, blocks)
        first_step += length * recipe.steps
        previous = noise
        if problem.likelihood is None:
            sums = Y.total_of(blocks, attrgetter("residuals"))
            shrink = not recipe.is_literal
            noise = maximising_noise(problem.family, sums, noise.labels, Y.shape, shrink)
        change = _relative_change(previous, noise)
        trace.append(noise.std)
        report.step(noise=noise.public(), change=change)
        limit = tol or tuning.em_tolerance(_sampling_error(problem, noise))
        settled = change < limit and iteration >= 2
        effective = Y.count / max(Y.total_of(blocks, attrgetter("sampling_error")), 1e-300)
        mixed = effective >= tuning.LEAST_EFFECTIVE_DRAWS
        if settled and not recipe.is_literal:
            if mixed or length >= tuning.LONGEST_E_STEP:
                break
            length *= 2
    acceptance = Y.total_of(blocks, attrgetter("acceptance")) / Y.count
    finished = (settled and mixed) or recipe.is_literal
    return EMOutcome(
        blocks=blocks,
        noise=noise,
        noise_trace=trace,
        change=change,
        acceptance=acceptance,
        effective_draws=effective,
        converged=bool(finished and acceptance > tuning.LEAST_ACCEPTANCE),
        starts_converged=not Y.total_of(blocks, attrgetter("failed_starts")),
    )


def _relative_change(old: GroupedCov, new: GroupedCov) -> float:
    return float(np.sqrt(np.mean(np.log((new.std + 1e-300) / (old.std + 1e-300)) ** 2)))


def _sampling_error(problem: Problem, noise: GroupedCov) -> float:
    """Of each fitted standard deviation, relative."""
    m = problem.A.shape[0]
    residuals = problem.Y.count * m / len(noise)
    return float(np.sqrt(family_of(noise[0]).parameter_count(m) / (2 * residuals)))
