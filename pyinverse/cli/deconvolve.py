"""The command deconvolve."""

import math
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
from ..inference import Result, deconvolve
from .inputs import Source, add_file_options, input_paths, output_options
from .kernels import Kernel, add_kernel_options, read_kernel
from .model import add_model_options, model_arguments
from .picture import PLOT_SUFFIXES, Picture
from .sampling import require_same_steps
from .scale import report_blank_result, require_plausible_noise
from .summary import Choices, summary
from .support import Options, add_command, shows_progress, track
from .weights import add_weight_options, read_weights

_PART_ELEMENTS = 1 << 24  # A larger batch is read, fitted and written in parts.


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


@dataclass(frozen=True)
class _Part:
    """A slice of the data that is fitted by itself."""

    values: Array
    weights: Array | None
    taps: Array


def _slices(values: Array, kernel: Kernel, axes: Any, split_axis: int) -> list[Array]:
    if kernel.by_channel:
        return np.split(values, len(kernel.taps), split_axis)
    if (
        values.size > _PART_ELEMENTS
        and values.ndim > kernel.ndim
        and (axes is None or 0 not in np.mod(axes, values.ndim))
    ):
        step = max(1, _PART_ELEMENTS // math.prod(values.shape[1:]))
        return [values[start : start + step] for start in range(0, len(values), step)]
    return [values]


def _parts(
    values: Array, weights: Array | None, kernel: Kernel, axes: Any, split_axis: int
) -> list[_Part]:
    split = partial(_slices, kernel=kernel, axes=axes, split_axis=split_axis)
    own_weights = repeat(None) if weights is None else split(weights)
    own_taps = kernel.taps if kernel.by_channel else repeat(kernel.taps)
    return list(map(_Part, split(values), own_weights, own_taps))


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
    """The data that the signal has to account for, with NaN for the samples that are left out."""
    y = part.values if result.baseline is None else part.values - result.baseline
    return y if part.weights is None else np.where(part.weights > 0, y, np.nan)


def _output_paths(options: Options) -> dict[str, Path]:
    """By the attribute of a result that each holds."""
    if options.save_baseline and not options.baseline:
        raise ValueError("--save-baseline needs --baseline, which says what kind to fit.")
    paths = {"x": options.output, "std": options.std, "baseline": options.save_baseline}
    return {name: path for name, path in paths.items() if path}


def _run(options: Options) -> None:
    paths = _output_paths(options)
    targets = [*paths.values(), *filter(None, [options.plot])]
    files.require_writable(targets, input_paths(options))
    for path in paths.values():
        files.suffix_of(path)
    picture = Picture(options.plot) if options.plot else None
    data = options.input.read(options, gaps=options.gaps)
    files.require_writable(targets, data.companions)
    if not options.gaps:
        require_finite(data.values, str(options.input.path), advice="Replace it, or pass --gaps.")
    require_plausible_noise(options.noise_std, data)
    kernel = read_kernel(options, data, options.origin == ["auto"] and options.mode == "same")
    axes = options.axes or data.signal_axes(kernel.ndim)
    solve = partial(
        deconvolve,
        origin=_origin(options.origin, kernel),
        axes=axes,
        mode=options.mode,
        progress=shows_progress(),
        **model_arguments(options, partial(_signals_like, data, kernel.ndim, options), kernel.ndim),
    )
    row_order = slice(None, None, -1 if _runs_backwards(data, kernel) else 1)
    split_axis = (data.channel_axis or 0) if kernel.by_channel else 0
    signal_axes = _signal_axes(data, kernel, axes)
    weights = read_weights(options, data, signal_axes)
    weights = None if weights is None else weights[row_order]
    parts = _parts(data.values[row_order], weights, kernel, axes, split_axis)

    choices = []
    with ExitStack() as scratch:
        spools = {name: scratch.enter_context(files.spool_beside(paths[name])) for name in paths}
        for part in track(parts) if len(parts) > 1 else parts:
            mask = ~np.isnan(part.values) if options.gaps else None
            result = solve(Y=part.values, kernel=part.taps, mask=mask, weights=part.weights)
            if options.std and result.std is None:
                raise ValueError(f"--std is not available: {result.method} gives a point estimate.")
            report_blank_result(result.x, _explained(part, result), part.taps, axes, data)
            for name, spool in spools.items():
                spool.append(np.moveaxis(getattr(result, name), split_axis, 0))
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
                np.moveaxis(spool.joined(), 0, split_axis)[row_order],
                # A spread of light has no sRGB value.
                replace(settings, linear=False) if name == "std" else settings,
            )
            for name, spool in spools.items()
        }
        files.write(outputs, data)
    print(f"Wrote {options.output}: {headline}", *details, sep="\n  ")
