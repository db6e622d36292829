"""Advances a target's chains: in the fused kernel, or a step at a time."""

from dataclasses import dataclass
from typing import NamedTuple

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

    def advance(self, steps: int, thin: int = 0, keep: bool = False) -> Segment:
        """With `thin`, sums every such signal, and with `keep` too, keeps them."""
        like = self.position
        count, n = self.position.shape
        unit = to_device_of(self.step_sizes[:, None] * self.target.unit, like, like.dtype)
        scale = contiguous(np.broadcast_to(self.target.by_chain(unit, count), (count, n)))
        segment = Segment(
            tallies=np.zeros((count, 2), like=like),
            sums=np.zeros((count, n if thin else 0), like=like),
            squares=np.zeros((count, n if thin else 0), like=like),
            draws=np.empty((count, steps // thin if keep else 0, n), like.dtype, like=like),
        )
        if self.target.layers is None:
            with np.errstate(all="ignore"), deferred_checks():
                self._stepwise(steps, scale, segment, thin)
        else:
            self._fused(steps, scale, segment, thin)
        return segment

    def _fused(self, steps: int, scale: Array, segment: Segment, thin: int) -> None:
        target = self.target
        like = self.position
        assert isinstance(target, DenseTarget)
        assert target.layers is not None
        chains = Chains(like, *self._terms, scale, self._numbers)
        products = (
            like.shape[1] ** 2 + 2 * sum(layer.weights.size for layer in target.layers) + 1000
        )
        budget = tuning.PRODUCTS_A_CALL * (1 if on_host(like) else _DEVICE_CALL_FACTOR)
        most = max(1, thin) * max(1, int(budget / products / max(1, thin)))
        tallies = np.empty((len(like), 2), like.dtype, like=like)
        record = (
            (target.basis.like(like), np.empty_like(like), np.empty_like(like))
            if segment.sums.size
            else None
        )
        rule = RULES.index(target.settings.rule)
        held = target.prior.sigma**-2 if target.layers else 0.0
        for done in range(0, steps, most):
            count = min(most, steps - done)
            kept = (
                segment.draws[:, done // thin : (done + count) // thin]
                if segment.draws.size
                else None
            )
            draws = None if kept is None else contiguous(kept)
            backend_for(like).sweep(
                Sweep(
                    chains=chains,
                    layers=target.layers,
                    rule=rule,
                    prior_curvature=held,
                    key=self.key,
                    first_step=self.step,
                    steps=count,
                    record=record,
                    draws=draws,
                    thin=thin or 1,
                    tallies=tallies,
                )
            )
            self.step += count
            segment.tallies += tallies
            if record is not None:
                segment.sums += record[1]
                segment.squares += record[2]
            if kept is not None and draws is not kept:
                kept[...] = draws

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

    def _stepwise(self, steps: int, scale: Array, segment: Segment, thin: int) -> None:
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

    def by_observation(self, tallies: Array) -> Array:
        """As (observations, 2) means over chains."""
        return to_host(tallies).reshape(len(self.step_sizes), -1, 2).mean(axis=1)
