"""Advances a target's chains: in the fused kernel, or a step at a time."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ....arrays import Array, contiguous, on_host, to_device_of, to_host
from ....backends import backend_for
from ....backends.contract import LARGEST_SQUARED_GAP, RULES, Chains, Sweep
from ....backends.deferred import deferred_checks
from ... import tuning
from .targets import DenseTarget, Target

# A call on a device takes this many times the steps, so that each graph is replayed often.
_DEVICE_CALL_FACTOR = 8


@dataclass
class Segment:
    """What some steps gave. Sums and draws are of ``x − anchor``."""

    tallies: Array
    sums: Array
    squares: Array
    draws: Array

    @classmethod
    def empty(cls, draws: Array, thin: int) -> Self:
        """Its sums are in float64, and without `thin` have no columns."""
        count, _, n = draws.shape
        tallies = np.zeros((count, 2), like=draws)
        sums, squares = np.zeros((2, count, n if thin else 0), like=draws)
        return cls(tallies, sums, squares, draws)


class _Point(NamedTuple):
    position: Array
    offset: Array  # T position
    gradient: Array
    score: Array  # The prior's share of the gradient, where that is not quadratic.
    log_prior: Array
    log_likelihood: Array  # Where that is not Gaussian.


def _trapezoid(here: _Point, there: _Point, summed_gradients: Array) -> Array:
    move = there.position - here.position
    return (summed_gradients / 2 * move).sum(axis=1, dtype=np.float64)


class Sampler:
    """Chains are rows, and those of one observation lie together."""

    def __init__(
        self, target: Target, start: Array, numbers: Array, key: int, step: int = 0
    ) -> None:
        self.target = target
        self.key = key
        self.step = step
        self._numbers = to_device_of(numbers.ravel(), start, np.int64)
        self.step_sizes = np.full(len(target.y), 1.4 * target.A.shape[1] ** (-1 / 6))
        self.anchor_at(start.reshape(numbers.size, -1))

    def anchor_at(self, x: Array) -> None:
        """Positions are kept as offsets from `x`, so that float32 loses nothing to a large mean."""
        self.anchor = x.astype(np.float64)
        self._terms = self.target.anchored(self.anchor)
        self.position = np.zeros_like(self._terms[0])
        self._point: _Point | None = None

    def signals(self) -> Array:
        return self.anchor + self.target.to_signal(self.position)

    def scales(self) -> Array:
        """The step size of each element of each chain."""
        like = self.position
        unit = to_device_of(self.step_sizes[:, None] * self.target.unit, like, like.dtype)
        return np.broadcast_to(self.target.by_chain(unit, len(like)), like.shape).copy()

    def advance(
        self, steps: int, thin: int = 0, keep: bool = False, scales: Array | None = None
    ) -> Segment:
        """With `thin`, sums every such signal, and with `keep` too, keeps them.

        A caller whose step sizes stay the same may pass their `scales`.
        """
        like = self.position
        scales = self.scales() if scales is None else scales
        shape = len(like), steps // thin if keep else 0, like.shape[1]
        draws = np.empty(shape, like.dtype, like=like)
        if self.target.layers is not None:
            return self._fused(steps, scales, draws, thin)
        with np.errstate(all="ignore"), deferred_checks():
            return self._stepwise(steps, scales, draws, thin)

    def _fused(self, steps: int, scales: Array, draws: Array, thin: int) -> Segment:
        """In sweeps that are short enough to let Ctrl-C through."""
        like = self.position
        assert self.target.layers is not None
        weights = sum(layer.weights.size for layer in self.target.layers)
        products = like.shape[1] ** 2 + 2 * weights + 1000
        budget = tuning.PRODUCTS_A_CALL * (1 if on_host(like) else _DEVICE_CALL_FACTOR)
        stride = max(1, thin)
        most = stride * max(1, int(budget / products / stride))
        if 0 < steps <= most:
            return self._sweep(steps, scales, draws, thin)
        segment = Segment.empty(draws, thin)
        for done in range(0, steps, most):
            count = min(most, steps - done)
            kept = draws[:, done // stride : (done + count) // stride]
            part = self._sweep(count, scales, contiguous(kept), thin)
            segment.tallies += part.tallies
            segment.sums += part.sums
            segment.squares += part.squares
            kept[...] = part.draws
        return segment

    def _sweep(self, steps: int, scales: Array, draws: Array, thin: int) -> Segment:
        target = self.target
        like = self.position
        assert isinstance(target, DenseTarget)
        assert target.layers is not None
        tallies = np.empty((len(like), 2), like.dtype, like=like)
        sums, squares = (np.empty_like(like if thin else like[:, :0]) for _ in range(2))
        backend_for(like).sweep(
            Sweep(
                chains=Chains(like, *self._terms, scales, self._numbers),
                layers=target.layers,
                rule=RULES.index(target.settings.rule),
                prior_curvature=target.prior.sigma**-2 if target.layers else 0.0,
                key=self.key,
                first_step=self.step,
                steps=steps,
                record=(target.basis.like(like), sums, squares) if thin else None,
                draws=draws if draws.size else None,
                thin=thin or 1,
                tallies=tallies,
            )
        )
        self.step += steps
        return Segment(tallies, sums, squares, draws)

    def _signal_rows(self, offset: Array) -> Array:
        x = (self.anchor + offset).astype(offset.dtype, copy=False)
        return x.reshape(-1, *self.target.A.in_shape)

    def _evaluate(self, position: Array) -> _Point:
        target = self.target
        prior = target.prior
        _, slope, curvature = self._terms
        offset = target.to_signal(position)
        log_prior = np.zeros(len(position), like=position)
        log_likelihood = np.zeros_like(log_prior)
        score = np.zeros_like(position)
        gradient = slope - curvature * position
        if not target.prior_is_quadratic:
            x = self._signal_rows(offset)
            if prior.has_density:
                log_prior[...], in_signal = prior.density_rows(x)
            else:
                in_signal = prior.score_rows(x)
            score = contiguous(target.pull_back(in_signal.reshape(position.shape)), position.dtype)
            gradient += score
            if target.likelihood is None:
                gradient += target.gaussian_gradient(x.reshape(position.shape))
            else:
                log_likelihood[...], of_likelihood = target.log_likelihood(x)
                gradient += of_likelihood
        return _Point(
            position=position,
            offset=offset,
            gradient=gradient,
            score=score,
            log_prior=log_prior,
            log_likelihood=log_likelihood,
        )

    def _prior_correction(self, here: _Point, there: _Point) -> Array:
        """The log ratio of prior densities, less the trapezoid rule's estimate of it."""
        prior = self.target.prior
        can_do_better = prior.has_density or self.target.settings.rule == "simpson"
        if prior.gaussian is not None or not can_do_better:
            return np.zeros_like(here.log_prior)
        trapezoid = _trapezoid(here, there, here.score + there.score)
        if prior.has_density:
            return there.log_prior - here.log_prior - trapezoid
        middle = prior.score_rows(self._signal_rows((here.offset + there.offset) / 2))
        along = middle.reshape(here.offset.shape) * (there.offset - here.offset)
        return 2 / 3 * (along.sum(axis=1, dtype=np.float64) - trapezoid)

    def _likelihood_correction(self, here: _Point, there: _Point) -> Array | float:
        """The same for the likelihood. The rule is exact for a Gaussian one."""
        if self.target.likelihood is None:
            return 0.0
        ends = here.gradient - here.score + there.gradient - there.score
        return there.log_likelihood - here.log_likelihood - _trapezoid(here, there, ends)

    def _stepwise(self, steps: int, scale: Array, draws: Array, thin: int) -> Segment:
        segment = Segment.empty(draws, thin)
        kernels = backend_for(scale)
        approximate = not self.target.prior.has_density
        if self._point is None:
            self._point = self._evaluate(self.position)
            if (
                not np.isfinite(self._point.gradient).all()
                or not np.isfinite(self._point.log_prior).all()
            ):
                raise ValueError("The prior is not finite where the chains start. Give start=.")
        here = self._point
        stream = (self._numbers, self.key)
        probability = np.empty_like(scale[:, 0])
        accepted = np.empty(len(scale), bool, like=scale)
        for done in range(1, steps + 1):
            proposal = np.empty_like(scale)
            kernels.propose(here.position, here.gradient, scale, *stream, self.step, proposal)
            there = self._evaluate(proposal)
            gap = self._prior_correction(here, there)
            correction = contiguous(gap + self._likelihood_correction(here, there), scale.dtype)
            seen = there.gradient
            if approximate and self.target.settings.rule == "paper":
                seen = seen - there.score + here.score
            kernels.accept(
                here.gradient, seen, scale, correction, *stream, self.step, probability, accepted
            )
            for held, proposed in zip(here, there, strict=True):
                np.copyto(held, proposed, where=accepted.reshape(-1, *[1] * (held.ndim - 1)))
            self.step += 1
            segment.tallies[:, 0] += probability
            if approximate:
                segment.tallies[:, 1] += np.fmin(gap**2, LARGEST_SQUARED_GAP)
            if thin and done % thin == 0:
                segment.sums += here.offset
                segment.squares += here.offset**2
                if segment.draws.size:
                    segment.draws[:, done // thin - 1] = here.offset
        return segment

    def by_observation(self, tallies: Array) -> Array:
        """As (observations, 2) means over chains."""
        return to_host(tallies).reshape(len(self.step_sizes), -1, 2).mean(axis=1, dtype=float)
