"""Deconvolution of recordings and images, as they come."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from ...arrays import Array
from ...priors import PriorLike
from ...progress import Callback
from ..arguments import BoundsLike, Controls, GroupsLike, NoiseLike, RngLike
from ..deconvolution import deconvolved
from ..request import Request
from ..result import Result


def deconvolve(
    Y: ArrayLike,
    kernel: ArrayLike,
    prior: PriorLike | str | None = None,
    noise: NoiseLike = "auto",
    origin: str | int | Sequence[int] = "auto",
    axes: int | Sequence[int] | None = None,
    *,
    mode: str = "same",
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    baseline: str | None = None,
    groups: GroupsLike = None,
    bounds: BoundsLike | None = None,
    criterion: str = "likelihood",
    method: str = "auto",
    iterations: int | None = None,
    tol: float | None = None,
    rng: RngLike = 0,
    out: Array | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Undo the blur `kernel` in `Y`. The noise and the prior are found from Y, unless given.

    Args:
        Y: The recording, image or volume, or a batch of them. It may be a masked array, a
            memory-mapped one or a Dask array. A very large signal is solved in overlapping tiles.
        kernel: The impulse response or point spread function, with one to three axes. It is used as
            it is, and is not scaled to a sum of one.
        prior: What is known of the signals. With None it is chosen from the data. "stationary" fits
            a spectrum, which gives a linear estimate and a reusable `result.posterior`.
            "adaptive", "positive", "sparse" and "tv" name the other priors that are tried. It may
            also be a `Prior`, or a covariance.
        noise: A covariance, a `PoissonNoise`, `StudentNoise` or `GaussianNoise`, or the family to
            estimate: "isotropic" (white), "stationary" (coloured), "poisson", "student",
            "diagonal", "full" or "autoregressive". The last three need a prior that is known.
            "auto" chooses the family too.
        origin: The index of the tap at lag 0, "center" or "causal". "auto" reads it from the
            kernel's shape, and raises if that leaves it open. `diagnostics["origin"]` gives it.
        axes: Y's axes that the kernel's run along; the others are the batch. By default they are
            its last, but the call raises if the last axis looks like channels.
        mode: "same" takes Y as a window on a larger signal, and returns that window. "valid"
            returns all of the signal that reached it. "full" takes Y to hold the whole response.
        mask: True where a sample was observed; the others may be NaN. It has the shape of one
            signal, or of Y.
        weights: Relative inverse variances, of such a shape. 0 is a missing sample, as is one that
            a masked array hides.
        baseline: A background that was added to Y last: "constant", "linear" or "smooth". It is
            fitted, taken off, and given as `result.baseline`.
        groups: Which observations share a fit: a label for each, "all" or "each". By default it is
            chosen.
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
        rng: A seed or a `numpy.random.Generator`, for the methods that draw random numbers.
        out: An array to write the estimate into, which may be memory-mapped.
        progress: Whether to show a progress bar.
        callback: A function that is called with a report as the work goes on.

    Returns:
        A `Result` with the estimate `x`, its `std`, and the `noise` and `prior` that were used.
        Printing it says what was chosen, and why.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> signal = np.repeat(rng.normal(size=20), 50)
        >>> kernel = np.ones(9) / 9
        >>> blurred = np.convolve(signal, kernel, "same") + 0.05 * rng.normal(size=1000)
        >>> result = pi.deconvolve(blurred, kernel)
        >>> print(result.prior.name, f"{result.noise.std:.2f}")
        tv 0.05
        >>> bool(np.std(result.x - signal) < np.std(blurred - signal) / 2)
        True
    """
    request = Request(prior, noise, groups, bounds, criterion, baseline, method)
    controls = Controls(
        rng=rng, iterations=iterations, tol=tol, out=out, progress=progress, callback=callback
    )
    return deconvolved(
        Y,
        kernel,
        request,
        controls,
        origin=origin,
        axes=axes,
        mode=mode,
        mask=mask,
        weights=weights,
    )
