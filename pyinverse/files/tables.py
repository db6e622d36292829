"""Tables of text, with one signal a column."""

import csv
import re
import warnings
from pathlib import Path

import numpy as np

from ..arrays import Array
from .cells import Cells, is_number, parse_cells
from .recording import Options, Recording

_AXIS_NAME = re.compile(
    r"(t|n|#|no|nr|idx?|index|row|step|frame|samples?|sample (index|number|no)|date|datetime|time"
    r"|timestamp|time stamp|elapsed|sec(ond)?s?|ms|zeit|temps|tiempo|unnamed: 0)"
    r"([ _]?[(\[].*[)\]]|[ _/]+(in )?(s|ms|us|\u03bcs|ns|sec|seconds|min|h))?",
    re.IGNORECASE,
)
_SHORTEST_RAMP = 5
_SHORTEST_CLIMB = 12


def _numbers(cells: Cells, column: int) -> Array:
    values, other = np.empty(len(cells.rows)), "." if cells.decimal == "," else ","
    for i, (line, row) in enumerate(cells.rows):
        cell = row[column] if column < len(row) else ""
        if not is_number(cell) or other in cell:
            found = f"{cell!r}, which is not a number" if cell else "nothing"
            raise ValueError(f"line {line}, column {column + 1} holds {found}.")
        values[i] = float(cell.replace(",", "."))
    return values


def _even_until(values: Array) -> int:
    """How many of the first values are evenly spaced, allowing for rounding."""
    steps = np.diff(values)
    usual = np.median(steps) if len(steps) else 1
    uneven = ~(abs(steps - usual) <= abs(usual) / 2) | (usual == 0)
    return int(np.argmax(uneven)) + 1 if uneven.any() else len(values)


def _axis_columns(
    cells: Cells, columns: list[int], names: list[str], choice: str | None
) -> list[int]:
    """The columns that say when, or which row, or hold only text, and so are not signals."""
    if choice is not None:
        chosen = [c for c in columns if choice.lower() in (names[c].lower(), str(c + 1))]
        if not chosen and choice.lower() != "none":
            raise ValueError(f"it has no column {choice!r}.")
        return chosen
    found = []
    for column in columns:
        named, leading = (
            _AXIS_NAME.fullmatch(names[column]),
            column == next(c for c in columns if c not in found),
        )
        if not any(is_number(row[column]) for _, row in cells.rows if column < len(row)):
            found += [column]
            continue
        if len(columns) == 1 or not (named or leading):
            continue
        values = _numbers(cells, column)
        ramp = np.linspace(values[0], values[-1], len(values))
        straight = values[-1] != values[0] and abs(values - ramp).max() <= 0.3 * abs(
            ramp[1] - ramp[0]
        )
        rising = bool((np.diff(values) > 0).all())
        if named and not straight and (rising or len(names[column]) > 1):
            line = cells.rows[min(_even_until(values), len(values) - 1)][0]
            raise ValueError(
                f"column {names[column]!r} is not evenly spaced near line {line}, but samples "
                "must be. "
                f"Resample it, pass --time-column {column + 1} to go on, or --time-column none."
            )
        unnamed_index = cells.header is not None and not names[column]
        if straight and (named or unnamed_index or len(values) >= _SHORTEST_RAMP):
            found.append(column)
        elif rising and len(values) >= _SHORTEST_CLIMB:
            raise ValueError(
                f"column {column + 1} only rises, so it may be time. "
                f"Pass --time-column {column + 1}, or --time-column none."
            )
    return found


def read_table(path: Path, options: Options) -> Recording:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"it is not UTF-8 text (byte {error.start}). Save it as CSV UTF-8."
        ) from None
    cells = parse_cells(text, options.decimal)
    columns = sorted({i for _, row in cells.rows for i, cell in enumerate(row) if cell})
    names = (cells.header or []) + [""] * (columns[-1] + 1)
    axes = _axis_columns(cells, columns, names, options.time_column)
    signals = [column for column in columns if column not in axes]
    if not signals:
        raise ValueError("it has no column of signal. Pass --time-column none.")
    for column in axes if options.time_column is None else ():
        label = repr(names[column]) if names[column] else column + 1
        warnings.warn(
            f"Column {label} of {path.name} is time, an index or text, not a signal.", stacklevel=1
        )
    (first, _), (last, _) = cells.rows[0], cells.rows[-1]
    if not axes and last - first >= len(cells.rows):
        warnings.warn(
            f"Empty rows within {path.name} were skipped. Write nan for a missing sample.",
            stacklevel=1,
        )
    values = np.stack([_numbers(cells, column) for column in signals], axis=1)
    details = {
        "names": cells.header and [names[column] for column in axes + signals],
        "axes": [[(row + [""] * column)[column] for _, row in cells.rows] for column in axes],
        "separator": cells.separator,
        "decimal": cells.decimal,
        "row": len(values) == 1,
    }
    # A lone row of numbers is one signal.
    return Recording(values.ravel() if 1 in values.shape else values, "table", details)


def _as_text(cell: str) -> str:
    """A spreadsheet must not run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) and not is_number(cell) else cell


def write_table(path: Path, values: Array, source: Recording, options: Options) -> None:
    if values.ndim > 2:
        raise ValueError(
            f"A table cannot hold an array of shape {values.shape}. Write a .npy file."
        )
    details = source.details if source.kind == "table" else {}
    columns = values.reshape(len(values), -1)
    if source.kind == "array" and "variable" not in source.details and source.details.get("lines"):
        columns = values.reshape(-1, values.shape[-1]).T
    decimal, axes, names = (
        details.get("decimal", "."),
        details.get("axes", []),
        details.get("names"),
    )
    if axes and len(axes[0]) != len(columns):  # The signal is not as long as its observation.
        axes, names = [], names and names[len(axes) :]
    separator = "\t" if path.suffix.lower() == ".tsv" else details.get("separator", ",")
    if path.suffix.lower() == ".csv" and (
        separator in "\t " or (columns.shape[1] + len(axes) == 1)
    ):
        separator = ";" if decimal == "," else ","
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        if names:
            writer.writerow(map(_as_text, names))
        for i, row in enumerate(columns):
            numbers = (str(value).replace(".", decimal) for value in row)
            writer.writerow([*(_as_text(axis[i]) for axis in axes), *numbers])
