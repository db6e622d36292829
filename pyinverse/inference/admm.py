"""Point estimates by ADMM: plug-and-play denoisers, total variation, and bounds."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, as_array, require_integer, require_positive, to_device_of, to_host
from ..covariances import GroupedCov, group_rows
from ..linalg.errors import warn_unconverged
from ..priors import GaussianPrior, MixturePrior, Prior, TotalVariation
from ..priors.total_variation import rms_difference, shrink_differences
from ..progress import Callback, Progress
from .baselines import dmsp
from .exact import Posterior
from .noise import estimate_noise, fit_blind
from .problem import Problem, is_white_or_known
from .result import Result
from .splitting import Split, alternate
from .starts import first_estimate, linear_pilot, mean_gain

_TV_PENALTY = 3.0  # Times the squared weight. It sets only the pace.


def admm(
    A: Any,
    Y: ArrayLike,
    prior: Any = None,
    noise: Any = "auto",
    groups: Any = None,
    rng: Any = 0,
    *,
    bounds: tuple[Any, Any] | None = None,
    iterations: int = 500,
    tol: float | None = None,
    start: ArrayLike | None = None,
    out: Any = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """A point estimate under a denoiser, `TotalVariation` or a Gaussian prior.

    Args:
        prior: With None, the Gaussian prior that `deconvolve` would fit.
        noise: If it is to be estimated, it is `dmsp`'s estimate for a small problem under a
            denoiser (the paper's "+NE"), and otherwise a Gaussian model's.
        bounds: (lowest, highest), each a number, a signal or None.
        tol: Stops when an iteration moves the signals by this share of their spread. By default
            that is 3e-4, or 1e-3 under a denoiser.
    """
    problem = Problem.of(A, Y)
    model = None if prior is None else problem.prior(prior)
    if tol is None:
        tol = 3e-4 if model is None or isinstance(model, GaussianPrior | TotalVariation) else 1e-3
    limits, tol = _checked_bounds(bounds, problem), require_positive(tol, "tol")
    given = problem.noise(noise)
    known, pilot = _noise_and_pilot(problem, model, given, groups, rng)
    given_start = None if start is None else problem.start(start)

    def solve(y: Array, first: int, earlier: None) -> tuple[Array, int, float]:
        own = known.for_rows(first, len(y))
        if given_start is not None:
            x = given_start[first : first + len(y)]
        else:
            x = first_estimate(problem.A, pilot, y, first)
        splits = [_prior_split(problem, model, pilot, own, x)]
        if limits is not None:
            low, high = (to_device_of(limit, x, x.dtype) for limit in limits)
            splits.append(
                Split(
                    splits[0].penalty, lambda v: np.clip(v, low, high), False, splits[0].relaxation
                )
            )
        x, taken, change = alternate(problem.A, y, own, splits, x, tol, iterations, report)
        return x if limits is None else splits[1].proximal(x), taken, change

    with Progress("admm", require_integer(iterations, "iterations"), progress, callback) as report:
        blocks = problem.Y.advance(solve)
    taken, change = np.max(problem.Y.total_of(blocks, lambda block: [block[1:]]), axis=0)
    x = problem.Y.signals_of(blocks, lambda block: block[0], problem.A.in_shape, out)
    if not change <= tol:
        warn_unconverged(
            f"ADMM still moved the signals by {change:.1e} of their spread after {iterations} "
            "iterations. Raise iterations or tol."
        )
    return Result(
        x,
        (known if isinstance(given, str) else given).public(),
        "admm",
        bool(change <= tol),
        {"iterations": int(taken), "change": float(change)},
    )


def _checked_bounds(bounds: Any, problem: Problem) -> tuple[Array, Array] | None:
    if bounds is None:
        return None
    try:
        low, high = (
            to_host(as_array(default if given is None else given, "bounds"))
            for given, default in zip(bounds, (-np.inf, np.inf), strict=True)
        )
        ordered = bool(np.broadcast_to(low <= high, problem.A.in_shape).all())
    except (TypeError, ValueError):
        ordered = False
    if not ordered:
        raise ValueError("bounds must be (lowest, highest), each a number, a signal or None.")
    return low, high


def _noise_and_pilot(
    problem: Problem, prior: Prior | None, noise: GroupedCov | str, groups: Any, rng: Any
) -> tuple[GroupedCov, Posterior | None]:
    """The noise, and a Gaussian posterior to start from where one is at hand."""
    if isinstance(prior, GaussianPrior | MixturePrior):
        fit = estimate_noise(problem, prior, noise, groups) if isinstance(noise, str) else None
        known = fit.noise if fit else noise
        if isinstance(known, GroupedCov):
            return known, Posterior(problem.A, prior, known)
    needs_fit = prior is None or (
        isinstance(prior, TotalVariation) and (prior.weight is None or isinstance(noise, str))
    )
    if needs_fit or (is_white_or_known(noise) and problem.is_large_blur):
        blind = fit_blind(problem, noise, groups)
        return blind.noise, blind.posterior(problem)
    if isinstance(noise, str):
        noise = problem.known(dmsp(problem.A, problem.Y.original, prior, noise, groups, rng).noise)
    denoises = prior is not None and not isinstance(prior, TotalVariation)
    return noise, linear_pilot(problem, prior, noise) if prior and denoises else None


def _prior_split(
    problem: Problem, prior: Prior | None, pilot: Posterior | None, noise: GroupedCov, x: Array
) -> Split:
    def by_row(values: list[float]) -> Array:
        rows = np.array(values)[noise.labels] if len(values) > 1 else np.array(values)
        return to_device_of(rows.reshape(-1, *[1] * (x.ndim - 1)), x, x.dtype)

    gaussians = [p for p in (pilot.priors if pilot else []) if isinstance(p, GaussianPrior)]
    shape = problem.A.in_shape
    if isinstance(prior, TotalVariation):
        weights = by_row(
            [prior.weight] if prior.weight else [1 / rms_difference(g, shape) for g in gaussians]
        )
        penalty = _TV_PENALTY * weights**2
        return Split(penalty, partial(shrink_differences, threshold=weights / penalty), True, 1.7)
    if prior is not None and not isinstance(prior, GaussianPrior):
        if not hasattr(prior, "sigma"):
            raise TypeError(
                f"A {type(prior).__name__} has no denoiser, which admm needs. Use mala."
            )
        return Split(by_row([prior.sigma**-2]), partial(prior.denoise_rows, sigma=prior.sigma))

    # A Gaussian's denoiser is its exact proximal map at any level, so the level only sets the pace.
    noise_size = float(np.sqrt(np.mean(noise.std**2) / (mean_gain(problem.A) or 1)))
    levels = [(0.3 * noise_size * rms_difference(g, shape)) ** 0.5 for g in gaussians]

    def denoise(v: Array) -> Array:
        axes = tuple(range(1, v.ndim))
        level = v.mean(axes, keepdims=True) if prior is None else 0
        result = v - level
        for group, rows in group_rows(noise.labels) if len(gaussians) > 1 else [(0, slice(None))]:
            result[rows] = gaussians[group].denoise_rows(result[rows], levels[group])
        return result + level

    return Split(by_row([level**-2 for level in levels]), denoise, False, 1.7)
