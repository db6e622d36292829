"""Writes a table, with the input table's header and other columns in their places."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...arrays import Array
from ..options import Options
from ..recording import Recording
from .rows import WHITESPACE
from .table import Table

_BLOCK_CELLS = 1 << 16
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER_CHARACTERS = "0123456789.,:' eE"


def _as_text(cell: str) -> str:
    """A spreadsheet must not run it as a formula. A signed number or time is left as it is."""
    if not cell.startswith(_FORMULA_STARTS):
        return cell
    digits = cell[1:].lower().replace("e-", "").replace("e+", "")
    is_signed = cell[0] in "+-" and not digits.strip(_NUMBER_CHARACTERS)
    return cell if is_signed else f"'{cell}"


def _separator(path: Path, table: Table | None, width: int) -> str:
    suffix = path.suffix.lower()
    if suffix == ".tsv":
        return "\t"
    if table is None:
        return WHITESPACE if suffix == ".dat" else ","
    if suffix == ".csv" and (table.separator.isspace() or width == 1):
        return ";" if table.decimal == "," else ","
    return table.separator


def _as_columns(values: Array, source: Recording, ndim: int) -> Array:
    if values.ndim > 2:
        raise ValueError(
            f"A table cannot hold an array of shape {values.shape}. Write a .npy file."
        )
    is_row = isinstance(source.layout, Table) and source.layout.is_row
    if is_row:
        return values.reshape(1, -1)
    if source.kind == "array" and ndim == 1:
        return values.reshape(-1, values.shape[-1]).T
    return values.reshape(len(values), -1)


def _blocks(
    numbers: Array, places: list[int], carried: dict[int, Array], decimal: str
) -> Iterator[list[list[str]]]:
    """Rows of text, a few at a time."""
    width = len(places) + len(carried)
    step = max(1, _BLOCK_CELLS // width)
    for start in range(0, len(numbers), step):
        rows = slice(start, start + step)
        text = numbers[rows].astype(np.dtypes.StringDType())
        block = np.empty((len(text), width), text.dtype)
        block[:, places] = text if decimal == "." else np.strings.replace(text, ".", decimal)
        for place, cells in carried.items():
            block[:, place] = [_as_text(cell) for cell in cells[rows].tolist()]
        yield block.tolist()


def write_table(path: Path, values: Array, source: Recording, options: Options) -> set[str]:
    numbers = _as_columns(values, source, options.ndim)
    table = source.layout if isinstance(source.layout, Table) else None
    places = list(range(numbers.shape[1]))
    carried: dict[int, Array] = {}
    header: list[list[str]] = []
    if table and len(table.signals) == len(places):
        columns = table.signals
        # A result of another length than the input has no place on the input's axis.
        if len(numbers) == len(table.signals[0].cells):
            carried = {column.index: column.cells for column in table.carried}
            places = [column.index for column in table.signals]
            columns = sorted(table.signals + table.carried, key=lambda column: column.index)
        for row in table.header.rows:
            cells = dict(enumerate(row.cells))
            header.append([_as_text(cells.get(column.index, "")) for column in columns])

    separator = _separator(path, table, len(places) + len(carried))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        if table and header:
            file.write(table.header.comment_mark)
        writer.writerows(header)
        for block in _blocks(numbers, places, carried, table.decimal if table else "."):
            writer.writerows(block)
    return set(source.metadata) if carried else set()
