"""Means, variances and mixing diagnostics of chains, without keeping their draws."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ....arrays import Array


@dataclass
class RunningMoments:
    """Of ``x − anchor``, as (observations, chains, n), for an earlier and a later part of the
    run."""

    sums: Array  # (2, ...), as is the next.
    squares: Array
    batch_squares: Array  # Σ length × mean², over batches of consecutive steps.
    steps: list[int]  # That were counted, in each part.
    batches: int

    @classmethod
    def empty(cls, like: Array) -> Self:
        sums, squares = np.zeros((2, 2, *like.shape), like=like)
        return cls(sums, squares, np.zeros(like.shape, like=like), [0, 0], 0)

    def resumed(self) -> Self:
        """A copy in which the whole run so far is the earlier part."""
        copy = self.empty(self.batch_squares)
        copy.sums[0] = self.sums.sum(axis=0)
        copy.squares[0] = self.squares.sum(axis=0)
        copy.batch_squares += self.batch_squares
        copy.steps = [sum(self.steps), 0]
        copy.batches = self.batches
        return copy

    def summary(self, anchor: Array) -> tuple[Array, Array, Array, Array]:
        """The mean, variance, split R-hat and effective sample size, each (observations, n)."""
        steps = sum(self.steps)
        chains = anchor.shape[1]
        sums = self.sums.sum(axis=0)
        squares = self.squares.sum(axis=0)
        chain_means = anchor + sums / steps
        mean = chain_means.mean(axis=1)
        own = sums**2 / steps
        between = steps * ((chain_means - mean[:, None]) ** 2).sum(axis=1)
        variance = np.maximum((squares - own).sum(axis=1) + between, 0) / (chains * steps)
        parts = [part for part in range(2) if self.steps[part]]
        within = sum(
            (self.squares[p] - self.sums[p] ** 2 / self.steps[p]).sum(axis=1) for p in parts
        )
        # Batch means are taken about the mean of all chains, so that chains apart count for little.
        long_run = ((self.batch_squares - own).sum(axis=1) + between) / max(
            1, chains * self.batches - 1
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            rhat = np.sqrt(variance * chains * steps / np.maximum(within, 0))
            effective = np.nan_to_num(
                chains * steps * variance / np.maximum(long_run, 0), nan=1, posinf=1
            )
        return mean, variance, np.where(np.isnan(rhat), np.inf, rhat), effective


@dataclass
class SamplerState:
    """All that `mala` needs to go on where it stopped. Arrays are (observations, chains, n)."""

    key: int
    step: int
    rule: str
    precondition: bool
    spread: float
    checksum: float  # Of the observations.
    anchor: Array
    position: Array
    signals: Array
    step_sizes: Array  # (observations)
    curvatures: list[Array]  # The guess at the prior's, for each target.
    acceptance: Array  # (observations), summed over steps.
    sampled: int  # Steps since the warm-up.
    moments: RunningMoments
    draws: Array | None
