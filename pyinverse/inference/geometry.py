"""How a kernel lies on the data: its axes, its origin, and the signal outside the record.

Each is either settled by the arguments or asked for, since a wrong guess gives a result that looks
right.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays import Array, Shape, as_array, require_choice, to_host
from ..arrays.kinds import is_distributed
from ..likelihoods.gaussian import as_weights
from ..operators import Convolution
from ..operators.convolution import OriginLike, resolve_origin
from ..priors import Prior, PriorLike, as_prior
from ..priors.continuation import continued
from . import tuning
from .kept import kept_by_kernel
from .origin import find_origin, outermost, peak_of

_ALWAYS_CHANNELS = 4  # An axis no longer than this is never taken for a signal beside a longer one.
_MOST_CHANNELS = 32  # A longer axis is taken for a signal unless the data say otherwise.
_MUCH_LONGER = 4
_CORRELATED = 0.3  # Between neighbours.
_SAMPLES_INSPECTED = 1 << 13


@dataclass(frozen=True, eq=False)
class Geometry:
    """The model of one observation."""

    A: Convolution
    window: tuple[slice, ...]  # The part of A's input to return.
    origin: OriginLike  # As it was given or chosen.
    prior: Prior | None  # For A's input.
    is_continued: bool = False  # Whether that is the caller's prior, continued outside the record.
    usable: Array | None = None  # The samples that A explains, if those are not all.


def choose_axes(
    Y: Array, kernel_shape: Shape, axes: int | Sequence[int] | None, prior: PriorLike | None = None
) -> Shape:
    """The axes of Y that the kernel's run along."""
    ndim = len(kernel_shape)
    if Y.ndim < ndim or 0 in Y.shape:
        raise ValueError(f"Y has shape {Y.shape}, which holds no {ndim}-D signal for this kernel.")
    if axes is None:
        axes = tuple(range(Y.ndim - ndim, Y.ndim))
        if ndim == 2 and 1 < kernel_shape[0] == Y.shape[-2] and 2 * kernel_shape[1] < Y.shape[-1]:
            raise ValueError(
                f"Y has shape {Y.shape}, and the kernel has as many rows. Pass axes=-1 if each row "
                "has its own kernel, or axes=(-2, -1) if it is one 2-D kernel."
            )
        rival = _rival_axes(Y, kernel_shape) if Y.ndim > ndim else None
        if rival is not None and prior is not None:
            fits = partial(_is_for_axes, as_prior(prior), Y.shape, kernel_shape)
            rival = None if fits(axes) and not fits(rival) else rival
        if rival is not None:
            raise ValueError(
                f"Y has shape {Y.shape}, whose last axis looks like channels. Say which axes the "
                f"kernel runs along: axes={rival} if it is, and otherwise axes={axes}."
            )
        return axes
    chosen = normalize_axis_tuple(tuple(axes) if np.iterable(axes) else axes, Y.ndim, "axes")
    if len(chosen) != ndim:
        raise ValueError(f"axes must name one axis of Y for each of the kernel's {ndim}.")
    return chosen


def _rival_axes(Y: Array, kernel_shape: Shape) -> Shape | None:
    """The signal's axes if the last axis holds channels. None if there is no sign that it does."""
    ndim = len(kernel_shape)
    first = int(np.argmax(Y.shape[:-1])) if ndim == 1 else Y.ndim - ndim - 1
    rival = tuple(range(first, first + ndim))
    last = Y.shape[-1]
    shortest = min(Y.shape[axis] for axis in rival)
    if last <= _ALWAYS_CHANNELS < Y.shape[first] or last < kernel_shape[-1] <= shortest:
        return rival
    if shortest <= last:
        return None
    # Neighbours along a blurred signal are alike, and neighbours in a batch are not.
    along_rival, along_last = _neighbour_correlations(Y, first)
    if shortest < _MUCH_LONGER * last:
        is_doubtful = along_rival > 2 * max(along_last, _CORRELATED)
    else:
        is_doubtful = along_rival > _CORRELATED or (
            last <= _MOST_CHANNELS and along_last < _CORRELATED / 2
        )
    return rival if is_doubtful else None


