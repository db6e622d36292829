"""The E-step of Monte Carlo EM, for one block of the batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ....arrays import Array, to_device_of
from ....backends.random import philox_normals
from ....covariances import GroupedCov
from ....operators import Operator
from ....priors import Prior
from ... import tuning
from ...fitting.families import NoiseFamily
from ...fitting.m_step import residual_sums
from ..exact.posterior import Posterior
from .adaptation import fit_filter, warm_up
from .sampler import Sampler
from .targets import Settings, targets_for

# From observations and their noise to the posterior's modes, and whether those converged.
type ModeFinder = Callable[[Array, GroupedCov], tuple[Array, bool]]

_NO_SUMS: Array = 0.0


@dataclass(frozen=True)
class Recipe:
    max_iterations: int
    steps: int  # In each E-step.
    burn_in_share: float
    thin: int
    settings: Settings
    step_size: float | None = None  # None adapts it.
    # The authors' own way: chains from zero, every iteration, and no shrinkage or averaging.
    is_literal: bool = False


@dataclass(frozen=True)
class Block:
    """What an E-step leaves of some observations."""

    signals: Array  # (rows, chains, n)
    step_sizes: Array
    residuals: Array
    acceptance: float  # Summed over the rows.
    mean: Array
    variance: Array
    weight: float  # How many E-steps of the recipe's length the mean and variance cover.
    # The squared Monte Carlo error of the mean, over the variance, summed over the rows. It is the
    # inverse of the effective number of draws.
    sampling_error: float
    failed_starts: int  # How often the solve for the chains' starts did not converge.

    @property
    def std(self) -> Array:
        return np.sqrt(self.variance)


@dataclass(frozen=True)
class EStep:
    A: Operator
    prior: Prior
    noise: GroupedCov
    family: NoiseFamily
    recipe: Recipe
    starts: Posterior | None  # Chains go on where they were if None, or at first start at zero.
    find_mode: ModeFinder | None  # If given, fresh chains start at its answer, not at a draw.
    key: int
    iteration: int
    first_step: int  # Of the chains' random numbers.
    length: int  # As a multiple of the recipe's.
    average: bool  # Whether earlier E-steps saw much the same noise.

    def __call__(self, y: Array, first: int, before: Block | None) -> Block:
        recipe = self.recipe
        chains = recipe.settings.chains
        n = self.A.shape[1]
        numbers = np.arange(first * chains, (first + len(y)) * chains).reshape(len(y), chains)
        noise = self.noise.for_rows(first, len(y))
        x, started = self._starting_points(y, first, noise, before)
        step_sizes = np.empty(len(y))
        mean, variance = np.empty((2, len(y), n), like=y)
        residuals = _NO_SUMS
        acceptance = 0.0
        burn_in = int(recipe.burn_in_share * recipe.steps)
        for rows, target in targets_for(self.A, y, self.prior, noise, recipe.settings):
            fit_filter(target, x[rows].reshape(-1, n))
            sampler = Sampler(target, x[rows], numbers[rows], self.key, self.first_step)
            if recipe.step_size is not None:
                sampler.step_sizes[:] = recipe.step_size / target.unit[:, 0]
            elif before is not None:
                sampler.step_sizes = before.step_sizes[rows]
            warm_up(sampler, burn_in, tune=recipe.step_size is None, probe=False)
            mean[rows], variance[rows], own_residuals, accepted = self._sample(
                sampler, self.length * (recipe.steps - burn_in), numbers[rows], noise.labels[rows]
            )
            residuals = residuals + own_residuals
            acceptance += accepted
            x[rows] = sampler.signals().reshape(-1, chains, n)
            step_sizes[rows] = sampler.step_sizes
        weight = float(self.length)
        sampling_error = len(y) / chains
        if before is not None and self.average:
            weight += before.weight
            share = self.length / weight
            gap = mean - before.mean
            between = share * (1 - share) * gap**2
            mean = before.mean + share * gap
            variance = (1 - share) * before.variance + share * variance + between
            # Two stretches of a run differ by as much as their means are uncertain.
            sampling_error = float((between / np.where(variance > 0, variance, 1)).sum()) / n
        return Block(
            signals=x,
            step_sizes=step_sizes,
            residuals=residuals,
            acceptance=acceptance,
            mean=mean,
            variance=variance,
            weight=weight,
            sampling_error=sampling_error,
            failed_starts=(0 if before is None else before.failed_starts) + (not started),
        )

    def _starting_points(
        self, y: Array, first: int, noise: GroupedCov, before: Block | None
    ) -> tuple[Array, bool]:
        """(rows, chains, n), and whether the solve for them converged."""
        chains = self.recipe.settings.chains
        if self.find_mode is not None:
            mode, converged = self.find_mode(y, noise)
            return np.repeat(mode.astype(np.float64).reshape(len(y), 1, -1), chains, 1), converged
        if self.starts is not None:
            key = self.key + 2 + self.iteration
            draws = self.starts.draw_rows(y.astype(np.float64), first, chains, key)
            return draws, self.starts.converged
        if before is not None:
            return before.signals.copy(), True
        return np.zeros((len(y), chains, self.A.shape[1]), like=y), True

    def _sample(
        self, sampler: Sampler, steps: int, numbers: Array, labels: Array
    ) -> tuple[Array, Array, Array, float]:
        y = sampler.target.y
        A = self.A
        thin = min(self.recipe.thin, steps)
        total = steps // thin
        at_once = max(1, tuning.HELD_DRAW_ELEMENTS // sampler.anchor.size)
        origin = sampler.anchor.reshape(*numbers.shape, -1).mean(axis=1, keepdims=True)
        moments = np.zeros((3, len(y), A.shape[1]), like=y)
        residuals = _NO_SUMS
        acceptance = 0.0
        for done in range(0, total, at_once):
            count = min(at_once, total - done)
            segment = sampler.advance(count * thin, thin, keep=True)
            acceptance += sampler.by_observation(segment.tallies)[:, 0].sum() / (total * thin)
            x = (segment.draws + sampler.anchor[:, None]).astype(y.dtype)
            estimates, draws = (
                v.reshape(len(y), -1, A.shape[1])
                for v in self._unsmoothed(x, numbers, sampler.step)
            )
            centred = draws - origin
            moments += np.stack([estimates - origin, centred, centred**2]).mean(axis=2) * (
                count / total
            )
            misfit = y[:, None] - A(draws.reshape(len(y), -1, *A.in_shape))
            residuals = residuals + residual_sums(self.family, misfit, labels, len(self.noise)) * (
                count / total
            )
        return (
            origin[:, 0] + moments[0],
            np.maximum(moments[2] - moments[1] ** 2, 0),
            residuals,
            acceptance,
        )

    def _unsmoothed(self, x: Array, numbers: Array, step: int) -> tuple[Array, Array]:
        """The clean signal's mean given each smoothed draw, and a draw of it.

        Its covariance is σ² J, by Tweedie's formula, which denoising fresh noise reproduces.
        """
        prior = self.prior
        if prior.has_density or not self.recipe.settings.absorb:
            return x, x
        count = x.shape[1]
        shape = (-1, *self.A.in_shape)
        fresh = np.empty_like(x)
        for draw in range(count):
            place = step - (count - 1 - draw) * self.recipe.thin
            fresh[:, draw] = philox_normals(
                x[:, 0], self.key + 1, place, to_device_of(numbers.ravel(), x)
            )
        estimates = prior.denoise_rows(x.reshape(shape), prior.sigma)
        nudged = prior.denoise_rows((x + prior.sigma / 4 * fresh).reshape(shape), prior.sigma)
        return estimates, estimates + 4 * (nudged - estimates)
