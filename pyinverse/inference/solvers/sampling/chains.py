"""A whole run of the chains: their state from its start, or from where it stopped."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ....arrays import Array, contiguous, require_memory
from ....progress import Progress
from ... import tuning
from ...problem import Problem
from ...scales import mean_power
from .adaptation import can_probe_spectrum, warm_up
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
        name: np.asarray(getattr(moments, name), like=like) for name in ("sums", "squares")
    }
    copies: dict[str, Any] = {
        name: np.array(getattr(state, name), like=like)
        for name in ("anchor", "position", "signals")
    }
    return replace(
        state,
        moments=replace(moments, **moved),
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
        total = sum(state.moments.steps) * thin + steps
        pairs = min(max(total // (2 * tuning.SHORTEST_BATCH), 1), tuning.MOST_BATCHES // 2)
        state.moments, stretches = state.moments.extended(steps // thin, 2 * pairs)
        self._stretches = [(batch, draws * thin) for batch, draws in stretches]
        batch, length = self._stretches[-1]
        self._stretches[-1] = batch, length + steps % thin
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
        is_spectrum = can_probe_spectrum(target) and curvature.shape == target.A.in_shape
        if is_spectrum or (isinstance(target, DenseTarget) and curvature.ndim):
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
        tallies = np.zeros((len(sampler.position), 2), like=anchor)
        squares = np.zeros_like(sampler.anchor)
        scales = sampler.scales()
        for batch, length in self._stretches:
            segment = sampler.advance(length, self.thin, state.draws is not None, scales)
            tallies += segment.tallies
            moments.sums[batch, rows] += segment.sums.reshape(shape)
            squares += segment.squares
            if state.draws is not None:
                count = segment.draws.shape[1]
                draws = segment.draws.reshape(*shape[:2], count, shape[2]) + anchor[:, :, None]
                state.draws[:, drawn : drawn + count, rows] = draws.transpose(1, 2, 0, 3)
                drawn += count
            # Reading it makes the host wait for a device, which also lets Ctrl-C through.
            if report.is_watched or length > tuning.LONGEST_UNWATCHED_BATCH:
                acceptance = float(segment.tallies[:, 0].mean()) / length
                report.step(length * shape[0], acceptance=acceptance)
        moments.squares[rows] += squares.reshape(shape)
        state.position[rows] = sampler.position.reshape(shape)
        state.signals[rows] = sampler.signals().reshape(shape)
        state.acceptance[rows] += sampler.by_observation(tallies)[:, 0]
