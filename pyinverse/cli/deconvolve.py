"""The command deconvolve."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import files
from ..arrays import Array, Shape, require_finite
from ..arrays.chunks import fill_in_blocks
from ..arrays.mapped import empty_beside, scratch_in
from ..inference import Result, deconvolve
from ..inference.geometry import choose_origin
from ..inference.origin import outermost
from .device import Device, add_device_option
from .inputs import Source, add_file_options, input_paths, output_options
from .kernels import Kernel, add_kernel_options, read_kernel
from .model import add_model_options, model_arguments
from .picture import PLOT_SUFFIXES, Picture
from .sampling import require_same_steps
from .scale import report_blank_result, require_plausible_noise, sampled
from .summary import Choices, summary
from .support import Options, add_command, shows_progress, track
from .weights import add_weight_options, read_weights

# From so many channels with their own kernels, of up to so many samples, a call for each is slow.
_MANY_CHANNELS = 16
_LONGEST_BATCHED = 1 << 18


def add_commands(commands: Any) -> None:
    example = "deconvolve recording.wav --kernel room.wav -o dry.wav"
    parser = add_command(commands, "deconvolve", _run, "undo a known blur or echo", example)
    add = parser.add_argument
    add("input", type=Source.parse, metavar="IN", help="a table has one signal a column")
    add("--kernel", "-k", type=Source.parse, required=True, metavar="K", help="1-D, 2-D or 3-D")
    add("--output", "-o", type=Path, required=True, metavar="OUT")
    add("--std", type=Path, metavar="FILE", help="also write the standard deviation")
    add("--save-baseline", type=Path, metavar="FILE", help="also write what --baseline fitted")
    add(
        "--plot",
        type=Path,
        metavar="FILE",
        help=f"draw the input, estimate, band and noise spectrum: {' '.join(PLOT_SUFFIXES)}",
    )
    add(
        "--mode",
        choices=("same", "valid", "full"),
        default="same",
        help="full: IN holds the whole response",
    )
    add("--origin", nargs="+", default=["auto"], help="center, causal, or the tap at lag 0")
    add("--axes", type=int, nargs="+", help="the axes of IN that the kernel runs along")
    add("--gaps", action="store_true", help="take NaN and empty cells as missing samples")
    add_weight_options(parser)
    add_model_options(parser)
    add_kernel_options(parser)
    add_file_options(parser)
    add_device_option(parser)


@dataclass(frozen=True)
class _Part:
    """The data of one call, with its kernel or one for each signal."""

    values: Array
    weights: Array | None
    taps: Array


def _is_one_batch(values: Array, kernel: Kernel, origin: Any, mode: str) -> bool:
    """Whether one call takes every channel's kernel. Apart, each may have its own origin, and
    may be solved in tiles."""
    count = len(kernel.taps)
    is_flat = values.ndim == kernel.taps.ndim
    if count < _MANY_CHANNELS or not is_flat or values.size > count * _LONGEST_BATCHED:
        return False
    if origin != "auto":
        return True
    return len({choose_origin(taps, origin, mode) for taps in outermost(kernel.taps)}) == 1


def _parts(values: Array, weights: Array | None, kernel: Kernel, channel_axis: int) -> list[_Part]:
    split = partial(np.split, indices_or_sections=len(kernel.taps), axis=channel_axis)
    own_weights = repeat(None) if weights is None else split(weights)
    return list(map(_Part, split(values), own_weights, kernel.taps))


def _joined(parts: list[Array], channel_axis: int) -> Array:
    if len(parts) == 1:
        return parts[0]
    shape = list(parts[0].shape)
    shape[channel_axis] *= len(parts)
    whole = empty_beside(parts[0], tuple(shape), parts[0].dtype)
    for target, part in zip(np.split(whole, len(parts), channel_axis), parts, strict=True):
        fill_in_blocks(target, part)
    return whole


def _present(values: Array) -> Array:
    return fill_in_blocks(empty_beside(values, values.shape, bool), values, lambda v: ~np.isnan(v))


def _origin(words: list[str], kernel: Kernel) -> Any:
    if words == ["auto"] and kernel.origin is not None:
        return kernel.origin
    return words[0] if words[0].isalpha() else [int(index) for index in words]


def _runs_backwards(data: files.Recording, kernel: Kernel) -> bool:
    """Whether the rows go down an axis that the kernel goes up, as in a newest-first log."""
    axis = data.layout.axis if isinstance(data.layout, files.Table) else None
    if axis is None or axis.step.size > 0 or kernel.ndim > 1:
        return False
    backwards = axis.is_time or kernel.is_oriented
    if not np.array_equal(kernel.taps, kernel.taps[..., ::-1]):
        direction = "from the last row up" if backwards else "from the first row down"
        files.notify(f"The input's axis falls. The kernel is taken to run {direction}.")
    return backwards


def _signals_like(data: files.Recording, ndim: int, options: Options, source: Source) -> Array:
    other = source.read(options)
    if not options.ignore_step:
        axes = zip(other.signal_axes(ndim) or (), data.signal_axes(ndim) or (), strict=False)
        require_same_steps(data, other, str(source.path), dict(axes))
    return other.signals(ndim)


def _signal_axes(data: files.Recording, kernel: Kernel, axes: Any) -> Shape:
    """Those that `deconvolve` takes, unless it asks for them."""
    ndim = data.values.ndim
    if ndim < kernel.ndim:
        raise ValueError(
            f"The input has shape {data.values.shape}, which holds no {kernel.ndim}-D signal for "
            "this kernel."
        )
    return normalize_axis_tuple(axes or range(-kernel.ndim, 0), ndim, "--axes")


def _explained(part: _Part, result: Result) -> Array:
    """A sample of what the signal has to account for, with NaN for what is left out."""
    y = sampled(part.values)
    y = y if result.baseline is None else y - sampled(result.baseline)
    return y if part.weights is None else np.where(sampled(part.weights) > 0, y, np.nan)


def _output_paths(options: Options) -> dict[str, Path]:
    """By the attribute of a result that each holds."""
    if options.save_baseline and not options.baseline:
        raise ValueError("--save-baseline needs --baseline, which says what kind to fit.")
    paths = {"x": options.output, "std": options.std, "baseline": options.save_baseline}
    return {name: path for name, path in paths.items() if path}


def _run(options: Options) -> None:
    device = Device(options.device)
    paths = _output_paths(options)
    targets = [*paths.values(), *filter(None, [options.plot])]
    files.require_writable(targets, input_paths(options))
    for path in paths.values():
        files.suffix_of(path)
    with scratch_in(options.output.resolve().parent):
        _deconvolve_file(options, paths, targets, device)


def _deconvolve_file(
    options: Options, paths: dict[str, Path], targets: list[Path], device: Device
) -> None:
    picture = Picture(options.plot) if options.plot else None
    data = options.input.read(options, gaps=options.gaps, allows_complex=True)
    files.require_writable(targets, data.companions)
    if not options.gaps:
        require_finite(data.values, str(options.input.path), advice="Replace it, or pass --gaps.")
    require_plausible_noise(options.noise_std, data)
    needs_origin = options.origin == ["auto"] and options.mode == "same"
    kernel = read_kernel(options, data, needs_origin, allows_complex=True)
    if np.iscomplexobj(data.values) or np.iscomplexobj(kernel.taps):
        files.require_complex_format(options.output)
        if picture:
            raise ValueError("--plot draws only real signals, and this result is complex.")
    axes = options.axes or data.signal_axes(kernel.ndim)
    origin = _origin(options.origin, kernel)
    solve = partial(
        deconvolve,
        origin=origin,
        axes=axes,
        mode=options.mode,
        progress=shows_progress(),
        **model_arguments(options, partial(_signals_like, data, kernel.ndim, options), kernel.ndim),
    )
    row_order = slice(None, None, -1 if _runs_backwards(data, kernel) else 1)
    channel_axis = data.channel_axis or 0
    signal_axes = _signal_axes(data, kernel, axes)
    weights = read_weights(options, data, signal_axes)
    weights = None if weights is None else weights[row_order]
    values = data.values[row_order]
    parts = [_Part(values, weights, kernel.taps)]
    has_own_axis = channel_axis % values.ndim not in signal_axes
    if kernel.by_channel and has_own_axis and _is_one_batch(values, kernel, origin, options.mode):
        solve = partial(solve, axes=signal_axes)
    elif kernel.by_channel:
        parts = _parts(values, weights, kernel, channel_axis)

    choices = []
    with ExitStack() as scratch:
        found: dict[str, list[Array]] = {name: [] for name in paths}
        for part in track(parts) if len(parts) > 1 else parts:
            mask = _present(part.values) if options.gaps else None
            result = device.run(
                solve, part.values, kernel=part.taps, mask=mask, weights=part.weights
            )
            if options.std and result.std is None:
                raise ValueError(f"--std is not available: {result.method} gives a point estimate.")
            report_blank_result(result.x, _explained(part, result), part.taps, signal_axes, data)
            for name, arrays in found.items():
                arrays.append(getattr(result, name))
            choices.append(Choices.of(result, None if options.linear else data.full_scale))
            if picture:
                picture.add(result, part.values, part.weights, signal_axes)
        headline, *details = summary(choices)
        if picture:  # It takes its place as the block ends, so only if the others are written.
            draft = scratch.enter_context(files.replacing(picture.path))
            title = [f"{options.input.path.name}: {headline}", *details]
            picture.save(draft, data, signal_axes, title)
        settings = output_options(options, kernel.ndim)
        outputs = {
            paths[name]: (
                _joined(arrays, channel_axis)[row_order],
                # A spread of light has no sRGB value.
                replace(settings, linear=False) if name == "std" else settings,
            )
            for name, arrays in found.items()
        }
        files.write(outputs, data)
    print(f"Wrote {options.output}: {headline}", *details, sep="\n  ")