def _neighbour_correlations(Y: Array, axis: int) -> tuple[float, float]:
    """Their sizes along `axis` and along the last axis, in a slice through the middle of Y."""
    index: list[int | slice] = [length // 2 for length in Y.shape]
    index[-1] = slice(0, 2 * _MOST_CHANNELS)
    rows = _SAMPLES_INSPECTED // min(Y.shape[-1], 2 * _MOST_CHANNELS)
    start = max(0, (Y.shape[axis] - rows) // 2)
    index[axis] = slice(start, start + rows)
    table = to_host(as_array(Y[tuple(index)], "Y", allows_complex=True))
    table = table.astype(np.promote_types(table.dtype, np.float64))
    present = np.isfinite(table)
    table[~present] = 0
    # What all members of a batch share is no sign of a signal along it.
    table = (table - table.sum(0) / np.maximum(present.sum(0), 1)) * present
    table /= abs(table).max() or 1
    energy = (table.conj() * table).sum().real or 1
    return (
        float(abs((table[1:].conj() * table[:-1]).sum()) / energy),
        float(abs((table[:, 1:].conj() * table[:, :-1]).sum()) / energy),
    )


def weight_factors(given: dict[str, Any], shape: Shape, axes: Shape) -> dict[str, Array]:
    """The weights and masks that were given for a Y of `shape`, unread, with signal axes last."""
    factors = {}
    for name, value in given.items():
        if value is None:
            continue
        factor = value if is_distributed(value) else to_host(as_array(value, name))
        if factor.shape == tuple(shape[axis] for axis in axes):
            factors[name] = factor
        elif factor.shape == shape:
            factors[name] = np.moveaxis(factor, axes, range(-len(axes), 0))
        else:
            raise ValueError(
                f"{name} must have the shape of one signal or of Y, {shape}, not {factor.shape}."
            )
    return factors


def weight_product(factors: dict[str, Array]) -> Array | None:
    """Of such factors, or of the same piece of each."""
    product = None
    for name, given in factors.items():
        factor = as_weights(given)
        if name == "mask" and factor.dtype != bool and not np.isin(factor, (0, 1)).all():
            raise ValueError("mask must be boolean, with the signal's shape; it is not indices.")
        product = factor if product is None else product * factor
    return product


def _is_open(origin: OriginLike) -> bool:
    return isinstance(origin, str) and origin == "auto"


def choose_origin(taps: Array, origin: OriginLike, mode: str) -> OriginLike:
    """`origin` itself, unless it is "auto"."""
    if not _is_open(origin):
        return origin
    found = find_origin(abs(taps) if taps.dtype.kind == "c" else taps)
    if found is None and mode == "same":
        peak = peak_of(taps)
        raise ValueError(
            "The kernel's shape does not say which tap is at lag 0, and a wrong guess would shift "
            'the result. Pass origin="causal" if it is the first tap, as in an impulse response; '
            f'origin="center" if it is the middle one; or a tap\'s index, such as '
            f"origin={peak[0] if taps.ndim == 1 else peak} for the peak."
        )
    return found or "center"


def shared_origin(kernels: Array, origin: OriginLike, mode: str) -> OriginLike:
    """`choose_origin` for (count, *taps) kernels."""
    if not _is_open(origin):
        return origin
    sample = outermost(kernels) if len(kernels) > 1 else kernels
    first, *others = (choose_origin(taps, origin, mode) for taps in sample)
    places = {resolve_origin(own, kernels.shape[1:]) for own in (first, *others) if others}
    if len(places) > 1 and mode == "same":
        raise ValueError(
            f"The kernels' shapes put lag 0 at different taps: {sorted(places)}. Align them, and "
            'pass origin="causal", origin="center" or the index of that tap.'
        )
    return first


@kept_by_kernel
def _kept_convolution(taps: Array, shape: Shape, mode: str) -> Convolution:
    return Convolution(taps, shape, mode)


def lay_out(
    taps: Array, grid: Shape, mode: str, origin: OriginLike, prior: PriorLike | None
) -> Geometry:
    """The geometry of observations of shape `grid`."""
    require_choice(mode, "mode", ("same", "valid", "full"))
    origin = choose_origin(taps, origin, mode)
    after = resolve_origin(origin, taps.shape)
    given = None if prior is None else as_prior(prior)
    spare = [length - 1 for length in taps.shape]
    whole = (slice(None),) * len(grid)
    if mode == "full":
        shorter = tuple(map(operator.sub, grid, spare))
        if min(shorter) < 1:
            raise ValueError(f"A full convolution is at least as long as its kernel; Y is {grid}.")
        return Geometry(Convolution(taps, shorter, "full"), whole, origin, given)
    reaching = tuple(map(operator.add, grid, spare))
    is_small = math.prod(reaching) <= tuning.LARGEST_KEPT_GRID  # Its plans stay with it.
    A = (_kept_convolution if is_small else Convolution)(taps, reaching, "valid")
    if mode == "valid":
        return Geometry(A, whole, origin, given)
    before = list(map(operator.sub, spare, after))
    window = tuple(slice(start, start + n) for start, n in zip(before, grid, strict=True))
    if given is None or _is_for(given, A.in_shape) or not _is_for(given, grid):
        return Geometry(A, window, origin, given)
    wider = continued(given, grid, list(zip(before, after, strict=True)))
    if wider is not None:
        return Geometry(A, window, origin, wider, is_continued=True)
    inside = Convolution(taps, grid, "same", origin=after)
    return Geometry(inside, whole, origin, given, usable=_seeing_only_inside(taps, grid, after))


def _is_for(prior: Prior, shape: Shape) -> bool:
    try:
        prior.require_fit(shape)
    except ValueError:
        return False
    return True


def _is_for_axes(prior: Prior, shape: Shape, kernel_shape: Shape, axes: Shape) -> bool:
    """In any mode."""
    grid = np.take(shape, axes)
    spare = np.subtract(kernel_shape, 1)
    sizes = (grid - spare, grid, grid + spare)
    return any(size.min() > 0 and _is_for(prior, tuple(size.tolist())) for size in sizes)


def _seeing_only_inside(taps: Array, grid: Shape, origin: Shape) -> Array:
    """True for each sample of a "same" convolution that nothing outside the record reaches."""
    lags = np.argwhere(taps) - origin
    starts = np.maximum(lags.max(0), 0)
    stops = grid + np.minimum(lags.min(0), 0)
    if (starts >= stops).any():
        raise ValueError(
            f"The prior is for signals of Y's size, {grid}, but the kernel brings the signal "
            "outside Y into every sample. Use a prior for longer signals. If the signal is zero "
            'outside, use reconstruct with Convolution(kernel, shape, "same").'
        )
    usable = np.zeros(grid, bool)
    usable[tuple(map(slice, starts, stops))] = True
    return usable
