"""Posterior sampling under a known noise."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    contiguous,
    require_choice,
    require_integer,
    require_memory,
    require_positive,
    returned_like,
    to_host,
)
from ..backends.contract import RULES
from ..covariances import GroupedCov
from ..linalg.errors import warn_unconverged
from ..priors import GaussianPrior, Prior
from ..progress import Callback, Progress
from .problem import Problem, random_key
from .result import Result
from .sampling import (
    RunningMoments,
    Sampler,
    SamplerState,
    Settings,
    targets_for,
    warm_up,
)
from .sampling.targets import DenseTarget, Target
from .starts import guide_for, mean_power, signal_spread, starting_posterior

_LARGEST_RHAT = 1.1


def mala(
    A: Any,
    Y: ArrayLike,
    prior: Any,
    noise: Any,
    steps: int = 1000,
    chains: int = 4,
    rng: Any = 0,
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
        warmup: Steps that adapt the step size and the preconditioner, on top of `steps`. By
            default 500, or 150 under a Gaussian prior.
        keep_draws: Keeps the draws in the result's `draws`.
        thin: Only every such step counts as a draw. By default all do if they are kept, and
            otherwise every fourth from 64 samples up, where neighbours differ very little.
        start: Broadcasts to (chains, *batch, *signal). By default chains start apart, at draws
            from a Gaussian or mixture posterior.
        step_size: Fixes h, in the signal's units unless `precondition` is set.
        rule: How a denoiser's ratio of densities is estimated: "simpson", "trapezoid" or "paper".
        resume: An earlier result, or its `state`, for the same A, Y, prior and noise. Its chains go
            on for `steps` more, and the result covers the whole run.
    """
    problem = Problem.of(A, Y)
    model, known = problem.prior(prior), problem.known(noise)
    steps = require_integer(steps, "steps")
    earlier = resume.state if isinstance(resume, Result) else resume
    keep_draws = keep_draws or getattr(earlier, "draws", None) is not None
    if thin is None:
        thin = 1 if keep_draws or problem.A.shape[1] < 64 or steps < 100 else 4
    if require_integer(thin, "thin") > steps:
        raise ValueError(f"thin must not exceed steps, but they are {thin} and {steps}.")
    if warmup is None:
        warmup = 150 if isinstance(model, GaussianPrior) else 500
    warmup = require_integer(warmup, "warmup", minimum=0)
    if resume is None:
        precondition = step_size is None if precondition is None else precondition
        settings = Settings(
            require_integer(chains, "chains"),
            require_choice(rule, "rule", RULES),
            bool(precondition),
        )
        state = _fresh_state(problem, model, known, rng, start, settings)
    else:
        state = _resumed_state(problem, earlier)
    fixed = None if step_size is None else require_positive(step_size, "step_size")
    run = _Run(problem, state, steps, thin, keep_draws)
    settings = Settings(state.anchor.shape[1], state.rule, state.precondition, spread=state.spread)
    with Progress("mala", steps * problem.Y.count, progress, callback) as report:
        targets = targets_for(problem.A, problem.Y.rows(), model, known, settings)
        for index, (rows, target) in enumerate(targets):
            if resume is None:
                sampler = run.started(rows, target, warmup, fixed)
            else:
                sampler = run.continued(rows, target, state.curvatures[index])
            run.sample(rows, sampler, report)
    state.step += steps + (warmup if resume is None else 0)
    return run.result(known)


def _fresh_state(
    problem: Problem, prior: Prior, noise: GroupedCov, rng: Any, start: Any, settings: Settings
) -> SamplerState:
    count, n, key = problem.Y.count, problem.A.shape[1], random_key(rng)
    chains = settings.chains
    require_memory(
        22 * count * chains * n, "The state of these chains", "Sample the batch in parts."
    )
    spread = signal_spread(problem, prior, noise)
    if start is None:
        posterior = starting_posterior(problem, guide_for(problem, prior, noise), noise, spread)
        x = posterior.draw_rows(problem.Y.rows().astype(np.float64), 0, chains, key + 1)
    else:
        x = problem.start(start, (chains,)).reshape(chains, count, n).swapaxes(0, 1)
    x = x.astype(np.float64, order="C")
    position, moments = np.zeros(x.shape, problem.Y.dtype, like=x), RunningMoments.empty(x)
    return SamplerState(
        key, 0, settings.rule, settings.precondition, spread, mean_power(problem),
        x, position, x.copy(), np.ones(count), [], np.zeros(count), 0, moments, None,
    )  # fmt: skip


def _resumed_state(problem: Problem, state: Any) -> SamplerState:
    if not isinstance(state, SamplerState):
        raise TypeError("resume must be a result of mala, or its state.")
    fits = state.anchor.shape[::2] == (problem.Y.count, problem.A.shape[1])
    if not fits or not math.isclose(state.checksum, mean_power(problem), rel_tol=1e-9):
        raise ValueError("resume belongs to other observations. Pass the same A and Y.")
    like, moments = problem.Y.array, state.moments
    moved: dict[str, Any] = {
        name: np.asarray(getattr(moments, name), like=like)
        for name in ("sums", "squares", "batch_squares")
    }
    copies: dict[str, Any] = {
        name: np.array(getattr(state, name), like=like)
        for name in ("anchor", "position", "signals")
    }
    return replace(
        state,
        moments=replace(moments, **moved).resumed(),
        acceptance=state.acceptance.copy(),
        **copies,
    )


