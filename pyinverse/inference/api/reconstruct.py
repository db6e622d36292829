"""One call that picks the method for the prior and the structure."""

from numpy.typing import ArrayLike

from ...arrays import Array
from ...operators import OperatorLike
from ...priors import PriorLike
from ...progress import Callback
from ..arguments import BoundsLike, Controls, GroupsLike, NoiseLike, RngLike
from ..request import Request
from ..result import Result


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
    """Estimate the signal behind each observation, by the method that suits the model.

    A convolution, perhaps masked, gets all of `deconvolve`'s choice of noise and prior. Under any
    other operator, a missing prior is a stationary one, which can be fitted up to 4096 samples.

    Args:
        A: The operator, or a matrix, that maps a signal to its observation.
        Y: The observations, with any batch axes in front. It may be a masked array.
        prior: What is known of the signals. With None it is chosen from the data. "stationary" fits
            a spectrum, which gives a linear estimate and a reusable `result.posterior`.
            "adaptive", "positive", "sparse" and "tv" name the other priors that are tried. It may
            also be a `Prior`, or a covariance.
        noise: A covariance, a `PoissonNoise`, `StudentNoise` or `GaussianNoise`, or the family to
            estimate: "isotropic" (white), "stationary" (coloured), "poisson", "student",
            "diagonal", "full" or "autoregressive". The last three need a prior that is known.
            "auto" chooses the family too.
        groups: Which observations share a fit: a label for each, "all" or "each". By default it is
            chosen.
        rng: A seed or a `numpy.random.Generator`, for the methods that draw random numbers.
        weights: Relative inverse variances, shaped like one observation or like Y. A sample of
            weight 0 is missing and may be NaN, as is one that a masked array hides.
        baseline: A background that was added to Y last: "constant", "linear" or "smooth". It is
            fitted, taken off, and given as `result.baseline`.
        bounds: (lowest, highest) for the estimate, each a number, a signal or None.
        criterion: What sets the strength of a fitted stationary prior: "likelihood", "gcv" or
            "discrepancy". The last two rule out any other prior, and bounds.
        method: Overrules the choice: "exact", or one of its ways "dense", "periodic", "toeplitz",
            "banded" and "cg"; or "admm", "agem", "dmsp" or "daep".
        iterations: The most that the method may take, if it iterates. For a denoiser at a falling
            noise level it is the number of levels, by default 8.
        tol: Where the method stops: the relative residual of "cg", the move of ADMM as a share of
            the signals' spread, that of reweighting in the noise's standard deviations, or the
            relative change of EM's noise.
        out: An array to write the estimates into.
        progress: Whether to show a progress bar.
        callback: A function that is called with a report as the work goes on.

    Returns:
        A `Result` with the estimate `x`, the `noise` and `prior` that were used, and a `std` where
        the method gives one. Printing it says what was chosen, and why.

    Example:
        >>> A = np.ones((3, 1))  # One value is measured three times.
        >>> result = pi.reconstruct(A, [3, 4, 5], pi.IsotropicCov(std=1), pi.IsotropicCov(std=1))
        >>> print(result.method, result.x, result.std)
        dense [3.] [0.5]
    """
    request = Request(prior, noise, groups, bounds, criterion, baseline, method)
    controls = Controls(
        rng=rng, iterations=iterations, tol=tol, out=out, progress=progress, callback=callback
    )
    return request.solved(A, Y, weights, controls)
