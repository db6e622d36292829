"""The command deconvolve."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..arrays import Array, require_finite
from ..covariances import IsotropicCov, StationaryCov
from ..inference import Result, deconvolve
from ..inference.noise import CRITERIA
from ..inference.problem import NOISE_FAMILIES
from ..priors import GaussianPrior, TotalVariation
from ..storage import load
from .inputs import (
    Source,
    add_file_options,
    as_source_of,
    file_options,
    input_paths,
    kernel_of,
    require_same_rate,
)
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
    add("--bounds", type=float, nargs=2, metavar=("LOW", "HIGH"), help="such as 0 inf")
    add("--gaps", action="store_true", help="take NaN as missing samples")
    add(
        "--criterion", choices=CRITERIA, default="likelihood", help="sets a fitted prior's strength"
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--prior",
        type=Source.parse,
        metavar="FILE",
        help="a saved prior, or tv for total variation",
    )
    add(
        "--examples",
        type=Source.parse,
        nargs="+",
        metavar="FILE",
        help="clean signals to learn from",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--noise", choices=NOISE_FAMILIES, default="auto", help="the family to estimate")
    add("--noise-std", type=float, metavar="STD", help="of white noise; full scale is 1")
    add("--noise-sample", type=Source.parse, metavar="FILE", help="a stretch of pure noise")
    add_file_options(parser)


def _model(options: Options, recording: files.Recording, ndim: int) -> tuple[Any, Any]:
    def signals(source: Source) -> Array:
        other = source.read(options)
        require_same_rate(recording, other, str(source.path))
        return other.signals(ndim)

    prior: Any = None
    if options.prior:
        prior = TotalVariation() if str(options.prior.path) == "tv" else load(options.prior.path)
    elif options.examples:
        prior = GaussianPrior.fit(
            [signals(source) for source in options.examples], ndim, "stationary"
        )
    if options.noise_sample:
        return prior, StationaryCov.fit(signals(options.noise_sample), ndim)
    return prior, options.noise if options.noise_std is None else IsotropicCov(
        std=options.noise_std
    )


def _parts(values: Array, taps: Array, axes: Any, by_channel: bool) -> Iterator[tuple[Any, Array]]:
    """(index into the data, kernel)."""
    if by_channel:
        yield from ((np.s_[:, c : c + 1], taps[:, c]) for c in range(taps.shape[1]))
    elif (
        values.size > _PART_ELEMENTS
        and values.ndim > taps.ndim
        and (axes is None or 0 not in np.mod(axes, values.ndim))
    ):
        step = max(1, _PART_ELEMENTS // math.prod(values.shape[1:]))
        yield from ((np.s_[start : start + step], taps) for start in range(0, len(values), step))
    else:
        yield np.s_[...], taps


def _run(options: Options) -> None:
    files.require_writable([options.output, options.std], input_paths(options))
    for path in filter(None, (options.output, options.std)):
        files.suffix_of(path)
    recording, kernel = options.input.read(options), options.kernel.read(options, main=False)
    require_same_rate(recording, kernel, "The kernel")
    values, taps = recording.values, kernel_of(kernel)
    if recording.kind == "image" and taps.ndim == 1 and kernel.details.get("row") is False:
        taps = taps[:, None]  # A column of taps is a vertical blur.
    by_channel = taps.ndim == 2 and "audio" in (kernel.kind, recording.kind)
    if by_channel and taps.shape[1:] != values.shape[1:]:
        raise ValueError(
            f"The kernel has {taps.shape[1]} channels. Give one, or one for each of the input's."
        )
    if not options.gaps:
        require_finite(values, str(options.input.path), advice="Replace it, or pass --gaps.")
    ndim = 1 if by_channel else taps.ndim
    axes, origin = options.axes or recording.signal_axes(ndim), options.origin
    origin = origin[0] if origin[0].isalpha() else [int(index) for index in origin]
    prior, noise = _model(options, recording, ndim)
    settings = {"mode": options.mode, "bounds": options.bounds, "criterion": options.criterion}

    parts = list(_parts(values, taps, axes, by_channel))
    with tempfile.TemporaryDirectory(
        dir=options.output.resolve().parent, prefix=".pyinverse-"
    ) as scratch:
        outputs: dict[str, Array] = {}
        for index, own_taps in track(parts) if len(parts) > 1 else parts:
            mask = ~np.isnan(values[index]) if options.gaps else None
            result = deconvolve(
                values[index],
                own_taps,
                prior,
                noise,
                origin,
                axes,
                mask=mask,
                progress=shows_progress(),
                **settings,
            )
            for name in ("x", "std") if options.std else ("x",):
                part = getattr(result, name)
                if part is None:
                    raise ValueError(
                        f"--std is not available: {result.method} gives a point estimate."
                    )
                if name not in outputs:
                    shape = list(part.shape)
                    shape[by_channel] = (
                        values.shape[by_channel] if len(parts) > 1 else shape[by_channel]
                    )
                    outputs[name] = np.lib.format.open_memmap(
                        Path(scratch) / name, "w+", part.dtype, tuple(shape)
                    )
                outputs[name][index] = part
        source = as_source_of(recording, ndim)
        files.write(options.output, outputs["x"], source, file_options(options))
        if options.std:
            plain = replace(
                source, details={k: v for k, v in source.details.items() if k != "alpha"}
            )
            files.write(options.std, outputs["std"], plain, file_options(options))
    print(f"Wrote {options.output}: {_summary(result)}")


def _summary(result: Result) -> str:
    levels = np.atleast_1d(result.noise.std)
    noise = f"{levels.min():.3g}" + (
        f" to {levels.max():.3g}" if levels.min() < levels.max() else ""
    )
    return f"method {result.method}, origin {result.diagnostics['origin']}, noise std {noise}"
