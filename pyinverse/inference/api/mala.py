"""Posterior sampling under a known noise."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import (
    require_choice,
    require_integer,
    require_memory,
    require_positive,
    returned_like,
    to_host,
)
from ...backends.blas import serial_blas
from ...backends.contract import RULES
from ...likelihoods import GaussianNoise
from ...linalg.errors import warn_unconverged
from ...operators import OperatorLike
from ...priors import PriorLike
from ...progress import Callback
from .. import tuning
from ..arguments import Controls, KnownNoiseLike, RngLike, random_key
from ..guides import guide_for, starting_posterior
from ..plan import choose_sampling_plan, choose_thinning, is_fused
from ..problem import Problem, starting_signals
from ..result import Result
from ..scales import signal_spread
from ..solvers.sampling.chains import ChainRun, fresh_state, resumed_state
from ..solvers.sampling.summary import SamplerState
from ..solvers.sampling.targets import Settings, targets_for
from ..start import checked_start, first_guess, gaussian_stand_in
from ..weighting import solve_weighted


def mala(
    A: OperatorLike,
    Y: ArrayLike,
    prior: PriorLike,
    noise: KnownNoiseLike,
    steps: int = 1000,
    chains: int = 4,
    rng: RngLike = 0,
    *,
    warmup: int | None = None,
    keep_draws: bool = False,
    thin: int | None = None,
    start: ArrayLike | None = None,
    step_size: float | None = None,
    precondition: bool | None = None,
    rule: str = "simpson",
    resume: Result | SamplerState | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Sample each observation's posterior by the Metropolis-adjusted Langevin algorithm.

    Under a denoiser, that is the posterior of the prior smoothed by its `sigma`.

    Args:
        A: The operator, or a matrix, that maps a signal to its observation.
        Y: The observations, with any batch axes in front.
        prior: A prior with a density or a denoiser, or a covariance.
        noise: A covariance, or a `PoissonNoise`, `StudentNoise` or `GaussianNoise`.
        steps: How many steps each chain takes after the warm-up.
        chains: How many chains each observation gets.
        rng: A seed or a `numpy.random.Generator`. With None, the result differs each time.
        warmup: Steps that adapt the step size and the preconditioner, on top of `steps`. By default
            500, or 150 where both the prior and the noise are Gaussian.
        keep_draws: Whether to keep the draws in the result's `draws`.
        thin: Only every such step counts as a draw. By default all do if they are kept, and
            otherwise every fourth from 64 samples up, where neighbours differ very little.
        start: The first signals, which broadcast to (chains, *batch, *signal). By default chains
            start apart, at draws from a Gaussian or mixture posterior.
        step_size: Fixes the step size, in the signal's units unless `precondition` is set.
        precondition: Whether the steps follow the posterior's shape. By default they do, unless
            `step_size` is given.
        rule: How a denoiser's ratio of densities is estimated: "simpson", "trapezoid" or "paper".
        resume: An earlier result, or its `state`, for the same A, Y, prior and noise. Its chains go
            on for `steps` more, and the result covers the whole run.
        progress: Whether to show a progress bar.
        callback: A function that is called with a report as the work goes on.

    Returns:
        A `Result` whose `x` and `std` are those of the draws. Its `diagnostics` hold "rhat" and
        "ess" for each sample, and "acceptance" and "step_size" for each observation. If an R-hat is
        above 1.1, the call warns and `converged` is False.

    Example:
        >>> white = pi.IsotropicCov(std=1)
        >>> result = pi.mala(pi.Identity(2), [2, -4], white, white, steps=4000)
        >>> result.x.round(1), result.std.round(1), result.converged
        (array([ 1., -2.]), array([0.7, 0.7]), True)
    """
    problem = Problem.of(A, Y, prior, noise)
    steps = require_integer(steps, "steps")
    earlier = resume.state if isinstance(resume, Result) else resume
    if resume is not None and not isinstance(earlier, SamplerState):
        raise TypeError("resume must be a result of mala, or its state.")
    keep_draws = keep_draws or (earlier is not None and earlier.draws is not None)
    if thin is None:
        thin = 1 if keep_draws else choose_thinning(problem.A, steps)
    if require_integer(thin, "thin") > steps:
        raise ValueError(f"thin must not exceed steps, but they are {thin} and {steps}.")
    if warmup is None:
        is_quadratic = problem.given_prior.gaussian is not None and problem.is_gaussian
        warmup = tuning.GAUSSIAN_WARMUP if is_quadratic else tuning.WARMUP
    request = _Request(
        steps=steps,
        warmup=require_integer(warmup, "warmup", minimum=0),
        thin=thin,
        keep_draws=keep_draws,
        start=start,
        step_size=None if step_size is None else require_positive(step_size, "step_size"),
        settings=Settings(
            chains=require_integer(chains, "chains"),
            rule=require_choice(rule, "rule", RULES),
            precondition=step_size is None if precondition is None else bool(precondition),
        ),
        earlier=earlier,
    )
    if problem.weights is not None and len(problem.weights) > 1:
        # One state holds all chains, so these weights stay in the likelihood.
        if problem.covariance is None:
            raise ValueError("mala can take different gaps only under a known noise covariance.")
        weighted = GaussianNoise(problem.covariance, problem.weights)
        problem = replace(problem, likelihood=weighted, weights=None)
    controls = Controls(rng=rng, progress=progress, callback=callback)
    with serial_blas(max(problem.A.shape)) if is_fused(problem) else nullcontext():
        return solve_weighted(problem, controls, partial(_sample, request))


