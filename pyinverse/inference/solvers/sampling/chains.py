"""A whole run of the chains: their state from its start, or from where it stopped."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ....arrays import Array, contiguous, require_memory
from ....progress import Progress
from ...problem import Problem
from ...scales import mean_power
from .adaptation import warm_up
from .sampler import Sampler
from .summary import RunningMoments, SamplerState
from .targets import DenseTarget, Settings, Target


def fresh_state(problem: Problem, start: Array, key: int, settings: Settings) -> SamplerState:
    """`start` is (observations, chains, n)."""
    x = start.astype(np.float64, order="C")
    return SamplerState(
        key=key,
        step=0,
        rule=settings.rule,
        precondition=settings.precondition,
        spread=settings.spread,
        checksum=mean_power(problem),
        anchor=x,
        position=np.zeros(x.shape, problem.Y.dtype, like=x),
        signals=x.copy(),
        step_sizes=np.ones(len(x)),
        curvatures=[],
        acceptance=np.zeros(len(x)),
        sampled=0,
        moments=RunningMoments.empty(x),
        draws=None,
    )


def resumed_state(problem: Problem, state: SamplerState) -> SamplerState:
    fits = state.anchor.shape[::2] == (problem.Y.count, problem.A.shape[1])
    if not fits or not math.isclose(state.checksum, mean_power(problem), rel_tol=1e-9):
        raise ValueError("resume belongs to other observations. Pass the same A and Y.")
    like = problem.Y.array
    moments = state.moments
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


class ChainRun:
    """Fills in `state`, one target's rows at a time."""

    def __init__(
        self, problem: Problem, state: SamplerState, steps: int, thin: int, keep: bool
    ) -> None:
        self.problem = problem
        self.state = state
        self.thin = thin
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
        state = self.state
        n = self.problem.A.shape[1]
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
        state = self.state
        moments = self.state.moments
        drawn = self._earlier
        shape = (len(sampler.step_sizes), *state.anchor.shape[1:])
        state.anchor[rows] = anchor = sampler.anchor.reshape(shape)
        for part, length in self._batches:
            segment = sampler.advance(length, self.thin, state.draws is not None)
            sums = segment.sums.reshape(shape)
            acceptance = sampler.by_observation(segment)[:, 0]
            moments.sums[part, rows] += sums
            moments.squares[part, rows] += segment.squares.reshape(shape)
            moments.batch_squares[rows] += sums**2 / (length // self.thin)
            state.acceptance[rows] += acceptance
            if state.draws is not None:
                count = segment.draws.shape[1]
                draws = segment.draws.reshape(*shape[:2], count, shape[2]) + anchor[:, :, None]
                state.draws[:, drawn : drawn + count, rows] = draws.transpose(1, 2, 0, 3)
                drawn += count
            report.step(length * shape[0], acceptance=float(acceptance.mean()) / length)
        state.position[rows] = sampler.position.reshape(shape)
        state.signals[rows] = sampler.signals().reshape(shape)
