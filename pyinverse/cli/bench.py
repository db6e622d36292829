"""The command bench."""

import argparse
import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from .. import files
from ..arrays import Shape, require_memory
from ..backends import backend_info, configure
from ..backends.config import native_isas
from ..experiments.timing import Contender, alternated_seconds, convolution_peers, copy_floor
from ..experiments.whole_calls import BlurredField
from ..operators import Convolution
from ..text import format_table
from .support import Options, add_command, count, track

_TIME_COLUMNS = ("median ms", "× the first")


def _shape(text: str) -> tuple[int, ...]:
    lengths = tuple(map(count, text.lower().replace(",", "x").split("x")))
    if 0 in lengths:
        raise argparse.ArgumentTypeError(f"{text!r} has a length of zero")
    return lengths


def add_commands(commands: Any) -> None:
    summary = (
        "time a convolution and whole calls of deconvolve, beside the peers that are installed"
    )
    example = "bench --batch 16 --shape 512x512 --taps 27x27 --json times.json"
    add = add_command(commands, "bench", _run, summary, example).add_argument
    add("--batch", type=count, default=4601, help="signals (default %(default)s)")
    add("--shape", type=_shape, default=(500,), help="of a signal, such as 500 or 512x512")
    add("--taps", type=_shape, help="the kernel's shape (default: 500, or 9 an axis)")
    add("--dtype", choices=("float32", "float64"), default="float32")
    add("--only", choices=("convolution", "calls"), help="time only this")
    add("--json", type=Path, metavar="FILE", help="also write the times")


def _run(options: Options) -> None:
    files.require_writable([options.json], [])
    shape = options.shape
    taps = options.taps or ((500,) if len(shape) == 1 else (9,) * len(shape))
    if len(taps) != len(shape) or not options.batch:
        raise ValueError("--taps needs as many axes as --shape, and --batch at least one signal.")
    require_memory(
        8.0 * options.batch * np.prod(np.add(shape, taps), dtype=float),
        "This benchmark",
        "Lower --batch.",
    )
    case = {"batch": options.batch, "shape": shape, "taps": taps, "dtype": options.dtype}
    report: dict[str, Any] = case | {"backend": asdict(backend_info())}
    if options.only != "calls":
        report["seconds"] = _time_convolution(**case)
    if options.only != "convolution":
        report["calls"] = _time_whole_calls(BlurredField.draw(**case))
    if options.json:
        with files.replacing(options.json) as draft:
            draft.write_text(json.dumps(report, indent=1))


def _time_convolution(batch: int, shape: Shape, taps: Shape, dtype: Any) -> dict[str, float]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((batch, *shape), dtype)
    kernel = rng.standard_normal(taps, dtype)
    A = Convolution(kernel, shape)
    expected = A(x)

    def ours(backend: str) -> Any:
        with configure(backend=backend):
            return A(x)

    names = ("native", "numba") if native_isas() else ("numba",)
    contenders: dict[str, Contender] = {f"pyinverse {name}": partial(ours, name) for name in names}
    contenders |= convolution_peers(x, kernel)
    tolerance = 1e3 * np.finfo(x.dtype).eps * abs(expected).max()
    for name, call in track(contenders.items()):
        if abs(np.asarray(call()) - expected).max() > tolerance:
            raise RuntimeError(f"{name} gives another answer than pyinverse.")
    samples = alternated_seconds(contenders | {"copy": copy_floor(x, expected.size)})
    seconds = {name: median(samples[name]) for name in contenders} | {"copy": min(samples["copy"])}
    print(format_table(["Convolution", *_TIME_COLUMNS], _time_rows(seconds)))
    return seconds


def _time_whole_calls(field: BlurredField) -> dict[str, dict[str, float]]:
    """The methods differ, so each one's error stands beside its time."""
    contenders = field.contenders()
    errors = {name: field.error(call()) for name, call in track(contenders.items())}
    seconds = {name: median(own) for name, own in alternated_seconds(contenders).items()}
    rows = [[*row, f"{errors[row[0]]:.3g}"] for row in _time_rows(seconds)]
    print(format_table(["Whole call", *_TIME_COLUMNS, "RMS error"], rows))
    return {name: {"seconds": seconds[name], "error": errors[name]} for name in contenders}


def _time_rows(seconds: dict[str, float]) -> list[list[str]]:
    first = next(iter(seconds.values()))
    return [[name, f"{1e3 * time:.4g}", f"{time / first:.2f}"] for name, time in seconds.items()]
