"""Reads a kernel for given data: its layout, origin, step and scale."""

import argparse
from dataclasses import dataclass, replace

import numpy as np

from .. import files
from ..arrays import Array, require_finite
from .sampling import require_same_steps
from .support import Options

# A kernel's sum, as a share of the sum of its taps' sizes.
_LEAST_BLUR_SUM = 0.5  # From here on it is a blur, and not a filter that takes differences.
_LEAST_USABLE_SUM = 0.01
_UNIT_TOLERANCE = 1e-3  # A scale this near 1 comes from rounding, and needs no notice.
_MOST_LISTED = 8


@dataclass(frozen=True)
class Kernel:
    """
    Attributes:
        taps: If `by_channel`, one kernel for each channel, along the first axis.
        origin: The tap at lag 0, where the kernel's own axis gives it.
        is_oriented: Whether the taps are known to run up the data's axis, and not down its rows.
    """

    taps: Array
    by_channel: bool = False
    origin: tuple[int, ...] | None = None
    is_oriented: bool = False

    @property
    def ndim(self) -> int:
        return self.taps.ndim - self.by_channel


def add_kernel_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("kernel").add_argument
    add(
        "--kernel-layout",
        choices=("grid", "columns"),
        help="several columns are one 2-D kernel, or one kernel for each signal",
    )
    add(
        "--normalize",
        action=argparse.BooleanOptionalAction,
        help="scale the kernel to sum 1, or for audio to a peak gain of 1 (default: PSFs only)",
    )
    add("--ignore-step", action="store_true", help="go on though the sampling steps differ")


def _table_of(recording: files.Recording) -> files.Table | None:
    return recording.layout if isinstance(recording.layout, files.Table) else None


def _channel_count(data: files.Recording) -> int:
    return 1 if data.channel_axis is None else int(data.values.shape[data.channel_axis])


def _picture_kernel(picture: files.Recording, data: files.Recording) -> Kernel:
    """With its axes in the order depth, height, width."""
    shape = picture.values.shape
    idle = [
        axis for axis, letter in enumerate(picture.axes) if shape[axis] == 1 and letter not in "YX"
    ]
    spatial = [axis for axis in picture.spatial_axes if axis not in idle]
    others = [axis for axis in range(len(shape)) if axis not in spatial + idle]
    if any(picture.axes[axis] not in files.CHANNEL_AXES for axis in others) or len(others) > 1:
        raise ValueError(
            f"The kernel's axes are {picture.axes}. Save it with Z, Y, X and at most one axis of "
            "channels."
        )
    taps = np.transpose(picture.values, idle + others + spatial)[(0,) * len(idle)].astype(
        np.float64
    )
    if not others:
        return Kernel(taps)
    is_colour = picture.axes[others[0]] == "S"
    if is_colour and (taps == taps[0]).all():
        return Kernel(taps[0])
    if is_colour and len(taps) != _channel_count(data):
        files.notify("The kernel is a colour picture, and its channels are averaged.")
        return Kernel(taps.mean(axis=0))
    return Kernel(taps, by_channel=True)


def _same_names(kernel: files.Recording, data: files.Recording) -> list[int] | None:
    """For each signal, the kernel's column of the same name, if all have one."""
    tables = _table_of(kernel), _table_of(data)
    own, wanted = (table and table.names for table in tables)
    if own and wanted and sorted(own) == sorted(wanted) and len(set(own)) == len(own):
        return [own.index(name) for name in wanted]
    return None


def _layout(kernel: files.Recording, data: files.Recording) -> str:
    """What several columns of taps mean, where that is certain."""
    if "audio" in (kernel.kind, data.kind) or _same_names(kernel, data):
        return "columns"
    table, data_table = _table_of(kernel), _table_of(data)
    if table is None:
        return "grid"
    has_labels = table.names or (table.axis and not table.axis.only_counts_rows)
    fits_signals = data.kind in ("table", "matlab") and len(table.signals) == _channel_count(data)
    holds_signals = data_table and (data_table.names or data_table.axis)
    may_be_lags_and_taps = 2 in kernel.values.shape and data.kind != "picture"
    if has_labels or fits_signals or holds_signals or may_be_lags_and_taps or data.values.ndim == 1:
        raise ValueError(
            f"The kernel's table has {len(table.signals)} columns of taps. Pass --kernel-layout "
            "columns for one kernel a signal, or --kernel-layout grid for a 2-D kernel; or pick "
            "one with --kernel-columns, or name its axis with --kernel-time-column."
        )
    return "grid"


def _array_kernel(kernel: files.Recording, data: files.Recording, layout: str | None) -> Kernel:
    taps = np.asarray(kernel.values, np.promote_types(kernel.values.dtype, np.float64))
    if taps.ndim == 2 and (layout or _layout(kernel, data)) == "columns":
        return Kernel(taps.T[_same_names(kernel, data) or slice(None)], by_channel=True)
    return Kernel(taps)


