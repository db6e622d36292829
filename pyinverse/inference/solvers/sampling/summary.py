"""Means, variances and mixing diagnostics of chains, without keeping their draws."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ....arrays import Array

# Geyer's sequence is biased over as few terms as there are batches. With these two, the mean ESS is
# within 15% of that from single draws, from chains that mix well to those that still drift.
_CHANCE_SHARE = 0.5  # Of the variance between half chains that chance explains, taken off each lag.
_LEAST_LONG_RUN = 0.75  # Of the batches' own variance. They cancel each other only by chance.


@dataclass
class RunningMoments:
    """Of ``x − anchor``, as (observations, chains, n), in batches of consecutive draws."""

    sums: Array  # One for each batch.
    squares: Array  # Over the whole run.
    steps: list[int]  # The draws in each batch.

    @classmethod
    def empty(cls, like: Array) -> Self:
        return cls(np.zeros((0, *like.shape), like=like), np.zeros(like.shape, like=like), [])

    def extended(self, draws: int, batches: int) -> tuple[Self, list[tuple[int, int]]]:
        """A copy that cuts the run so far and `draws` more into about `batches` equal batches.

        With it comes the batch and the number of draws of each stretch that is still to be added.
        """
        old = np.cumsum([0, *self.steps])
        done = int(old[-1])
        wanted = np.arange(batches + 1) * (done + draws) // batches
        # Batches that are already summed can be joined, but not cut.
        nearest = old[abs(wanted[:, None] - old).argmin(axis=1)]
        edges = np.unique(np.where(wanted > done, wanted, nearest))
        sums = np.zeros((len(edges) - 1, *self.squares.shape), like=self.squares)
        for start, earlier in zip(old[:-1], self.sums, strict=True):
            sums[min(int(np.searchsorted(edges, start, "right")), len(sums)) - 1] += earlier
        remaining = np.diff(np.maximum(edges, done)).tolist()
        stretches = [(batch, count) for batch, count in enumerate(remaining) if count]
        return type(self)(sums, self.squares.copy(), np.diff(edges).tolist()), stretches

    def summary(self, anchor: Array) -> tuple[Array, Array, Array, Array]:
        """The mean, variance, split R-hat and effective sample size, each (observations, n)."""
        draws = sum(self.steps)
        chains = anchor.shape[1]
        halves = self._halves()
        lengths = [sum(self.steps[half]) for half in halves]
        offsets = [self.sums[half].sum(axis=0) / n for half, n in zip(halves, lengths, strict=True)]
        mean = anchor.mean(axis=1) + self.sums.sum(axis=(0, 2)) / (chains * draws)
        explained = sum(n * offset**2 for n, offset in zip(lengths, offsets, strict=True))
        within = np.maximum(self.squares - explained, 0).mean(axis=1) / draws
        between = sum(
            n / draws * ((anchor - mean[:, None] + offset) ** 2).mean(axis=1)
            for n, offset in zip(lengths, offsets, strict=True)
        )
        variance = within + between

        sequences = chains * len(halves)
        of_means = between * (sequences / max(1, sequences - 1))
        pooled = within + of_means
        long_run = self._long_run_variance(halves, offsets, of_means)
        with np.errstate(divide="ignore", invalid="ignore"):
            rhat = np.sqrt(pooled / within * (1 - len(halves) / draws))
            effective = np.nan_to_num(chains * draws * pooled / long_run, nan=1, posinf=1)
        return mean, variance, np.where(np.isnan(rhat) | (within == 0), np.inf, rhat), effective

    def _halves(self) -> list[slice]:
        """The batches of each half of the run."""
        if len(self.steps) == 1:
            return [slice(None)]
        edges = np.cumsum(self.steps)
        cut = 1 + int(abs(edges[:-1] - edges[-1] // 2).argmin())
        return [slice(cut), slice(cut, None)]

    def _long_run_variance(
        self, halves: list[slice], offsets: list[Array], of_means: Array
    ) -> Array:
        """The variance of a mean, times its draws, by Geyer's initial monotone sequence.

        This is Stan's and ArviZ's estimate, taken over batches in place of single draws. The
        variance `of_means`, between half chains, counts at every lag.
        """
        draws = sum(self.steps)
        count = len(self.steps) / len(halves)
        products = np.zeros((2 * math.ceil(count / 2), *of_means.shape), like=of_means)
        for half, offset in zip(halves, offsets, strict=True):
            sizes = np.asarray(self.steps[half], like=offset).reshape(-1, 1, 1, 1)
            centred = self.sums[half] - sizes * offset
            for lag in range(min(len(products), len(centred))):
                later = centred[lag:]
                products[lag] += np.einsum("bocn,bocn->on", later, centred[: len(later)])
        products /= draws * self.sums.shape[2]
        shared = of_means * (draws / len(self.steps))
        if count < 2:
            return products[0] + shared
        products[1:] -= _CHANCE_SHARE * products[0] / (count - 1)
        products += shared
        # A half chain has no lags beyond its length.
        for lag in range(int(count), len(products)):
            products[lag] *= max(0, count - lag)
        total = -products[0]
        pair = np.inf
        for lag in range(0, len(products), 2):
            pair = np.minimum(pair, np.maximum(products[lag] + products[lag + 1], 0))
            total = total + 2 * pair
        return np.maximum(total, _LEAST_LONG_RUN * products[0])


@dataclass
class SamplerState:
    """All that `mala` needs to go on where it stopped. It can be saved or pickled.

    Attributes:
        key: The seed of the chains' random numbers.
        step: How many steps each chain has taken, with the warm-up.
        rule: How a denoiser's ratio of densities is estimated.
        precondition: Whether the steps follow the posterior's shape.
        spread: The signals' standard deviation, as it was guessed at the start.
        checksum: The observations' mean power, by which other observations are refused.
        anchor: The signals that positions and sums are measured from, as (observations, chains, n).
        position: Each chain's offset from its anchor, in the preconditioner's coordinates.
        signals: Each chain's present signal, flattened.
        step_sizes: The step size for each observation.
        curvatures: The guess at the prior's curvature, for each set of observations that share one.
        acceptance: Each observation's probability of acceptance, summed over the steps.
        sampled: How many steps each chain has taken since the warm-up.
        moments: The running sums behind the mean, the variance and the diagnostics.
        draws: The draws as (chain, draw, observation, n), or None if they are not kept.

    Example:
        >>> white = pi.IsotropicCov(std=1)
        >>> problem = pi.Identity(2), [1, 2], white, white
        >>> state = pi.mala(*problem, steps=500).state
        >>> pi.mala(*problem, steps=300, resume=state).state.sampled
        800
    """

    key: int
    step: int
    rule: str
    precondition: bool
    spread: float
    checksum: float
    anchor: Array
    position: Array
    signals: Array
    step_sizes: Array
    curvatures: list[Array]
    acceptance: Array
    sampled: int
    moments: RunningMoments
    draws: Array | None
