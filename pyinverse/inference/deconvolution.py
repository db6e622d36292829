"""A deconvolution, from the caller's axes to the model's and back: whole, or piece by piece."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    NotFiniteError,
    Shape,
    as_array,
    as_parameter,
    contiguous,
    new_array,
    on_host,
    require_choice,
    require_finite,
    returned_like,
    split_masked,
    to_device_of,
    to_host,
)
from ..arrays.chunks import fill_in_blocks, output_array
from ..arrays.kinds import is_distributed
from ..arrays.mapped import empty_beside, is_large_file
from ..backends.threads import parallel_for
from ..covariances import Covariance, GroupedCov
from ..likelihoods import GaussianNoise
from ..operators.convolution import MODES, OriginLike, resolve_origin
from ..priors import as_prior
from .arguments import Controls
from .bank import with_kernel
from .geometry import choose_axes, lay_out, shared_origin, weight_factors, weight_product
from .request import Request
from .result import Result
from .tiles.model import FittedModel
from .tiles.sections import needs_sections, solve_in_sections
from .tiles.spans import within
from .tiles.tiled import needs_tiles, solve_in_tiles

_SHARED_COPY = 1 << 20  # Elements.


def deconvolved(
    Y: ArrayLike,
    kernel: ArrayLike,
    request: Request,
    controls: Controls,
    *,
    origin: OriginLike,
    axes: int | Sequence[int] | None,
    mode: str,
    mask: ArrayLike | None,
    weights: ArrayLike | None,
) -> Result:
    Y, present = split_masked(Y, "Y")
    observed = _unread(Y)
    taps = as_parameter(kernel, "kernel", allows_complex=True)
    kernels = taps
    if axes is not None and np.size(axes) < taps.ndim:
        # The geometry needs only their shape, and where any of them has a tap.
        taps = abs(kernels).reshape(-1, *kernels.shape[-np.size(axes) :]).max(axis=0)
        taps = taps.astype(kernels.dtype)
    if not 1 <= taps.ndim <= 3 or not kernels.any():
        raise ValueError(f"kernel must have one to three axes and not be zero; it is {taps.shape}.")
    shaped_prior = None if isinstance(request.prior, str) else request.prior
    signal_axes = choose_axes(observed, taps.shape, axes, shaped_prior)
    origin = shared_origin(
        kernels.reshape(-1, *taps.shape), origin, require_choice(mode, "mode", MODES)
    )
    noise = request.noise
    given = {"Y": present, "weights": weights, "mask": mask}
    if isinstance(noise, GaussianNoise):
        given["The noise's weights"] = noise.weights
        request = replace(request, noise=GaussianNoise(noise.cov))
    factors = weight_factors(given, observed.shape, signal_axes)
    model = FittedModel(
        kernel=taps,
        origin=resolve_origin(origin, taps.shape),
        mode=mode,
        axes=tuple(axis - observed.ndim for axis in signal_axes),
        request=request,
        iterations=controls.iterations,
        tol=controls.tol,
    )
    out = _checked_out(controls.out, observed, model)
    target = None if out is None else _moved(out, model.axes, _last(taps.ndim))
    data = _moved(observed, model.axes, _last(taps.ndim))
    given_out = controls.out
    controls = controls if out is None else replace(controls, out=None)
    if kernels is taps:
        result = _solved(data, factors, model, controls, target)
    else:
        result = _solved_whole(model, controls, data, factors, request, kernels)
    if target is not None and result.x is not target:
        fill_in_blocks(target, result.x)

    like = None if is_distributed(Y) else returned_like(np.empty(0, like=observed), Y)
    layout = _Layout(axes=model.axes, kind=like)
    return replace(
        result,
        x=layout.restore(result.x) if out is None else given_out,
        noise=noise if isinstance(noise, Covariance | GroupedCov | GaussianNoise) else result.noise,
        diagnostics=result.diagnostics | {"origin": origin},
        baseline=None if result.baseline is None else layout.restore(result.baseline),
        std_source=None if result.std_source is None else partial(layout.std_of, result),
        model=model.fitted(result) if kernels is taps else None,
    )


def _last(ndim: int) -> Shape:
    return tuple(range(-ndim, 0))


def _moved(values: Array, source: Shape, destination: Shape) -> Array:
    return values if source == destination else np.moveaxis(values, source, destination)


def _unread(Y: Any) -> Array:
    """As `as_array`, but a Dask array stays one."""
    if not is_distributed(Y):
        return as_array(Y, "Y", allows_complex=True)
    if np.isnan(Y.shape).any():
        raise ValueError("Y has chunks of unknown size. Call its compute_chunk_sizes first.")
    as_array(np.empty(0, Y.dtype), "Y", allows_complex=True)
    return Y


def _checked_out(out: Any, observed: Array, model: FittedModel) -> Array | None:
    if out is None:
        return None
    if is_distributed(observed):
        raise TypeError("A Dask result takes no out=. Write it with dask.array.store.")
    target = output_array(
        out, model.shape_for(observed.shape), model.dtype_for(observed), Y=observed
    )
    if np.may_share_memory(target, observed):
        raise ValueError("out must not share memory with Y, which is read again after a write.")
    return target


def _solved(
    Y: Array, factors: dict[str, Array], model: FittedModel, controls: Controls, out: Array | None
) -> Result:
    """With signal axes last. Its `x` is `out` only if it was written there."""
    if needs_tiles(Y, model) and (
        result := solve_in_tiles(Y, factors, model, replace(controls, out=out))
    ):
        return result
    whole = partial(_solved_whole, model, controls)
    if needs_sections(Y, factors, model.request, model.kernel.ndim):
        return solve_in_sections(Y, factors, model.request, model.kernel.ndim, whole)
    return whole(Y, factors, model.request)


def _solved_whole(
    model: FittedModel,
    controls: Controls,
    Y: Array,
    factors: dict[str, Array],
    request: Request,
    kernels: Array | None = None,
) -> Result:
    """`kernels` take the place of the model's, with one for each signal."""
    ndim = model.kernel.ndim
    prior = request.prior
    shaped_prior = None if isinstance(prior, str) else prior  # Named priors suit any shape.
    geometry = lay_out(model.kernel, Y.shape[-ndim:], model.mode, model.origin, shaped_prior)
    A = geometry.A
    if kernels is not None:
        A = with_kernel(A, kernels)
    window = geometry.window
    bounds = request.bounds
    if isinstance(bounds, tuple | list) and len(bounds) == 2:
        bounds = _widened(bounds[0], A.in_shape, window), _widened(bounds[1], A.in_shape, window)
    weights = kept = weight_product(factors)
    if weights is not None and weights.size == A.shape[0]:
        weights = weights.reshape(A.out_shape)
    if geometry.usable is not None:
        weights = geometry.usable if weights is None else weights * geometry.usable
    if geometry.prior is not None or bounds is not None:
        request = replace(request, prior=geometry.prior or prior, bounds=bounds)
    try:
        whole = request.solved(A, Y, weights, replace(controls, kept=window))
    except NotFiniteError:  # The error should name the place in the caller's own axes.
        if not is_distributed(Y):
            used = Y if kept is None else np.where(to_device_of(kept > 0, Y), Y, 0)
            require_finite(_moved(used, _last(ndim), model.axes), "Y")
        raise
    return replace(
        whole,
        x=within(whole.x, window) if whole.x.shape[-ndim:] == A.in_shape else whole.x,
        prior=as_prior(prior) if geometry.is_continued else whole.prior,
        std_source=None if whole.std_source is None else partial(_std_within, whole, window),
    )


