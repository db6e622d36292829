"""Deconvolution of recordings and images, as they come."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    as_array,
    as_parameter,
    contiguous,
    require_choice,
    require_finite,
    returned_like,
    to_device_of,
    to_host,
)
from ..covariances import (
    Covariance,
    DiagonalCov,
    GroupedCov,
    IsotropicCov,
    MaskedCov,
    as_covariance,
)
from ..operators import Convolution, Mask, Operator
from ..operators.convolution import resolve_origin
from ..priors import as_prior
from .problem import known_noise
from .reconstruct import reconstruct
from .result import Result

_MOST_CHANNELS = 4
_CAUSAL_CENTROID = 0.3  # Of the kernel's length. A symmetric kernel's energy lies at 0.5.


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

    def std_of(self, results: list[Result], batch: tuple[int, ...]) -> Array:
        return self.restore(_joined([result.std for result in results], batch))


def deconvolve(
    Y: ArrayLike,
    kernel: ArrayLike,
    prior: Any = None,
    noise: Any = "auto",
    origin: Any = "auto",
    axes: Any = None,
    *,
    mode: str = "same",
    mask: ArrayLike | None = None,
    **options: Any,
) -> Result:
    """Undo the blur `kernel` in `Y`. With no prior and no noise given, both are fitted to Y.

    Args:
        origin: The index of the tap at lag 0, "center" or "causal". "auto" is the centre, except
            for a 1-D kernel with its energy near the start. `diagnostics["origin"]` gives it.
        axes: Y's axes that the kernel's run along; by default its last. The others are the batch.
        mode: "same" takes Y as a window on a larger signal, and returns that window. "valid"
            returns all of the signal that reached it. "full" takes Y to hold the whole response.
            Under a prior for signals of exactly Y's size, "same" takes them as zero outside.
        mask: True where a sample was observed; the others may be NaN. It has the shape of one
            signal, or of Y.
        options: Those of `reconstruct`: groups, bounds, criterion, rng, progress and callback.
    """
    observed, taps = as_array(Y, "Y"), as_parameter(kernel, "kernel")
    if not 1 <= taps.ndim <= 3 or not taps.any():
        raise ValueError(f"kernel must have one to three axes and not be zero; it is {taps.shape}.")
    if "out" in options:
        raise TypeError("deconvolve takes no out=. Use reconstruct.")
    signal_axes, last = _signal_axes(observed.shape, taps.ndim, axes), range(-taps.ndim, 0)
    keep = None if mask is None else _checked_mask(mask, observed.shape, signal_axes)
    require_finite(
        observed if keep is None else np.where(to_device_of(keep, observed), observed, 0), "Y"
    )
    data = np.moveaxis(observed, signal_axes, last)
    batch, grid = data.shape[: -taps.ndim], data.shape[-taps.ndim :]
    if isinstance(origin, str) and origin == "auto":
        origin = "causal" if _is_causal(taps) else "center"
    require_choice(mode, "mode", ("same", "valid", "full"))
    A, window = _model(taps, grid, mode, origin, prior)
    if isinstance(options.get("bounds"), tuple | list):
        options["bounds"] = tuple(
            _widened(limit, A.in_shape, window) for limit in options["bounds"]
        )
    if keep is None:
        results = [reconstruct(A, data, prior, noise, **options)]
    else:
        results = _with_masks(A, data, np.moveaxis(keep, signal_axes, last), prior, noise, options)

    layout = _Layout(window, signal_axes, returned_like(observed[:0].copy(), Y))
    result = replace(results[0], x=layout.restore(_joined([r.x for r in results], batch)))
    result.diagnostics["origin"] = origin
    if result.std_source is not None:
        result.std_source = partial(layout.std_of, results, batch)
    if len(results) > 1:
        result.converged, result.posterior = all(r.converged for r in results), None
    if isinstance(noise, Covariance | GroupedCov):
        result.noise = noise
    elif len(results) > 1:
        result.noise = GroupedCov([r.noise for r in results], np.arange(len(results)), taps.ndim)
    return result


def _joined(parts: list[Any], batch: tuple[int, ...]) -> Array:
    return parts[0] if len(parts) == 1 else np.stack(parts).reshape(batch + parts[0].shape)


def _signal_axes(shape: tuple[int, ...], ndim: int, axes: Any) -> tuple[int, ...]:
    if len(shape) < ndim or 0 in shape:
        raise ValueError(f"Y has shape {shape}, which holds no {ndim}-D signal for this kernel.")
    if axes is None:
        if len(shape) > ndim and shape[-1] <= _MOST_CHANNELS < shape[-ndim - 1]:
            leading = tuple(range(len(shape) - ndim - 1, len(shape) - 1))
            raise ValueError(
                f"Y has shape {shape}, whose last axis looks like channels. Say which axes the "
                f"kernel runs along, such as axes={leading}."
            )
        axes = range(-ndim, 0)
    chosen = normalize_axis_tuple(tuple(axes) if np.iterable(axes) else axes, len(shape), "axes")
    if len(chosen) != ndim:
        raise ValueError(f"axes must name one axis of Y for each of the kernel's {ndim}.")
    return chosen


def _checked_mask(mask: ArrayLike, shape: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    """Broadcast to Y's shape."""
    keep = Mask(mask).keep
    if keep.shape == tuple(shape[axis] for axis in axes):
        keep = keep.reshape((1,) * (len(shape) - len(axes)) + keep.shape)
        keep = np.moveaxis(keep, range(-len(axes), 0), axes)
    elif keep.shape != shape:
        raise ValueError(
            f"mask must have the shape of one signal or of Y, {shape}, not {keep.shape}."
        )
    return np.broadcast_to(keep, shape)


