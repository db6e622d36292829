"""Deconvolution of recordings and images, as they come."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import (
    Array,
    NotFiniteError,
    as_array,
    as_parameter,
    contiguous,
    on_host,
    require_finite,
    returned_like,
    split_masked,
    to_device_of,
    to_host,
)
from ...backends.threads import parallel_for
from ...covariances import Covariance, GroupedCov
from ...likelihoods import GaussianNoise
from ...likelihoods.gaussian import as_weights
from ...operators import Mask
from ...priors import PriorLike, as_prior
from ...progress import Callback
from ..arguments import BoundsLike, Controls, GroupsLike, NoiseLike, RngLike
from ..geometry import choose_axes, lay_out
from ..problem import Problem
from ..result import Result
from ..run import solve

_SHARED_COPY = 1 << 20  # Elements.


@dataclass(frozen=True)
class _Layout:
    """From (batch, signal) arrays of the model back to the caller's axes."""

    window: tuple[slice, ...]
    axes: tuple[int, ...]
    kind: Any

    def restore(self, values: Array) -> Array:
        cropped = values[(slice(None),) * (values.ndim - len(self.axes)) + self.window]
        moved = np.moveaxis(cropped, range(-len(self.axes), 0), self.axes)
        return returned_like(_contiguous_copy(moved), self.kind)

    def std_of(self, result: Result) -> Array:
        return self.restore(result.std)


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
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Undo the blur `kernel` in `Y`. The noise and the prior are found from Y, unless given.

    Args:
        Y: The recording, image or volume, or a batch of them. It may be a masked array.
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
    Y, present = split_masked(Y, "Y")
    observed = as_array(Y, "Y")
    taps = as_parameter(kernel, "kernel")
    if not 1 <= taps.ndim <= 3 or not taps.any():
        raise ValueError(f"kernel must have one to three axes and not be zero; it is {taps.shape}.")
    model = None if isinstance(prior, str) else prior  # Named priors suit any shape.
    signal_axes = choose_axes(observed, taps.shape, axes, model)
    last = range(-taps.ndim, 0)
    given_noise = noise
    factors = {"Y": present, "weights": weights, "mask": None if mask is None else Mask(mask).keep}
    if isinstance(noise, GaussianNoise):
        factors["The noise's weights"] = noise.weights
        noise = GaussianNoise(noise.cov)
    product = _product(factors, observed.shape, signal_axes)
    data = np.moveaxis(observed, signal_axes, last)
    geometry = lay_out(taps, data.shape[-taps.ndim :], mode, origin, model)
    A = geometry.A
    window = geometry.window
    if isinstance(bounds, tuple | list) and len(bounds) == 2:
        bounds = _widened(bounds[0], A.in_shape, window), _widened(bounds[1], A.in_shape, window)
    kept = product
    if product is not None:
        product = np.moveaxis(product, signal_axes, last)
        product = product.reshape(A.out_shape) if product.size == A.shape[0] else product
    if geometry.usable is not None:
        product = geometry.usable if product is None else product * geometry.usable

    try:
        problem = Problem.of(
            A,
            data,
            geometry.prior or prior,
            noise,
            groups,
            weights=product,
            bounds=bounds,
            criterion=criterion,
            baseline=baseline,
        )
    except NotFiniteError:  # The error should name the place in the caller's own axes.
        used = True if kept is None else to_device_of(kept > 0, observed)
        require_finite(np.where(used, observed, 0), "Y")
        raise
    controls = Controls(
        rng=rng, iterations=iterations, tol=tol, progress=progress, callback=callback
    )
    whole = solve(problem, method, controls)

    layout = _Layout(window=window, axes=signal_axes, kind=returned_like(observed[:0].copy(), Y))
    return replace(
        whole,
        x=layout.restore(whole.x),
        noise=given_noise
        if isinstance(given_noise, Covariance | GroupedCov | GaussianNoise)
        else whole.noise,
        diagnostics=whole.diagnostics | {"origin": geometry.origin},
        baseline=None
        if whole.baseline is None
        else replace(layout, window=()).restore(whole.baseline),
        prior=as_prior(prior) if geometry.is_continued else whole.prior,
        std_source=None if whole.std_source is None else partial(layout.std_of, whole),
    )


def _contiguous_copy(values: Array) -> Array:
    """Unless they are contiguous. Threads share the page faults of a large one."""
    if values.size < _SHARED_COPY or values.flags.c_contiguous or not on_host(values):
        return contiguous(values)
    copy = np.empty(values.shape, values.dtype)
    parallel_for(
        len(values),
        values[0].size,
        lambda begin, end: np.copyto(copy[begin:end], values[begin:end]),
    )
    return copy


def _product(
    factors: dict[str, ArrayLike | None], shape: tuple[int, ...], axes: tuple[int, ...]
) -> Array | None:
    """Of the weights and masks that were given, with an axis for each of Y's."""
    product = None
    for name, given in factors.items():
        if given is None:
            continue
        factor = as_weights(given)
        if factor.shape == tuple(shape[axis] for axis in axes):
            factor = factor.reshape((1,) * (len(shape) - len(axes)) + factor.shape)
            factor = np.moveaxis(factor, range(-len(axes), 0), axes)
        elif factor.shape != shape:
            raise ValueError(
                f"{name} must have the shape of one signal or of Y, {shape}, not {factor.shape}."
            )
        product = factor if product is None else product * factor
    return product


def _widened(limit: Any, shape: tuple[int, ...], window: tuple[slice, ...]) -> Any:
    """A bound on the window, continued over the rest of the signal."""
    spans = [range(n)[part] for n, part in zip(shape, window, strict=True)]
    if np.shape(limit) != tuple(map(len, spans)):
        return limit
    widths = [(span.start, n - span.stop) for span, n in zip(spans, shape, strict=True)]
    return np.pad(to_host(as_array(limit, "bounds")), widths, "edge")
