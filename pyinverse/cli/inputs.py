"""File arguments, and the options that say how to read them."""

import argparse
import codecs
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from .. import files
from .support import Options, count

_KERNEL_PREFIX = "--kernel-"
_SIGN_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Source:
    """FILE, or FILE:NAME for one array of a file that holds several."""

    path: Path
    key: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Source":
        name, _, key = text.rpartition(":")
        is_named = name.lower().endswith(files.CONTAINER_SUFFIXES)
        return cls(Path(name), key) if is_named else cls(Path(text))

    def read(
        self,
        options: Options,
        role: files.Role = "signal",
        gaps: bool | None = None,
        allows_complex: bool = False,
    ) -> files.Recording:
        linear = role == "signal" and getattr(options, "linear", False)
        table = _table_options(options, role)
        return files.read(
            self.path, files.Options(self.key, role, table, gaps, linear, allows_complex)
        )


def _table_options(options: Options, role: files.Role) -> files.TableOptions:
    names = [field.name for field in fields(files.TableOptions) if field.name != "prefix"]
    if role == "signal":
        return files.TableOptions(**{name: getattr(options, name) for name in names})
    own = {name: getattr(options, f"kernel_{name}") for name in names}
    if own["decimal"] is None and own["thousands"] is None:
        own["decimal"] = options.decimal
    return files.TableOptions(**own, prefix=_KERNEL_PREFIX)


def _sign(text: str) -> str:
    sign = _SIGN_WORDS.get(text, text)
    if len(sign) != 1 or sign.isalnum() or sign in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one punctuation mark, tab or space")
    return sign


def _encoding(text: str) -> str:
    try:
        codecs.lookup(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known encoding") from None
    return text


_TABLE_OPTIONS: list[tuple[str, dict[str, Any], str]] = [
    ("columns", {"metavar": "A,B"}, "the signals, by name or number from 1, or 'all'"),
    ("time-column", {"metavar": "A,B"}, "the axis, by name or number from 1, or 'none'"),
    ("skip-rows", {"type": count, "metavar": "N"}, "lines of title to leave out"),
    ("header-rows", {"type": count, "metavar": "N"}, "rows of header after those; 0 for none"),
    ("skip-footer", {"type": count, "metavar": "N"}, "rows to leave out at the end"),
    ("separator", {"type": _sign, "metavar": "SIGN"}, "between cells; also 'tab' or 'space'"),
    ("decimal", {"choices": (".", ","), "metavar": "SIGN"}, "the decimal sign"),
    ("thousands", {"type": _sign, "metavar": "SIGN"}, "the thousands separator"),
    ("encoding", {"type": _encoding, "metavar": "NAME"}, "of the text (default utf-8)"),
]


def add_file_options(
    parser: argparse.ArgumentParser, writes_signals: bool = True, reads_kernel: bool = True
) -> None:
    add = parser.add_argument_group(
        "files",
        f"Formats: {' '.join(files.SUFFIXES)}.\n"
        "FILE:NAME picks an array of an NPZ, MAT, HDF5 or FITS file.",
    ).add_argument
    if writes_signals:
        add("--clip", action="store_true", help="let an integer format clip")
    add("--linear", action="store_true", help="decode sRGB pictures, and work in linear light")

    summary = "These settle what a table leaves uncertain."
    if reads_kernel:
        summary += f"\nEach has a twin for a kernel or matrix, such as {_KERNEL_PREFIX}columns."
    add = parser.add_argument_group("tables", summary).add_argument
    for name, settings, explanation in _TABLE_OPTIONS:
        add(f"--{name}", help=explanation, **settings)
        if reads_kernel:
            add(_KERNEL_PREFIX + name, help=argparse.SUPPRESS, **settings)


def output_options(options: Options, ndim: int) -> files.Options:
    return files.Options(linear=options.linear, clip=options.clip, ndim=ndim)


def input_paths(options: Options) -> list[Path]:
    values = [
        item
        for value in vars(options).values()
        for item in (value if isinstance(value, list) else [value])
    ]
    return [value.path for value in values if isinstance(value, Source)]
