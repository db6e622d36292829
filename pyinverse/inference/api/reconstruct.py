"""One call that picks the method for the prior and the structure."""

from numpy.typing import ArrayLike

from ...arrays import Array
from ...operators import OperatorLike
from ...priors import PriorLike
from ...progress import Callback
from ..arguments import BoundsLike, Controls, GroupsLike, NoiseLike, RngLike
from ..problem import Problem
from ..result import Result
from ..run import solve


def reconstruct(
    A: OperatorLike,
    Y: ArrayLike,
    prior: PriorLike | str | None = None,
    noise: NoiseLike = "auto",
    groups: GroupsLike = None,
    rng: RngLike = 0,
    *,
    weights: ArrayLike | None = None,
    baseline: str | None = None,
    bounds: BoundsLike | None = None,
    criterion: str = "likelihood",
    method: str = "auto",
    iterations: int | None = None,
    tol: float | None = None,
    out: Array | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Estimate the signal behind each observation, by the best method for this prior.

    Args:
        prior: With None, a smooth stationary prior is fitted to the observations.
        noise: A covariance; a `PoissonNoise`, `StudentNoise` or `GaussianNoise`; or what to
            estimate: "auto", "isotropic", "diagonal", "full" or "autoregressive".
        groups: Which observations share a noise: labels, "all" or "each". By default it is chosen.
        weights: Relative inverse variances, shaped like one observation or like Y. A sample of
            weight 0 is missing and may be NaN, as is one that a masked array hides.
        bounds: (lowest, highest), each a number, a signal or None. The result is a point estimate.
        criterion: What sets a fitted prior's strength: "likelihood", "gcv" or "discrepancy".
        method: Overrules the choice: "exact", or one of its ways "dense", "toeplitz", "banded" and
            "cg"; or "admm", "agem", "dmsp" or "daep".
        iterations: The most that the method may take, if it iterates.
        tol: Where it stops: the relative residual of "cg", the move of ADMM as a share of the
            signals' spread, that of reweighting in the noise's standard deviations, or the
            relative change of EM's noise.
    """
    problem = Problem.of(
        A,
        Y,
        prior,
        noise,
        groups,
        weights=weights,
        bounds=bounds,
        criterion=criterion,
        baseline=baseline,
    )
    controls = Controls(
        rng=rng, iterations=iterations, tol=tol, out=out, progress=progress, callback=callback
    )
    return solve(problem, method, controls)