def _is_causal(taps: Array) -> bool:
    energy = (taps / abs(taps).max()) ** 2
    return taps.ndim == 1 and np.average(
        np.arange(len(taps)), weights=energy
    ) < _CAUSAL_CENTROID * (len(taps) - 1)


def _is_for(prior: Any, shape: tuple[int, ...]) -> bool:
    try:
        as_prior(prior).require_fit(shape)
    except ValueError:
        return False
    return True


def _model(
    taps: Array, grid: tuple[int, ...], mode: str, origin: Any, prior: Any
) -> tuple[Convolution, tuple[slice, ...]]:
    """The operator, and the part of its input to return."""
    spare, at = np.subtract(taps.shape, 1), resolve_origin(origin, taps.shape)
    whole = (slice(None),) * len(grid)
    if mode == "full":
        if (spare >= grid).any():
            raise ValueError(f"A full convolution is at least as long as its kernel; Y is {grid}.")
        return Convolution(taps, grid - spare, "full"), whole
    A = Convolution(taps, grid + spare, "valid")
    if mode == "valid":
        return A, whole
    # A prior for signals of Y's own size says that there is nothing beyond them.
    if prior is not None and not _is_for(prior, A.in_shape) and _is_for(prior, grid):
        return Convolution(taps, grid, "same", origin=at), whole
    starts = (spare - at).tolist()
    return A, tuple(slice(start, start + n) for start, n in zip(starts, grid, strict=True))


def _widened(limit: Any, shape: tuple[int, ...], window: tuple[slice, ...]) -> Any:
    """A bound on the window, continued over the rest of the signal."""
    spans = [range(n)[part] for n, part in zip(shape, window, strict=True)]
    if np.shape(limit) != tuple(map(len, spans)):
        return limit
    widths = [(span.start, n - span.stop) for span, n in zip(spans, shape, strict=True)]
    return np.pad(to_host(as_array(limit, "bounds")), widths, "edge")


def _with_masks(
    A: Operator, data: Array, keep: Array, prior: Any, noise: Any, options: dict[str, Any]
) -> list[Result]:
    """One result if all signals have the same gaps, and otherwise one for each."""
    masks = keep.reshape(-1, *A.out_shape)
    if (masks == masks[0]).all():
        return [_with_gaps(A, data, masks[0], prior, noise, options)]
    groups = options.get("groups")
    if isinstance(noise, str) and not (
        groups is None or (isinstance(groups, str) and groups == "each")
    ):
        raise ValueError("Signals with different gaps each get their own noise. Leave groups out.")
    known = None if isinstance(noise, str) else known_noise(noise, A.out_shape, len(masks))
    return [
        _with_gaps(
            A, y, own, prior, known[known.labels[i]] if known else noise, options | {"groups": None}
        )
        for i, (y, own) in enumerate(zip(data.reshape(masks.shape), masks, strict=True))
    ]


def _with_gaps(
    A: Operator, data: Array, keep: Array, prior: Any, noise: Any, options: dict[str, Any]
) -> Result:
    if keep.all():
        return reconstruct(A, data, prior, noise, **options)
    mask = Mask(keep)
    if not isinstance(noise, str):
        noise = _each_member(noise, partial(_masked, mask), 1)
    result = reconstruct(mask @ A, mask(data), prior, noise, **options)
    result.noise = _each_member(result.noise, partial(_unmasked, mask), keep.ndim)
    return result


def _each_member(noise: Any, change: Callable[[Covariance], Covariance], ndim: int) -> Any:
    if not isinstance(noise, GroupedCov):
        return change(as_covariance(noise, "noise"))
    return GroupedCov([change(noise[group]) for group in range(len(noise))], noise.labels, ndim)


def _masked(mask: Mask, cov: Covariance) -> Covariance:
    cov.signal_ndim(mask.in_shape)
    if isinstance(cov, DiagonalCov):
        return DiagonalCov(std=mask(np.broadcast_to(cov.std, mask.in_shape)))
    return cov if isinstance(cov, IsotropicCov) else MaskedCov(cov, mask)


def _unmasked(mask: Mask, cov: Covariance) -> Covariance:
    """Gaps have no level of their own, so they take the mean one."""
    if isinstance(cov, DiagonalCov):
        return DiagonalCov(var=np.where(mask.keep, mask.adjoint(cov.var), cov.var.mean()))
    return cov.whole if isinstance(cov, MaskedCov) else cov
