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
    """Find a point estimate by the alternating direction method of multipliers.

    Args:
        A: The operator, or a matrix, that maps a signal to its observation.
        Y: The observations, with any batch axes in front.
        prior: A denoiser, a penalty, or a Gaussian or Laplace prior. With None, a Gaussian prior is
            fitted to the observations.
        noise: A covariance or a noise model, or the name of a family to estimate. The estimate is
            `dmsp`'s for a small problem under a denoiser (the paper's "+NE"), and otherwise a
            Gaussian model's.
        groups: Which observations share a noise: a label for each, "all" or "each".
        rng: A seed or a `numpy.random.Generator`. With None, the result differs each time.
        bounds: (lowest, highest), each a number, a signal or None.
        iterations: The most iterations to take.
        tol: It stops when an iteration moves the signals by this share of their spread. By default
            that is 3e-4, or 1e-3 under a denoiser.
        start: The signals to start from. By default they are a Gaussian model's estimate.
        out: An array to write the estimates into.
        progress: Whether to show a progress bar.
        callback: A function that is called with a report as the work goes on.

    Returns:
        A `Result` with `x` and `noise`, and no `std`. Its `diagnostics` hold "iterations" and the
        last "change".

    Example:
        >>> noise = pi.IsotropicCov(std=1)
        >>> pi.admm(pi.Identity(2), [4, -4], pi.LaplacePrior(1), noise, bounds=(0, None)).x.round(1)
        array([3., 0.])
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
    """Find a point estimate with deep mean-shift priors (Bigdeli and others, 2017).

    Args:
        A: The operator, or a matrix, that maps a signal to its observation.
        Y: The observations, with any batch axes in front.
        prior: A prior with a denoiser.
        noise: A known covariance, or the name of a family. It is then estimated at each step, and
            comes out too high by design. "auto" is isotropic.
        groups: Which observations share a noise: a label for each, "all" or "each". By default all
            do.
        rng: A seed or a `numpy.random.Generator`. With None, the result differs each time.
        steps: How many steps of gradient descent to take.
        start: The signals to start from. By default they are a Gaussian model's estimate.
        progress: Whether to show a progress bar.
        callback: A function that is called with a report as the work goes on.

    Returns:
        A `Result` with `x` and `noise`, and no `std`. Its `diagnostics` hold "drift": how far the
        last tenth of the steps moved the signals, in units of the denoiser's `sigma`.

    Example:
        >>> prior, noise = pi.IsotropicCov(std=5), pi.IsotropicCov(std=0.1)
        >>> pi.dmsp(pi.Identity(2), [4, -2], prior, noise).x.round()
        array([ 4., -2.])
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
    """Find a point estimate with denoising autoencoder priors (Bigdeli and Zwicker, 2018).

    Args:
        A: The operator, or a matrix, that maps a signal to its observation.
        Y: The observations, with any batch axes in front.
        prior: A prior with a denoiser.
        noise: A known covariance, or the name of a family. It then takes `dmsp`'s estimate, which
            the paper calls "+NE".
        groups: Which observations share a noise: a label for each, "all" or "each". By default all
            do.
        rng: A seed or a `numpy.random.Generator`. With None, the result differs each time.
        steps: How many steps of gradient descent to take.
        start: The signals to start from. By default they are a Gaussian model's estimate.
        progress: Whether to show a progress bar.
        callback: A function that is called with a report as the work goes on.

    Returns:
        A `Result` with `x` and `noise`, and no `std`. Its `diagnostics` hold "drift": how far the
        last tenth of the steps moved the signals, in units of the denoiser's `sigma`.

    Example:
        >>> prior, noise = pi.IsotropicCov(std=5), pi.IsotropicCov(std=0.1)
        >>> pi.daep(pi.Identity(2), [4, -2], prior, noise).x.round()
        array([ 4., -2.])
    """
    problem = Problem.of(A, Y, prior, noise, groups, start=start)
    controls = Controls(
        rng=rng, iterations=require_integer(steps, "steps"), progress=progress, callback=callback
    )
    return solve(problem, "daep", controls)
