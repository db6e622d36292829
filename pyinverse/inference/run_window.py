"""The default call: survey the data, choose each group's model, and solve on a periodic grid."""

from dataclasses import replace
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from ..arrays import Array
from ..covariances import Covariance, GroupedCov
from ..likelihoods import GaussianNoise, Likelihood
from ..linalg.errors import warn_unconverged
from ..priors import FittedPrior, Prior, joined_priors
from ..priors.terms import Bounds
from ..progress import Progress
from .arguments import Controls
from .calibration import Calibration
from .choice import Model, choose_models
from .fitting.noise import fit_blind
from .linear import linear_result
from .plan import Plan
from .problem import Problem
from .result import Result
from .solvers.periodic.estimates import Effort, Estimate, estimate
from .solvers.periodic.window import Window
from .start import Start, checked_start
from .survey import Screened, Survey, excerpts, survey
from .window_std import Solved, std_source_of


def run_window(problem: Problem, plan: Plan, controls: Controls) -> Result:
    with controls.report("reconstruct", None) as report:
        kept = problem.calibration
        # Clicks stand out only under a fit that they have spoiled, so each tile makes its own.
        screened = replace(problem, calibration=None) if _finds_outliers(problem) else problem
        found, Y, blocks = survey(
            _with_gaussian_noise(screened),
            checks_ends=not problem.is_linear,
            finds_outliers=_finds_outliers(problem),
            expects_outliers=not problem.is_gaussian,
        )
        problem = replace(problem, Y=Y)
        if kept is not None and kept.choices:
            found, models = Survey(found.frame, fit_blind(problem).value, True), kept.choices
        elif problem.is_linear:
            models = [Model(None, None, is_gaussian=True)] * len(found.blind.noise)
        else:
            found, models = choose_models(problem, found, excerpts(problem, found, blocks))
        is_screened = blocks is not None and problem.Y.total_of(blocks, lambda b: b is not None)
        plan = replace(plan, reason=f"{plan.reason} {_reason(problem, models)}".strip())
        is_linear = all(model.prior is None and model.likelihood is None for model in models)
        is_gaussian = all(model.is_gaussian for model in models)
        frame = found.frame
        has_posterior = problem.bank is None or (frame.blur.is_uniform and not frame.blur.is_window)
        if is_linear and not is_screened and problem.bounds is None and has_posterior:
            likelihood = problem.likelihood or GaussianNoise(found.blind.noise)
            posterior = found.blind.posterior(problem)
            start = Start(
                likelihood, found.blind.prior, posterior, found.converged, found.blind.doubts
            )
            result = linear_result(problem, plan, start, controls, report)
            if not is_gaussian:
                solve = partial(_solved, None, found, models, Effort(), Progress("", None))
                result.std_source = std_source_of(problem, found, models, problem.Y.advance(solve))
            result.diagnostics = _diagnostics(models)
            result.calibration = Calibration.of(found.blind, models)
            return result
        effort = Effort(iterations=controls.iterations, tol=controls.tol, calls=controls.iterations)
        solved = problem.Y.advance(
            partial(_solved, problem.bounds, found, models, effort, report), blocks
        )

    outcomes: list[Estimate] = problem.Y.total_of(
        solved, lambda block: [replace(own, x=None) for own in block.estimates]
    )
    outliers = problem.Y.total_of(
        solved, lambda block: 0 if block.outliers is None else int(block.outliers.sum())
    )
    settled = all(outcome.converged for outcome in outcomes)
    iterations = max(outcome.iterations for outcome in outcomes)
    if not settled:
        warn_unconverged(
            f"ADMM had not settled after {iterations} iterations. Raise iterations or tol."
        )
    masked = f" Samples left out as outliers or saturated: {outliers}." if outliers else ""
    shape = controls.kept_shape(problem.A.in_shape)
    signals = problem.Y.advance(partial(_signals, found), solved)
    return Result(
        x=problem.Y.signals_of(signals, itemgetter((..., *controls.kept)), shape, controls.out),
        noise=_noise(problem, found, models),
        method=max(outcomes, key=attrgetter("iterations")).method,
        converged=checked_start(found.converged) and settled,
        diagnostics=_diagnostics(models) | {"iterations": iterations, "outliers": outliers},
        std_source=std_source_of(problem, found, models, solved),
        prior=_prior(found, models),
        reason=plan.reason + masked,
        calibration=Calibration.of(found.blind, models),
    )


