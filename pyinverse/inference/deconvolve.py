"""Deconvolution of recordings and images, as they come."""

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
)
from ..covariances import Covariance, DiagonalCov, GroupedCov, IsotropicCov, MaskedCov
from ..operators import Convolution, Mask, Operator
from ..operators.convolution import resolve_origin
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
    A, window = _model(taps, grid, require_choice(mode, "mode", ("same", "valid", "full")), origin)

    if keep is None:
        results = [reconstruct(A, data, prior, noise, **options)]
    else:
        keep = np.moveaxis(keep, signal_axes, last)
        masks = keep.reshape(-1, *grid)
        if (masks == masks[0]).all():
            results = [_with_gaps(A, data, masks[0], prior, noise, options)]
        else:
            options = options | {"groups": None}
            results = [
                _with_gaps(A, data[i], keep[i], prior, noise, options) for i in np.ndindex(batch)
            ]

    layout = _Layout(window, signal_axes, returned_like(observed[:0].copy(), Y))
    result = replace(results[0], x=layout.restore(_joined([r.x for r in results], batch)))
    result.diagnostics["origin"] = origin
    if result.std_source is not None:
        result.std_source = partial(layout.std_of, results, batch)
    noises = [_unmasked(r.noise) for r in results]
    if len(results) > 1:
        result.converged, result.posterior = all(r.converged for r in results), None
    result.noise = (
        noises[0] if len(results) == 1 else GroupedCov(noises, np.arange(len(results)), taps.ndim)
    )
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


def _model(
    taps: Array, grid: tuple[int, ...], mode: str, origin: Any
) -> tuple[Convolution, tuple[slice, ...]]:
    """The operator, and the part of its input to return."""
    spare, at = np.subtract(taps.shape, 1), resolve_origin(origin, taps.shape)
    if mode == "full" and (spare >= grid).any():
        raise ValueError(f"A full convolution is at least as long as its kernel, but Y is {grid}.")
    A = (
        Convolution(taps, grid - spare, "full")
        if mode == "full"
        else Convolution(taps, grid + spare, "valid")
    )
    if mode != "same":
        return A, (slice(None),) * len(grid)
    return A, tuple(
        slice(start, start + n) for start, n in zip((spare - at).tolist(), grid, strict=True)
    )


def _with_gaps(
    A: Operator, data: Array, keep: Array, prior: Any, noise: Any, options: Any
) -> Result:
    if keep.all():
        return reconstruct(A, data, prior, noise, **options)
    mask = Mask(keep)
    if isinstance(noise, DiagonalCov):
        noise.signal_ndim(keep.shape)
        noise = DiagonalCov(std=mask(np.broadcast_to(noise.std, keep.shape)))
    elif isinstance(noise, Covariance) and not isinstance(noise, IsotropicCov):
        noise = MaskedCov(noise, mask)
    return reconstruct(mask @ A, mask(data), prior, noise, **options)


def _unmasked(noise: Any) -> Any:
    return noise.whole if isinstance(noise, MaskedCov) else noise