@dataclass(frozen=True)
class _Request:
    steps: int
    warmup: int
    thin: int
    keep_draws: bool
    start: ArrayLike | None
    step_size: float | None
    settings: Settings
    earlier: SamplerState | None


def _sample(request: _Request, problem: Problem, controls: Controls) -> Result:
    plan = choose_sampling_plan(problem)
    guess = first_guess(problem, plan)
    gaussian = problem if problem.is_gaussian else gaussian_stand_in(problem, guess)
    assert gaussian.covariance is not None
    if request.earlier is None:
        state, drawn = _first_state(request, problem, gaussian, controls)
    else:
        state = resumed_state(problem, request.earlier)
        drawn = True
    started = checked_start(guess.converged and drawn)
    settings = Settings(
        chains=state.anchor.shape[1],
        rule=state.rule,
        precondition=state.precondition,
        spread=state.spread,
    )
    likelihood = None if problem.is_gaussian else guess.likelihood
    run = ChainRun(problem, state, request.steps, request.thin, request.keep_draws)
    targets = targets_for(
        problem.A, problem.Y.rows(), guess.prior, gaussian.covariance, settings, likelihood
    )
    with controls.report("mala", request.steps * problem.Y.count) as report:
        for index, (rows, target) in enumerate(targets):
            if request.earlier is None:
                sampler = run.started(rows, target, request.warmup, request.step_size)
            else:
                sampler = run.continued(rows, target, state.curvatures[index])
            run.sample(rows, sampler, report)
    state.step += request.steps + (request.warmup if request.earlier is None else 0)

    Y = problem.Y
    shape = Y.batch_shape + problem.A.in_shape
    mean, variance, rhat, effective = (
        v.reshape(shape) for v in state.moments.summary(state.anchor)
    )
    draws = state.draws
    if draws is not None:
        draws = returned_like(draws.reshape(draws.shape[:2] + shape), Y.original)
    return Result(
        x=returned_like(mean.astype(Y.dtype), Y.original),
        noise=guess.likelihood.public(),
        method="mala",
        converged=_checked_mixing(float(rhat.max())) and started,
        diagnostics={
            "acceptance": (state.acceptance / state.sampled).reshape(Y.batch_shape),
            "rhat": to_host(rhat),
            "ess": to_host(effective),
            "step_size": state.step_sizes.reshape(Y.batch_shape),
        },
        draws=draws,
        state=state,
        std_source=returned_like(np.sqrt(variance).astype(Y.dtype), Y.original),
        prior=guess.prior,
        reason=plan.reason,
    )


def _first_state(
    request: _Request, problem: Problem, gaussian: Problem, controls: Controls
) -> tuple[SamplerState, bool]:
    """And whether the solve for the starts converged. `gaussian` is `problem`, or its stand-in."""
    count = problem.Y.count
    n = problem.A.shape[1]
    chains = request.settings.chains
    key = random_key(controls.rng)
    require_memory(
        (18 + 2 * tuning.MOST_BATCHES) * count * chains * n,
        "The state of these chains",
        "Sample the batch in parts.",
    )
    spread = signal_spread(gaussian)
    converged = True
    if request.start is None:
        assert gaussian.covariance is not None
        posterior = starting_posterior(gaussian, guide_for(gaussian), spread, gaussian.covariance)
        x = posterior.draw_rows(gaussian.Y.rows().astype(np.float64), 0, chains, key + 1)
        converged = posterior.converged
    else:
        given = starting_signals(request.start, problem.A, problem.Y, (chains,))
        x = given.reshape(chains, count, n).swapaxes(0, 1)
    return fresh_state(problem, x, key, replace(request.settings, spread=spread)), converged


def _checked_mixing(worst: float) -> bool:
    mixed = worst <= tuning.LARGEST_RHAT
    if not mixed:
        warn_unconverged(
            f"The chains have not mixed: R-hat is up to {worst:.2f}, where {tuning.LARGEST_RHAT} "
            "would do. Take more steps; resume= goes on from this result."
        )
    return mixed