def _with_gaussian_noise(problem: Problem) -> Problem:
    """The problem that the survey fits. A prior's groups are its own."""
    if problem.prior is not None and problem.prior.labels is not None and problem.groups is None:
        problem = replace(problem, groups=problem.prior.labels)
    if problem.is_gaussian and not problem.family.is_counts:
        return problem
    return problem.with_white_noise(problem.groups)


def _finds_outliers(problem: Problem) -> bool:
    if problem.is_linear:
        return False
    if problem.likelihood is not None:
        return problem.likelihood.has_outliers
    return problem.family.is_open and (problem.chooses_prior or problem.prior is not None)


def _solved(
    bounds: Bounds | None,
    found: Survey,
    models: list[Model],
    effort: Effort,
    report: Progress,
    y: Array,
    first: int,
    block: Screened | None,
) -> Solved:
    frame = found.frame
    whole = frame.as_window(frame.gridded(y) if block is None else block.y, first)
    estimates = []
    for group, rows in found.groups(first, len(y)):
        model = models[group]
        window = found.kept(first, group)
        if window is None or block is not None or not frame.blur.is_window:
            weights = found.weights(group, None if block is None else block.outliers[rows])
            window = found.window(group, frame.kernel_of(rows, first), whole[rows], weights)
        limits = None if bounds is None else frame.bounds_on(window.blur.grid, bounds)
        window = window.with_model(model.likelihood, limits)
        estimates.append(_estimate(window, model, effort, report))
    return Solved(estimates, None if block is None else block.outliers)


def _signals(found: Survey, y: Array, first: int, block: Solved) -> Array:
    parts = [found.frame.cropped(own.x) for own in block.estimates]
    if len(parts) == 1:
        return parts[0]
    x = np.empty((len(y), *parts[0].shape[1:]), y.dtype, like=y)
    for (_, rows), part in zip(found.groups(first, len(y)), parts, strict=True):
        x[rows] = part
    return x


def _estimate(window: Window, model: Model, effort: Effort, report: Progress) -> Estimate:
    """A stop that the contest chose is part of the model, unless the caller sets the effort."""
    if model.iterations is None or effort != Effort():
        return estimate(window, model.prior, effort, report)
    return replace(estimate(window, model.prior, Effort(model.iterations), report), converged=True)


def _prior(found: Survey, models: list[Model]) -> Prior:
    stationary = found.blind.prior.members
    members = [
        model.prior or FittedPrior([own]) for model, own in zip(models, stationary, strict=True)
    ]
    if all(member is members[0] for member in members):
        return members[0]
    return joined_priors(members, found.blind.noise.labels)


def _noise(
    problem: Problem, found: Survey, models: list[Model]
) -> Covariance | GroupedCov | Likelihood:
    """Groups whose noise is not Gaussian are stood for by the one of middling strength."""
    if problem.covariance is not None:
        return problem.covariance.public()
    likelihoods = [model.likelihood for model in models if model.likelihood is not None]
    if len(likelihoods) < len(models):
        return found.blind.noise.public()
    return sorted(likelihoods, key=attrgetter("std"))[len(likelihoods) // 2]


def _diagnostics(models: list[Model]) -> dict[str, Any]:
    return {"risks": next((model.risks for model in models if model.risks), {})}


def _reason(problem: Problem, models: list[Model]) -> str:
    sentences = []
    if problem.family.is_open and problem.likelihood is None and any(m.likelihood for m in models):
        sentences.append("The noise grows with the signal, as that of counts does.")
    if problem.chooses_prior:
        tried = dict.fromkeys(name for model in models for name in model.risks)
        chosen = dict.fromkeys(m.prior.name if m.prior else "stationary" for m in models)
        if tried:
            sentences.append(
                f"Of {', '.join(tried)}, the least estimated error is under {', '.join(chosen)}."
            )
        else:
            sentences.append("The signal looks Gaussian, so a stationary prior is the best.")
    return " ".join(sentences)
