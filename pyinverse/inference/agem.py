"""Monte Carlo EM for the noise, under a prior that is only a denoiser."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, require_choice, require_integer, require_positive, to_device_of
from ..backends.random import philox_normals
from ..covariances import GroupedCov
from ..linalg.errors import warn_unconverged
from ..operators import Operator
from ..operators.structure import blur_of
from ..priors import Prior
from ..progress import Callback, Progress
from .admm import admm
from .exact import Posterior
from .noise import estimate_noise, fit_blind, fitted_noise, residual_sums
from .noise.families import family_of, parameter_count
from .problem import DENSE_SIZE, Problem, random_key
from .result import Result
from .sampling import (
    Sampler,
    Settings,
    targets_for,
    warm_up,
)
from .starts import guide_for, mean_gain, mean_power, signal_spread, starting_posterior

_NO_SUMS: Array = 0.0
_DRAW_ELEMENTS = 1 << 22  # Held at once.


@dataclass(frozen=True)
class _Recipe:
    iterations: int
    steps: int
    burn_in: float
    thin: int
    step_size: float | None
    settings: Settings


@dataclass(frozen=True)
class _Block:
    """What an E-step leaves of some observations."""

    signals: Array  # (rows, chains, n)
    step_sizes: Array
    residuals: Array
    acceptance: float  # Summed over the rows.
    mean: Array
    variance: Array
    weight: float  # How many E-steps the mean and variance cover.

    @property
    def std(self) -> Array:
        return np.sqrt(self.variance)


@dataclass(frozen=True)
class _EStep:
    A: Operator
    prior: Prior
    noise: GroupedCov
    family: str
    recipe: _Recipe
    starts: Posterior | None  # Chains go on where they were if None, or at first start at zero.
    key: int
    iteration: int
    average: bool  # Whether earlier E-steps saw much the same noise.

    def __call__(self, y: Array, first: int, before: _Block | None) -> _Block:
        recipe, n = self.recipe, self.A.shape[1]
        numbers = np.arange(
            first * recipe.settings.chains, (first + len(y)) * recipe.settings.chains
        ).reshape(len(y), -1)
        if self.starts is not None:
            x = self.starts.draw_rows(
                y.astype(np.float64), first, recipe.settings.chains, self.key + 2 + self.iteration
            )
            if not self.prior.has_density and max(self.A.shape) > DENSE_SIZE:
                # Chains in so many dimensions move too slowly to leave a Gaussian draw behind.
                mode = admm(self.A, y, self.prior, self.noise.for_rows(first, len(y))).x
                x[...] = mode.reshape(len(y), 1, n)
        else:
            x = before.signals.copy() if before else np.zeros((*numbers.shape, n), like=y)
        noise, step_sizes = self.noise.for_rows(first, len(y)), np.empty(len(y))
        (mean, variance), residuals, acceptance = np.empty((2, len(y), n), like=y), _NO_SUMS, 0.0
        for rows, target in targets_for(self.A, y, self.prior, noise, recipe.settings):
            sampler = Sampler(
                target, x[rows], numbers[rows], self.key, self.iteration * recipe.steps
            )
            if recipe.step_size is not None:
                sampler.step_sizes[:] = recipe.step_size / target.unit[:, 0]
            elif before is not None:
                sampler.step_sizes = before.step_sizes[rows]
            burn_in = int(recipe.burn_in * recipe.steps)
            warm_up(sampler, burn_in, tune=recipe.step_size is None, probe=False)
            mean[rows], variance[rows], own_residuals, accepted = self._sample(
                sampler, recipe.steps - burn_in, numbers[rows], noise.labels[rows]
            )
            residuals, acceptance = residuals + own_residuals, acceptance + accepted
            x[rows], step_sizes[rows] = (
                sampler.signals().reshape(-1, recipe.settings.chains, n),
                sampler.step_sizes,
            )
        weight = 1.0
        if before is not None and self.average:
            weight, gap = before.weight + 1, mean - before.mean
            mean = before.mean + gap / weight
            variance = (before.weight * (before.variance + gap**2 / weight) + variance) / weight
        return _Block(x, step_sizes, residuals, acceptance, mean, variance, weight)

    def _sample(
        self, sampler: Sampler, steps: int, numbers: Array, labels: Array
    ) -> tuple[Array, Array, Array, float]:
        y, A, thin = sampler.target.y, self.A, min(self.recipe.thin, steps)
        total, at_once = steps // thin, max(1, _DRAW_ELEMENTS // sampler.anchor.size)
        origin = sampler.anchor.reshape(*numbers.shape, -1).mean(axis=1, keepdims=True)
        moments, residuals, acceptance = np.zeros((3, len(y), A.shape[1]), like=y), _NO_SUMS, 0.0
        for done in range(0, total, at_once):
            count = min(at_once, total - done)
            stretch = sampler.advance(count * thin, thin, keep=True)
            acceptance += sampler.by_observation(stretch)[:, 0].sum() / (total * thin)
            x = (stretch.draws + sampler.anchor[:, None]).astype(y.dtype)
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
        count, shape = x.shape[1], (-1, *self.A.in_shape)
        fresh = np.empty_like(x)
        for draw in range(count):
            place = step - (count - 1 - draw) * self.recipe.thin
            fresh[:, draw] = philox_normals(
                x[:, 0], self.key + 1, place, to_device_of(numbers.ravel(), x)
            )
        estimates = prior.denoise_rows(x.reshape(shape), prior.sigma)
        nudged = prior.denoise_rows((x + prior.sigma / 4 * fresh).reshape(shape), prior.sigma)
        return estimates, estimates + 4 * (nudged - estimates)


def _first_noise(
    problem: Problem, prior: Prior, guide: Any, family: str, groups: Any
) -> tuple[GroupedCov, str]:
    """A noise to start from, and the family to go on with."""
    fit = None if guide is None else estimate_noise(problem, guide, family, groups)
    if fit is not None:
        trusted = guide is prior or guide is prior.guide
        return fit.noise, family_of(fit.noise) if family == "auto" and trusted else family
    groupings = problem.groupings(groups)
    shared = groupings[0] if family in ("diagonal", "full") or len(groupings) == 1 else None
    if blur_of(problem.A) is None and max(problem.A.shape) > 4096:
        return problem.grouped(
            np.full(groupings[0].max() + 1, mean_power(problem) / 10), groupings[0]
        ), family
    blind = fit_blind(problem, "isotropic", shared).noise
    # EM cannot climb away from a noise that is much too low.
    least = 1e-4 * mean_power(problem) + (
        0 if prior.has_density else prior.sigma**2 * mean_gain(problem.A)
    )
    return problem.grouped(np.maximum(blind.std.ravel() ** 2, least), blind.labels), family


def _relative_change(old: GroupedCov, new: GroupedCov) -> float:
    return float(np.sqrt(np.mean(np.log((new.std + 1e-300) / (old.std + 1e-300)) ** 2)))


def agem(
    A: Any,
    Y: ArrayLike,
    prior: Any,
    noise: Any = "auto",
    groups: Any = None,
    rng: Any = 0,
    *,
    recipe: str = "default",
    iterations: int | None = None,
    steps: int | None = None,
    chains: int | None = None,
    step_size: float | None = None,
    out: Any = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Estimate the signals, their uncertainty and the noise, by MALA and EM in turn.

    Args:
        noise: "auto", "isotropic", "diagonal", "full", "autoregressive", or a known covariance.
        groups: Which observations share a noise: labels, "all" or "each". By default it is chosen.
        recipe: "default", or "paper" for the authors' own, whose constants suit their data alone.
        iterations: The most EM iterations; the default recipe stops once the noise has settled.
        steps: MALA steps in each.
        chains: For each observation.
        step_size: Fixes h, in the signal's units.
    """
    problem = Problem.of(A, Y)
    model, given, key = problem.prior(prior), problem.noise(noise), random_key(rng)
    paper = require_choice(recipe, "recipe", ("default", "paper")) == "paper"
    if paper:
        plan = _Recipe(30, 1000, 0.2, 1, 0.008, Settings(1, "paper", precondition=False))
    else:
        plan = _Recipe(40, 100, 0.3, 7, None, Settings(16 if problem.is_small else 1, absorb=True))
    counts = {"iterations": iterations, "steps": steps}
    chosen: dict[str, Any] = {k: require_integer(v, k) for k, v in counts.items() if v is not None}
    plan = replace(plan, **chosen)
    if chains is not None:
        plan = replace(
            plan, settings=replace(plan.settings, chains=require_integer(chains, "chains"))
        )
    if step_size is not None:
        fixed = replace(plan.settings, precondition=False)
        plan = replace(plan, step_size=require_positive(step_size, "step_size"), settings=fixed)

    guide = None if paper else guide_for(problem, model, given)
    if isinstance(given, GroupedCov):
        current, family = given, "isotropic"
    elif paper:
        labels, family = problem.groupings(groups)[0], "isotropic" if given == "auto" else given
        current = problem.grouped(np.full(labels.max() + 1, 0.01**2), labels)
    else:
        current, family = _first_noise(problem, model, guide, given, groups)
    spread = signal_spread(problem, model, current)
    plan = replace(plan, settings=replace(plan.settings, spread=spread))

    blocks, change, settled, history = None, np.inf, False, [current.std]
    with Progress("agem", plan.iterations, progress, callback) as report:
        for iteration in range(plan.iterations):
            # Single chains stay in one mode. Starts drawn afresh from the guide weigh the modes.
            redraw = not paper and (blocks is None or model.guide is not None)
            starts = starting_posterior(problem, guide, current, spread) if redraw else None
            average = not paper and change < 0.05 and (model.guide is not None or iteration > 1)
            step = _EStep(problem.A, model, current, family, plan, starts, key, iteration, average)
            blocks, previous = problem.Y.advance(step, blocks), current
            if isinstance(given, str):
                sums = problem.Y.total_of(blocks, attrgetter("residuals"))
                current = fitted_noise(family, sums, current.labels, problem.A.out_shape, not paper)
            change = _relative_change(previous, current)
            history.append(current.std)
            report.step(noise=current.public(), change=change)
            residuals = problem.Y.count * problem.A.shape[0] / len(current)
            sampling_error = (
                parameter_count(family_of(current), problem.A.shape[0]) / (2 * residuals)
            ) ** 0.5
            settled = change < 0.005 + 0.1 * min(sampling_error, 0.3) and iteration >= 2
            if settled and not paper:
                break
    acceptance = problem.Y.total_of(blocks, attrgetter("acceptance")) / problem.Y.count
    converged = (settled or paper) and acceptance > 0.02
    if not converged:
        warn_unconverged(
            f"AGEM had not settled after {len(history) - 1} iterations: the noise still moved by "
            f"{change:.1%}, and {acceptance:.0%} of proposals were accepted. Raise iterations or "
            "steps."
        )
    shape = problem.A.in_shape
    diagnostics = {"iterations": len(history) - 1, "acceptance": acceptance, "noise_trace": history}
    return Result(
        problem.Y.signals_of(blocks, attrgetter("mean"), shape, out),
        current.public(),
        "agem",
        converged,
        diagnostics,
        std_source=problem.Y.signals_of(blocks, attrgetter("std"), shape),
    )


def agem_admm(
    A: Any,
    Y: ArrayLike,
    prior: Any,
    noise: Any = "auto",
    groups: Any = None,
    rng: Any = 0,
    **options: Any,
) -> Result:
    """`agem`, which takes `options`, then plug-and-play ADMM from its estimate and with its
    noise."""
    out = options.pop("out", None)
    first = agem(A, Y, prior, noise, groups, rng, **options)
    second = admm(A, Y, prior, first.noise, start=first.x, out=out)
    diagnostics = first.diagnostics | {"admm_iterations": second.diagnostics["iterations"]}
    converged = first.converged and second.converged
    return replace(second, method="agem_admm", converged=converged, diagnostics=diagnostics)
