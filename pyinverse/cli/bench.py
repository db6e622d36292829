"""The command bench."""

import argparse
import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..arrays import require_memory
from ..backends import backend_info, configure
from ..backends.config import native_isas
from ..experiments.timing import convolution_peers, copy_floor, median_seconds
from ..operators import Convolution
from ..text import format_table
from .support import Options, add_command, count, track


def _shape(text: str) -> tuple[int, ...]:
    lengths = tuple(map(count, text.lower().replace(",", "x").split("x")))
    if 0 in lengths:
        raise argparse.ArgumentTypeError(f"{text!r} has a length of zero")
    return lengths


def add_commands(commands: Any) -> None:
    summary = "time a full convolution on each back end, beside the peers that are installed"
    example = "bench --batch 16 --shape 512x512 --taps 27x27 --json times.json"
    add = add_command(commands, "bench", _run, summary, example).add_argument
    add("--batch", type=count, default=4601, help="signals (default %(default)s)")
    add("--shape", type=_shape, default=(500,), help="of a signal, such as 500 or 512x512")
    add("--taps", type=_shape, help="the kernel's shape (default: 500, or 9 an axis)")
    add("--dtype", choices=("float32", "float64"), default="float32")
    add("--json", type=Path, metavar="FILE", help="also write the times")


def _run(options: Options) -> None:
    files.require_writable([options.json], [])
    shape, rng = options.shape, np.random.default_rng(0)
    taps = options.taps or ((500,) if len(shape) == 1 else (9,) * len(shape))
    if len(taps) != len(shape) or not options.batch:
        raise ValueError("--taps needs as many axes as --shape, and --batch at least one signal.")
    require_memory(
        8.0 * options.batch * np.prod(np.add(shape, taps), dtype=float),
        "This benchmark",
        "Lower --batch.",
    )
    x, kernel = (
        rng.standard_normal(size, options.dtype) for size in ((options.batch, *shape), taps)
    )
    A = Convolution(kernel, shape)
    expected = A(x)

    def ours(backend: str) -> Any:
        with configure(backend=backend):
            return A(x)

    names = ("native", "numba") if native_isas() else ("numba",)
    contenders = {f"pyinverse {name}": partial(ours, name) for name in names} | convolution_peers(
        x, kernel
    )
    seconds = {}
    for name, call in track(contenders.items()):
        if (
            abs(np.asarray(call()) - expected).max()
            > 1e3 * np.finfo(x.dtype).eps * abs(expected).max()
        ):
            raise RuntimeError(f"{name} gives another answer than pyinverse.")
        seconds[name] = median_seconds(call)
    seconds["copy"] = median_seconds(copy_floor(x, expected.size))
    first = next(iter(seconds.values()))
    rows = [[name, f"{1e3 * time:.4g}", f"{time / first:.2f}"] for name, time in seconds.items()]
    print(format_table(["", "median ms", "× the first"], rows))
    if options.json:
        case = {"batch": options.batch, "shape": shape, "taps": taps, "dtype": options.dtype}
        with files.replacing(options.json) as draft:
            draft.write_text(
                json.dumps(case | {"backend": asdict(backend_info()), "seconds": seconds}, indent=1)
            )
