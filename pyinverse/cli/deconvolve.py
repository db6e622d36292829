"""The command deconvolve."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..arrays import Array, require_finite
from ..inference import Result, deconvolve
from .inputs import Source, add_file_options, input_paths, output_options
from .kernels import Kernel, add_kernel_options, read_kernel
from .model import add_model_options, model_arguments
from .sampling import require_same_steps
from .scale import report_blank_result, require_plausible_noise
from .support import Options, add_command, shows_progress, track

_PART_ELEMENTS = 1 << 24  # A larger batch is read, fitted and written in parts.


def add_commands(commands: Any) -> None:
    example = "deconvolve recording.wav --kernel room.wav -o dry.wav"
    parser = add_command(commands, "deconvolve", _run, "undo a known blur or echo", example)
    add = parser.add_argument
    add("input", type=Source.parse, metavar="IN", help="a table has one signal a column")
    add("--kernel", "-k", type=Source.parse, required=True, metavar="K", help="1-D, 2-D or 3-D")
    add("--output", "-o", type=Path, required=True, metavar="OUT")
    add("--std", type=Path, metavar="FILE", help="also write the standard deviation")
    add(
        "--mode",
        choices=("same", "valid", "full"),
        default="same",
        help="full: IN holds the whole response",
    )
    add("--origin", nargs="+", default=["auto"], help="center, causal, or the tap at lag 0")
    add("--axes", type=int, nargs="+", help="the axes of IN that the kernel runs along")
    add("--gaps", action="store_true", help="take NaN and empty cells as missing samples")
    add_model_options(parser)
    add_kernel_options(parser)
    add_file_options(parser)


@dataclass(frozen=True)
class _Part:
    """A slice of the data that is fitted by itself."""

    values: Array
    taps: Array


def _parts(values: Array, kernel: Kernel, axes: Any, split_axis: int) -> Iterator[_Part]:
    if kernel.by_channel:
        channels = np.split(values, len(kernel.taps), split_axis)
        yield from map(_Part, channels, kernel.taps)
    elif (
        values.size > _PART_ELEMENTS
        and values.ndim > kernel.ndim
        and (axes is None or 0 not in np.mod(axes, values.ndim))
    ):
        step = max(1, _PART_ELEMENTS // math.prod(values.shape[1:]))
        for start in range(0, len(values), step):
            yield _Part(values[start : start + step], kernel.taps)
    else:
        yield _Part(values, kernel.taps)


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


def _estimates(result: Result, with_std: bool) -> list[Array]:
    if not with_std:
        return [result.x]
    if result.std is None:
        raise ValueError(f"--std is not available: {result.method} gives a point estimate.")
    return [result.x, result.std]


def _run(options: Options) -> None:
    paths = [options.output, *filter(None, [options.std])]
    files.require_writable(paths, input_paths(options))
    for path in paths:
        files.suffix_of(path)
    data = options.input.read(options, gaps=options.gaps)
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
    parts = list(_parts(data.values[row_order], kernel, axes, split_axis))

    with ExitStack() as scratch:
        spools = [scratch.enter_context(files.spool_beside(path)) for path in paths]
        for part in track(parts) if len(parts) > 1 else parts:
            mask = ~np.isnan(part.values) if options.gaps else None
            result = solve(Y=part.values, kernel=part.taps, mask=mask)
            report_blank_result(result.x, part.values, part.taps, axes, data)
            for spool, estimate in zip(spools, _estimates(result, bool(options.std)), strict=True):
                spool.append(np.moveaxis(estimate, split_axis, 0))
        x, *std = (np.moveaxis(spool.joined(), 0, split_axis)[row_order] for spool in spools)
        settings = output_options(options, kernel.ndim)
        outputs = {options.output: (x, settings)}
        if std:  # A spread of light has no sRGB value.
            outputs[options.std] = std[0], replace(settings, linear=False)
        files.write(outputs, data)
    print(f"Wrote {options.output}: {_summary(result)}")


def _summary(result: Result) -> str:
    levels = np.atleast_1d(result.noise.std)
    noise = f"{levels.min():.3g}" + (
        f" to {levels.max():.3g}" if levels.min() < levels.max() else ""
    )
    return f"method {result.method}, origin {result.diagnostics['origin']}, noise std {noise}"