class _Run:
    """Fills in `state`, one target's rows at a time."""

    def __init__(
        self, problem: Problem, state: SamplerState, steps: int, thin: int, keep: bool
    ) -> None:
        self.problem, self.state, self.thin = problem, state, thin
        count, chains, n = state.anchor.shape
        self._numbers = np.arange(count * chains).reshape(count, chains)
        cuts = (
            np.linspace(0, steps // thin, 2 * min(max(steps // 100, 1), 10) + 1).astype(int) * thin
        )
        lengths = [length for length in np.diff([*cuts[:-1], steps]).tolist() if length]
        resumed = bool(state.moments.batches)
        self._batches = [
            (int(resumed or 2 * i >= len(lengths)), size) for i, size in enumerate(lengths)
        ]
        for part, length in self._batches:
            state.moments.steps[part] += length // thin
        state.moments.batches += len(lengths)
        state.sampled += steps

        self._earlier = 0 if state.draws is None or not keep else state.draws.shape[1]
        shape = chains, self._earlier + (steps // thin if keep else 0), count, n
        require_memory(math.prod(shape), "Keeping these draws", "Raise thin, or keep none.")
        draws = np.empty(shape, problem.Y.dtype, like=state.anchor)
        if state.draws is not None and keep:
            draws[:, : self._earlier] = np.asarray(state.draws, like=draws)
        state.draws = draws if keep else None

    def started(self, rows: Any, target: Target, warmup: int, step_size: float | None) -> Sampler:
        state = self.state
        sampler = Sampler(target, state.anchor[rows], self._numbers[rows], state.key)
        if step_size is not None:
            sampler.step_sizes[:] = step_size / (1 if state.precondition else target.unit[:, 0])
        warm_up(sampler, warmup, tune=step_size is None)
        state.curvatures.append(
            np.asarray(0.0 if target.prior_is_quadratic else target.prior_curvature)
        )
        state.step_sizes[rows] = sampler.step_sizes
        return sampler

    def continued(self, rows: Any, target: Target, curvature: Array) -> Sampler:
        state, n = self.state, self.problem.A.shape[1]
        if isinstance(target, DenseTarget) and curvature.ndim:
            target.reframe(curvature)
        sampler = Sampler(target, state.anchor[rows], self._numbers[rows], state.key, state.step)
        sampler.step_sizes = state.step_sizes[rows]
        sampler.position[...] = state.position[rows].reshape(-1, n)
        offset = state.signals[rows].reshape(-1, n) - sampler.anchor
        # Another back end or LAPACK may have chosen other axes.
        if (
            isinstance(target, DenseTarget)
            and abs(target.to_signal(sampler.position) - offset).max() > 1e-3 * abs(offset).max()
        ):
            sampler.position = contiguous(
                offset @ target.inverse.like(offset).T, sampler.position.dtype
            )
        return sampler

    def sample(self, rows: Any, sampler: Sampler, report: Progress) -> None:
        state, moments, drawn = self.state, self.state.moments, self._earlier
        shape = (len(sampler.step_sizes), *state.anchor.shape[1:])
        state.anchor[rows] = anchor = sampler.anchor.reshape(shape)
        for part, length in self._batches:
            stretch = sampler.advance(length, self.thin, state.draws is not None)
            sums, acceptance = stretch.sums.reshape(shape), sampler.by_observation(stretch)[:, 0]
            moments.sums[part, rows] += sums
            moments.squares[part, rows] += stretch.squares.reshape(shape)
            moments.batch_squares[rows] += sums**2 / (length // self.thin)
            state.acceptance[rows] += acceptance
            if state.draws is not None:
                count = stretch.draws.shape[1]
                draws = stretch.draws.reshape(*shape[:2], count, shape[2]) + anchor[:, :, None]
                state.draws[:, drawn : drawn + count, rows] = draws.transpose(1, 2, 0, 3)
                drawn += count
            report.step(length * shape[0], acceptance=float(acceptance.mean()) / length)
        state.position[rows] = sampler.position.reshape(shape)
        state.signals[rows] = sampler.signals().reshape(shape)

    def result(self, noise: GroupedCov) -> Result:
        state, Y = self.state, self.problem.Y
        shape = Y.batch_shape + self.problem.A.in_shape
        mean, variance, rhat, effective = (
            v.reshape(shape) for v in state.moments.summary(state.anchor)
        )
        worst = float(rhat.max())
        if not worst <= _LARGEST_RHAT:
            warn_unconverged(
                f"The chains have not mixed: R-hat is up to {worst:.2f}, where {_LARGEST_RHAT} "
                "would do. Take more steps; resume= goes on from this result."
            )
        diagnostics = {
            "acceptance": (state.acceptance / state.sampled).reshape(Y.batch_shape),
            "rhat": to_host(rhat),
            "ess": to_host(effective),
            "step_size": state.step_sizes.reshape(Y.batch_shape),
        }
        x, std = (returned_like(v.astype(Y.dtype), Y.original) for v in (mean, np.sqrt(variance)))
        draws = state.draws
        if draws is not None:
            draws = returned_like(draws.reshape(draws.shape[:2] + shape), Y.original)
        return Result(
            x,
            noise.public(),
            "mala",
            worst <= _LARGEST_RHAT,
            diagnostics,
            draws,
            state=state,
            std_source=std,
        )
