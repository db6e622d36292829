"""What a user may say about a file, where the file itself does not."""

from dataclasses import dataclass, field
from typing import Literal

Role = Literal["signal", "kernel", "matrix"]


@dataclass(frozen=True)
class TableOptions:
    """None leaves a question to the reader, which stops where the answer is not certain."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    skip_rows: int | None = None
    header_rows: int | None = None
    skip_footer: int | None = None
    time_column: str | None = None  # Names or numbers from 1, with commas between, or "none".
    columns: str | None = None  # The signals, in the same form.
    prefix: str = "--"  # How the command line's options for this table start.

    def flag(self, name: str) -> str:
        return self.prefix + name


@dataclass(frozen=True)
class Options:
    key: str | None = None  # Which array of a file that holds several.
    role: Role = "signal"
    table: TableOptions = field(default_factory=TableOptions)
    gaps: bool | None = None  # Whether a table may miss samples; None if there is no such option.
    linear: bool = False  # Whether a picture is sRGB, and the work is done in linear light.
    allows_complex: bool = False
    clip: bool = False  # Whether an integer format may cut off what it cannot hold.
    ndim: int = 1  # Of one signal in the values that are written.
