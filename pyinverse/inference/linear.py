"""The result of an exact posterior."""

from functools import partial

import numpy as np

from ..arrays import Array, to_device_of
from ..priors.forms import MixtureForm
from ..progress import Progress
from .arguments import Controls
from .exact_choice import choose_method_for_one_use
from .plan import Plan
from .problem import Problem
from .result import Result
from .solvers.exact.bank import posterior_of
from .solvers.exact.posterior import Posterior
from .start import Start, checked_start
from .tiles.spans import within


def linear_result(
    problem: Problem, plan: Plan, start: Start, controls: Controls, report: Progress
) -> Result:
    posterior = start.pilot
    assert posterior is not None
    method = plan.exact_method
    form = posterior.prior_of(0).form
    if problem.is_one_of_many and method == "auto" and form is not None:
        method = choose_method_for_one_use(problem.A, form, posterior.noise[0])
    if method != "auto" or controls.iterations or controls.tol:
        posterior = posterior_of(
            problem,
            start.prior,
            posterior.noise,
            method=method,
            iterations=controls.iterations,
            tol=controls.tol,
        )
    noise = start.likelihood.public()
    report.step(noise=noise)
    started = checked_start(start.converged)
    std_rows = partial(doubted_std, posterior, start.doubts, None)
    find_std = partial(problem.Y.signals, std_rows, problem.A.in_shape)
    # A mixture's depends on Y, which the caller may go on to change.
    std = find_std() if isinstance(start.prior.form, MixtureForm) else find_std
    mean_rows = partial(_kept_means, posterior, controls.kept)
    x = problem.Y.signals(mean_rows, controls.kept_shape(problem.A.in_shape), controls.out)
    report.step()
    return Result(
        x=x,
        noise=noise,
        method=posterior.method,
        converged=started and posterior.converged,
        posterior=posterior if problem.bank is None else None,
        std_source=std,
        prior=start.prior,
        reason=f"{plan.reason} {posterior.reason}",
    )


def _kept_means(posterior: Posterior, kept: tuple[slice, ...], y: Array, first: int) -> Array:
    return within(posterior.mean_rows(y, first), kept)


def doubted_std(
    posterior: Posterior, doubts: Array | None, factor: Array | None, y: Array, first: int
) -> Array:
    """The posterior's, with its variance times `factor`, and with what a blind fit left open."""
    variance = posterior.variance_rows(y, first)
    if factor is not None:
        variance *= factor.reshape(variance.shape)
    variance += posterior.level_doubts(y, first)
    if doubts is not None:
        variance += to_device_of(doubts[posterior.noise.labels[first : first + len(y)], None], y)
    return np.sqrt(variance, out=variance).astype(y.dtype, copy=False)