def _std_within(result: Result, window: tuple[slice, ...]) -> Array:
    return within(result.std, window)


def _widened(limit: Any, shape: tuple[int, ...], window: tuple[slice, ...]) -> Any:
    """A bound on the window, continued over the rest of the signal."""
    spans = [range(n)[part] for n, part in zip(shape, window, strict=True)]
    if np.shape(limit) != tuple(map(len, spans)):
        return limit
    widths = [(span.start, n - span.stop) for span, n in zip(spans, shape, strict=True)]
    return np.pad(to_host(as_array(limit, "bounds")), widths, "edge")


@dataclass(frozen=True)
class _Layout:
    """From (batch, signal) arrays of the model back to the caller's axes and kind of array."""

    axes: Shape
    kind: Any

    def restore(self, values: Array) -> Array:
        moved = _moved(values, _last(len(self.axes)), self.axes)
        return moved if is_distributed(moved) else returned_like(_contiguous_copy(moved), self.kind)

    def std_of(self, result: Result) -> Array:
        return self.restore(result.std)


def _contiguous_copy(values: Array) -> Array:
    """Unless they are contiguous. Threads share the page faults of a large one."""
    if is_large_file(values) and not values.flags.c_contiguous:
        return fill_in_blocks(empty_beside(values, values.shape, values.dtype), values)
    if values.size < _SHARED_COPY or values.flags.c_contiguous or not on_host(values):
        return contiguous(values)
    copy = new_array(values.shape, values.dtype)
    parallel_for(
        len(values),
        values[0].size,
        lambda begin, end: np.copyto(copy[begin:end], values[begin:end]),
    )
    return copy
