"""One call that picks the method for the prior and the structure."""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from ..arrays import require_choice
from ..covariances import GroupedCov
from ..linalg.errors import warn_unconverged
from ..priors import GaussianPrior, MixturePrior, TotalVariation
from ..progress import Callback, Progress
from .admm import admm
from .agem import agem
from .exact import Posterior
from .noise import CRITERIA, estimate_noise, fit_blind
from .problem import Problem, is_white_or_known
from .result import Result


def reconstruct(
    A: Any,
    Y: ArrayLike,
    prior: Any = None,
    noise: Any = "auto",
    groups: Any = None,
    rng: Any = 0,
    *,
    bounds: tuple[Any, Any] | None = None,
    criterion: str = "likelihood",
    out: Any = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Estimate the signal behind each observation, by the best method for this prior.

    Args:
        prior: With None, a smooth stationary prior is fitted to the observations.
        noise: A covariance, or what to estimate: "auto", "isotropic", "diagonal", "full" or
            "autoregressive".
        groups: Which observations share a noise: labels, "all" or "each". By default it is chosen.
        bounds: (lowest, highest), each a number, a signal or None. The result is a point estimate.
        criterion: What sets a fitted prior's strength: "likelihood", "gcv" or "discrepancy".
    """
    problem = Problem.of(A, Y)
    model, given = None if prior is None else problem.prior(prior), problem.noise(noise)
    if require_choice(criterion, "criterion", CRITERIA) != "likelihood" and (model or bounds):
        raise ValueError(
            "criterion sets the strength of the fitted prior. Give no prior or bounds."
        )
    options: dict[str, Any] = {"out": out, "progress": progress, "callback": callback}
    exact = model is None or isinstance(model, GaussianPrior | MixturePrior)
    # Chains in so many dimensions take far longer than ADMM, and come out no better.
    large_denoiser = model is not None and not model.has_density and not problem.is_small
    if (
        bounds is not None
        or isinstance(model, TotalVariation)
        or (large_denoiser and is_white_or_known(given))
    ):
        return admm(problem.A, Y, model, given, groups, rng, bounds=bounds, **options)
    if not exact:
        return agem(problem.A, Y, model, given, groups, rng, **options)

    diagnostics, settled = {}, True
    with Progress("reconstruct", 2, progress, callback) as report:
        if not isinstance(model, GaussianPrior | MixturePrior):
            blind = fit_blind(problem, given, groups, criterion)
            posterior, diagnostics["slope"] = blind.posterior(problem), blind.slopes
        elif isinstance(given, GroupedCov):
            posterior = Posterior(problem.A, model, given)
        elif fit := estimate_noise(problem, model, given, groups):
            posterior, settled = Posterior(problem.A, model, fit.noise), fit.converged
        else:
            return agem(problem.A, Y, model, given, groups, rng, **options)
        found = (posterior.noise if isinstance(given, str) else given).public()
        report.step(noise=found)
        if not settled:
            warn_unconverged(
                "The noise estimate had not settled. Try a family with fewer parameters."
            )
        # A mixture's depends on Y, which the caller may go on to change.
        std = (
            posterior.std(problem.Y)
            if isinstance(model, MixturePrior)
            else partial(posterior.std, problem.Y)
        )
        x = posterior.mean(problem.Y, out)
        report.step()
    converged = settled and posterior.converged
    return Result(
        x,
        found,
        posterior.method,
        converged,
        diagnostics,
        posterior=posterior,
        std_source=std,
    )