def _on_own_axis(kernel: Kernel, table: files.Table, needs_origin: bool) -> Kernel:
    axis = table.axis
    if axis is None or axis.only_counts_rows or kernel.ndim > 1:
        return kernel
    if axis.zero is None and needs_origin:
        raise ValueError(
            f"The kernel's axis, {axis}, does not pass through 0, so it does not give the tap at "
            "lag 0. Pass --origin center, --origin causal, or that tap's index."
        )
    taps, zero = kernel.taps, axis.zero
    if axis.step.size < 0:
        taps = taps[..., ::-1]
        zero = None if zero is None else len(axis.positions) - 1 - zero
    origin = None if zero is None else (zero,)
    return Kernel(taps, kernel.by_channel, origin, is_oriented=not axis.is_in_samples)


def _is_column(kernel: files.Recording) -> bool:
    return kernel.kind in ("table", "matlab") and not kernel.layout.is_row


def _scaled(kernel: Kernel, data: files.Recording, normalize: bool | None) -> Kernel:
    """A PSF spreads light and makes none, whatever numbers its file holds."""
    axes = tuple(range(-kernel.ndim, 0))
    scale = kernel.taps.sum(axes, keepdims=True)
    size = abs(kernel.taps).sum(axes, keepdims=True)
    if normalize is None:
        is_blur = (
            kernel.ndim > 1 and np.isrealobj(scale) and (scale >= _LEAST_BLUR_SUM * size).all()
        )
        normalize = bool(is_blur) or data.kind == "picture"
    if not normalize or not size.all():
        return kernel
    if data.kind == "audio":
        scale = np.reshape([peak_gain(taps) for taps in np.atleast_2d(kernel.taps)], scale.shape)
        target = "a peak gain of 1"
    elif (abs(scale) < _LEAST_USABLE_SUM * size).any():
        raise ValueError("The kernel sums to about 0, so it is no blur. Pass --no-normalize.")
    else:
        target = "sum 1"
    if abs(scale - 1).max() > _UNIT_TOLERANCE:
        divisors = ", ".join(f"{value:.6g}" for value in scale.ravel()[:_MOST_LISTED])
        divisors += ", ..." if scale.size > _MOST_LISTED else ""
        files.notify(
            f"The kernel is scaled to {target}: divided by {divisors}. "
            "--no-normalize keeps its scale."
        )
    return replace(kernel, taps=kernel.taps / scale)


def peak_gain(taps: Array) -> float:
    """The most that the kernel amplifies any frequency."""
    # Padding samples the spectrum between a short kernel's few frequencies.
    shape = [max(length, 64) for length in taps.shape]
    transform = np.fft.rfftn if np.isrealobj(taps) else np.fft.fftn
    return float(abs(transform(taps, shape, range(taps.ndim))).max())


def read_kernel(
    options: Options,
    data: files.Recording,
    needs_origin: bool = False,
    allows_complex: bool = False,
) -> Kernel:
    recording = options.kernel.read(options, "kernel", allows_complex=allows_complex)
    require_finite(recording.values, str(options.kernel.path), advice="Replace it.")
    if recording.kind == "picture":
        kernel = _picture_kernel(recording, data)
    else:
        kernel = _array_kernel(recording, data, options.kernel_layout)
    if kernel.by_channel and len(kernel.taps) != _channel_count(data):
        raise ValueError(
            f"The kernel has {len(kernel.taps)} channels, and the input {_channel_count(data)}. "
            "Give one, or one for each of the input's."
        )
    if kernel.by_channel and (kernel.taps == kernel.taps[0]).all():
        kernel = Kernel(kernel.taps[0])  # So the channels are fitted together, as under one kernel.
    if table := _table_of(recording):
        kernel = _on_own_axis(kernel, table, needs_origin)
    if not options.ignore_step:
        _require_data_steps(recording, data, kernel.ndim, getattr(options, "axes", None))
    if data.kind == "picture" and kernel.ndim == 1 and _is_column(recording):
        origin = kernel.origin and (*kernel.origin, 0)
        kernel = replace(kernel, taps=kernel.taps[..., None], origin=origin)  # A vertical blur.
    return _scaled(kernel, data, options.normalize)


def _require_data_steps(
    kernel: files.Recording, data: files.Recording, ndim: int, axes: list[int] | None
) -> None:
    own_axes = kernel.spatial_axes[-ndim:] or range(ndim)
    data_axes = axes or data.signal_axes(ndim) or range(-ndim, 0)
    pairs = {own: axis % data.values.ndim for own, axis in zip(own_axes, data_axes, strict=False)}
    require_same_steps(data, kernel, "The kernel", pairs)
