"""Deconvolution of recordings and images, as they come."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import (
    Array,
    as_array,
    as_parameter,
    contiguous,
    require_finite,
    returned_like,
    split_masked,
    to_device_of,
    to_host,
)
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


@dataclass(frozen=True)
class _Layout:
    """From (batch, signal) arrays of the model back to the caller's axes."""

    window: tuple[slice, ...]
    axes: tuple[int, ...]
    kind: Any

    def restore(self, values: Array) -> Array:
        cropped = values[(slice(None),) * (values.ndim - len(self.axes)) + self.window]
        moved = np.moveaxis(cropped, range(-len(self.axes), 0), self.axes)
        return returned_like(contiguous(moved), self.kind)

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
    """Undo the blur `kernel` in `Y`. With no prior and no noise given, both are fitted to Y.

    Args:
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

    The other arguments are those of `reconstruct`.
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
    # Before the axes move, so that an error names the caller's own place.
    if product is None:
        require_finite(observed, "Y")
    else:
        require_finite(np.where(to_device_of(product > 0, observed), observed, 0), "Y")
    data = np.moveaxis(observed, signal_axes, last)
    geometry = lay_out(taps, data.shape[-taps.ndim :], mode, origin, model)
    A = geometry.A
    window = geometry.window
    if isinstance(bounds, tuple | list) and len(bounds) == 2:
        bounds = _widened(bounds[0], A.in_shape, window), _widened(bounds[1], A.in_shape, window)
    if product is not None:
        product = np.moveaxis(product, signal_axes, last)
        product = product.reshape(A.out_shape) if product.size == A.shape[0] else product
    if geometry.usable is not None:
        product = geometry.usable if product is None else product * geometry.usable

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
