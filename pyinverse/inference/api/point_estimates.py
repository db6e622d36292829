"""Point estimates: ADMM, and the two descents that are the AGEM paper's baselines."""

from numpy.typing import ArrayLike

from ...arrays import Array, require_integer
from ...operators import OperatorLike
from ...priors import PriorLike
from ...progress import Callback
from .. import tuning
from ..arguments import BoundsLike, Controls, GroupsLike, NoiseLike, RngLike
from ..problem import Problem
from ..result import Result
from ..run import solve


def admm(
    A: OperatorLike,
    Y: ArrayLike,
    prior: PriorLike | None = None,
    noise: NoiseLike = "auto",
    groups: GroupsLike = None,
    rng: RngLike = 0,
    *,
    bounds: BoundsLike | None = None,
    iterations: int = tuning.ADMM_ITERATIONS,
    tol: float | None = None,
    start: ArrayLike | None = None,
    out: Array | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """A point estimate under a denoiser, a penalty, or a Gaussian or Laplace prior.

    Args:
        prior: With None, the Gaussian prior that `deconvolve` would fit.
        noise: If it is to be estimated, it is `dmsp`'s estimate for a small problem under a
            denoiser (the paper's "+NE"), and otherwise a Gaussian model's.
        bounds: (lowest, highest), each a number, a signal or None.
        tol: Stops when an iteration moves the signals by this share of their spread. By default
            that is 3e-4, or 1e-3 under a denoiser.
    """
    problem = Problem.of(A, Y, prior, noise, groups, bounds=bounds, start=start)
    controls = Controls(
        rng=rng, iterations=iterations, tol=tol, out=out, progress=progress, callback=callback
    )
    return solve(problem, "admm", controls)


def dmsp(
    A: OperatorLike,
    Y: ArrayLike,
    prior: PriorLike,
    noise: NoiseLike = "auto",
    groups: GroupsLike = None,
    rng: RngLike = 0,
    *,
    steps: int = tuning.DESCENT_STEPS,
    start: ArrayLike | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Deep mean-shift priors (Bigdeli and others, 2017): a point estimate.

    Given a family for `noise`, it is estimated at each step, and comes out too high by design.
    "auto" is isotropic noise, which all observations share unless `groups` says otherwise.
    """
    problem = Problem.of(A, Y, prior, noise, groups, start=start)
    controls = Controls(
        rng=rng, iterations=require_integer(steps, "steps"), progress=progress, callback=callback
    )
    return solve(problem, "dmsp", controls)


def daep(
    A: OperatorLike,
    Y: ArrayLike,
    prior: PriorLike,
    noise: NoiseLike = "auto",
    groups: GroupsLike = None,
    rng: RngLike = 0,
    *,
    steps: int = tuning.DESCENT_STEPS,
    start: ArrayLike | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Denoising autoencoder priors (Bigdeli and Zwicker, 2018): a point estimate.

    Given a family for `noise`, it takes `dmsp`'s estimate, which the paper calls "+NE".
    """
    problem = Problem.of(A, Y, prior, noise, groups, start=start)
    controls = Controls(
        rng=rng, iterations=require_integer(steps, "steps"), progress=progress, callback=callback
    )
    return solve(problem, "daep", controls)
