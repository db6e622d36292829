"""Advances a target's chains: in the fused kernel, or a step at a time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays import Array, contiguous, to_device_of, to_host
from ...backends import backend_for
from ...backends.contract import LARGEST_SQUARED_GAP, RULES, Chains, Sweep
from ...priors import GaussianPrior
from .targets import DenseTarget, Target

_PRODUCTS_A_CALL = 2e8  # For one chain, so that Python soon gets to answer Ctrl-C.


@dataclass
class Stretch:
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


class Sampler:
    """Chains are rows, and those of one observation lie together."""

    def __init__(
        self, target: Target, start: Array, numbers: Array, key: int, step: int = 0
    ) -> None:
        self.target, self.key, self.step = target, key, step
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

    def advance(self, steps: int, thin: int = 0, keep: bool = False) -> Stretch:
        """With `thin`, sums every such signal, and with `keep` too, keeps them."""
        like, (count, n) = self.position, self.position.shape
        unit = to_device_of(self.step_sizes[:, None] * self.target.unit, like, like.dtype)
        scale = contiguous(np.broadcast_to(self.target.by_chain(unit, count), (count, n)))
        stretch = Stretch(
            np.zeros((count, 2), like=like),
            np.zeros((count, n if thin else 0), like=like),
            np.zeros((count, n if thin else 0), like=like),
            np.empty((count, steps // thin if keep else 0, n), like.dtype, like=like),
        )
        if self.target.layers is None:
            with np.errstate(all="ignore"):
                self._stepwise(steps, scale, stretch, thin)
        else:
            self._fused(steps, scale, stretch, thin)
        return stretch

    def _fused(self, steps: int, scale: Array, stretch: Stretch, thin: int) -> None:
        target, like = self.target, self.position
        assert isinstance(target, DenseTarget)
        assert target.layers is not None
        chains = Chains(like, *self._terms, scale, self._numbers)
        products = (
            like.shape[1] ** 2 + 2 * sum(layer.weights.size for layer in target.layers) + 1000
        )
        most, tallies = (
            max(1, thin) * max(1, int(_PRODUCTS_A_CALL / products / max(1, thin))),
            np.empty((len(like), 2), like.dtype, like=like),
        )
        record = (
            (target.basis.like(like), np.empty_like(like), np.empty_like(like))
            if stretch.sums.size
            else None
        )
        rule, held = (
            RULES.index(target.settings.rule),
            target.prior.sigma**-2 if target.layers else 0.0,
        )
        for done in range(0, steps, most):
            count = min(most, steps - done)
            kept = (
                stretch.draws[:, done // thin : (done + count) // thin]
                if stretch.draws.size
                else None
            )
            draws = None if kept is None else contiguous(kept)
            backend_for(like).sweep(
                Sweep(
                    chains,
                    target.layers,
                    rule,
                    held,
                    self.key,
                    self.step,
                    count,
                    record,
                    draws,
                    thin or 1,
                    tallies,
                )
            )
            self.step += count
            stretch.tallies += tallies
            if record is not None:
                stretch.sums += record[1]
                stretch.squares += record[2]
            if kept is not None and draws is not kept:
                kept[...] = draws

    def _signal_rows(self, offset: Array) -> Array:
        x = (self.anchor + offset).astype(offset.dtype, copy=False)
        return x.reshape(-1, *self.target.A.in_shape)

    def _evaluate(self, position: Array) -> _Point:
        target, prior, (_, slope, curvature) = self.target, self.target.prior, self._terms
        offset, log_prior = target.to_signal(position), np.zeros(len(position), like=position)
        score, gradient = np.zeros_like(position), slope - curvature * position
        if not target.prior_is_quadratic:
            x = self._signal_rows(offset)
            if prior.has_density:
                log_prior[...], in_signal = prior.density_rows(x)
            else:
                in_signal = prior.score_rows(x)
            score = contiguous(target.pull_back(in_signal.reshape(position.shape)), position.dtype)
            gradient += score
            gradient += target.likelihood_gradient(x.reshape(position.shape))
        return _Point(position, offset, gradient, score, log_prior)

    def _correction(self, here: _Point, there: _Point) -> Array:
        """The log ratio of prior densities, less the trapezoid rule's estimate of it."""
        target, prior = self.target, self.target.prior
        if isinstance(prior, GaussianPrior) or not (
            prior.has_density or target.settings.rule == "simpson"
        ):
            return np.zeros_like(here.log_prior)
        move, ends = there.position - here.position, (here.score + there.score) / 2
        trapezoid = (ends * move).sum(axis=1, dtype=np.float64)
        if prior.has_density:
            return there.log_prior - here.log_prior - trapezoid
        middle = prior.score_rows(self._signal_rows((here.offset + there.offset) / 2))
        along = (middle.reshape(move.shape) * (there.offset - here.offset)).sum(
            axis=1, dtype=np.float64
        )
        return 2 / 3 * (along - trapezoid)

    def _stepwise(self, steps: int, scale: Array, stretch: Stretch, thin: int) -> None:
        kernels, approximate = backend_for(scale), not self.target.prior.has_density
        if self._point is None:
            self._point = self._evaluate(self.position)
            if (
                not np.isfinite(self._point.gradient).all()
                or not np.isfinite(self._point.log_prior).all()
            ):
                raise ValueError("The prior is not finite where the chains start. Give start=.")
        here, stream = self._point, (self._numbers, self.key)
        probability, accepted = np.empty_like(scale[:, 0]), np.empty(len(scale), bool, like=scale)
        for done in range(1, steps + 1):
            proposal = np.empty_like(scale)
            kernels.propose(here.position, here.gradient, scale, *stream, self.step, proposal)
            there = self._evaluate(proposal)
            correction, seen = (
                contiguous(self._correction(here, there), scale.dtype),
                there.gradient,
            )
            if approximate and self.target.settings.rule == "paper":
                seen = seen - there.score + here.score
            kernels.accept(
                here.gradient, seen, scale, correction, *stream, self.step, probability, accepted
            )
            for held, proposed in zip(here, there, strict=True):
                np.copyto(held, proposed, where=accepted.reshape(-1, *[1] * (held.ndim - 1)))
            self.step += 1
            stretch.tallies[:, 0] += probability
            if approximate:
                stretch.tallies[:, 1] += np.fmin(correction**2, LARGEST_SQUARED_GAP)
            if thin and done % thin == 0:
                stretch.sums += here.offset
                stretch.squares += here.offset**2
                if stretch.draws.size:
                    stretch.draws[:, done // thin - 1] = here.offset

    def by_observation(self, stretch: Stretch) -> Array:
        """The tallies, as (observations, 2) means over chains."""
        return to_host(stretch.tallies).reshape(len(self.step_sizes), -1, 2).mean(axis=1)
