"""File arguments, and the operators and signals that they stand for."""

import argparse
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .. import files
from ..arrays import Array
from .support import Options


@dataclass(frozen=True)
class Source:
    """FILE, or FILE:NAME for one array of an NPZ or MAT file."""

    path: Path
    key: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Source":
        name, _, key = text.rpartition(":")
        return cls(Path(name), key) if name.lower().endswith((".npz", ".mat")) else cls(Path(text))

    def read(self, options: Options, main: bool = True) -> files.Recording:
        """--time-column describes the `main` inputs, and not a kernel beside them."""
        chosen = file_options(options)
        return files.read(
            self.path,
            replace(chosen, key=self.key, time_column=chosen.time_column if main else None),
        )


def add_file_options(parser: argparse.ArgumentParser, writes_signals: bool = True) -> None:
    group = parser.add_argument_group(
        "files",
        f"Formats: {' '.join(files.SUFFIXES)}. FILE:NAME picks an array of an NPZ or MAT file.",
    )
    group.add_argument(
        "--decimal", choices=(".", ","), metavar="SIGN", help="a table's decimal sign"
    )
    group.add_argument("--time-column", metavar="COLUMN", help="its name or number, or 'none'")
    if writes_signals:
        group.add_argument("--clip", action="store_true", help="let an integer format clip")


def file_options(options: Options) -> files.Options:
    return files.Options(
        None, options.decimal, options.time_column, getattr(options, "clip", False)
    )


def input_paths(options: Options) -> list[Path]:
    values = [
        item
        for value in vars(options).values()
        for item in (value if isinstance(value, list) else [value])
    ]
    return [value.path for value in values if isinstance(value, Source)]


def require_same_rate(first: files.Recording, second: files.Recording, name: str) -> None:
    rates = first.details.get("rate"), second.details.get("rate")
    if None not in rates and rates[0] != rates[1]:
        raise ValueError(
            f"{name} is at {rates[1]} Hz, and the input at {rates[0]} Hz. Resample one."
        )


def kernel_of(recording: files.Recording) -> Array:
    """An audio kernel keeps its channels, as columns."""
    taps = np.asarray(recording.values, np.float64)
    if recording.kind != "image":
        return taps
    axis = recording.details["channel_axis"]
    taps = taps if axis is None else taps.mean(axis=axis)
    if recording.details["dtype"].kind != "f" and taps.sum():
        warnings.warn(
            "The kernel is a picture, which has no scale: it is scaled to sum 1.", stacklevel=1
        )
        return taps / taps.sum()
    return taps


def as_source_of(recording: files.Recording, ndim: int) -> files.Recording:
    """Notes that a plain array's signals are rows, so that a table can make them columns."""
    return replace(recording, details=recording.details | {"lines": ndim == 1})
