"""Reads a column's cells as numbers."""

import re
from contextlib import suppress

import numpy as np

from ...arrays import Array
from ..options import TableOptions
from .column import Column
from .vocabulary import is_missing, is_number, is_value, respelled

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_HUNDREDS = re.compile(r"[+-]?\d{3}")
_OTHER_SIGN = {".": ",", ",": "."}


def _may_group_thousands(sign: str, columns: list[Column], separator: str) -> bool:
    signed = [column for column in columns if any(sign in cell for cell in column.sample)]
    cells = [cell for column in signed for cell in column.sample]
    if not cells or not all(_GROUPED.fullmatch(cell) for cell in cells if sign in cell):
        return False
    # Where the sign is not the usual one beside this separator, the pattern alone is doubt enough.
    return (sign == "," and separator != ";") or any(map(_HUNDREDS.fullmatch, cells))


def find_decimal_sign(columns: list[Column], separator: str, options: TableOptions) -> str:
    if options.decimal or options.thousands in _OTHER_SIGN:
        return options.decimal or _OTHER_SIGN[options.thousands or ","]
    numeric = [column for column in columns if any(map(is_number, column.sample))]
    cells = [cell for column in numeric for cell in column.sample]
    sign = max(".,", key=lambda sign: sum(sign in cell for cell in cells))
    if _may_group_thousands(sign, numeric, separator):
        example = next(cell for cell in cells if sign in cell)
        raise ValueError(
            f"the {sign!r} in {example!r} could be a decimal sign or a thousands separator. Pass "
            f"{options.flag('decimal')} {sign} or {options.flag('thousands')} {sign} to say which."
        )
    return sign


class NumberFormat:
    def __init__(self, decimal: str, options: TableOptions) -> None:
        self.decimal = decimal
        self.options = options
        self._parsed: dict[int, Array] = {}  # By column.

    def _plain(self, cells: Array) -> Array:
        """As Python writes numbers. What it would accept but a table may not hold is spoiled."""
        thousands = self.options.thousands or ""
        for mark in " \u00a0\u202f" if thousands == " " else thousands:
            cells = np.strings.replace(cells, mark, "")
        if self.decimal == ",":
            cells = np.strings.replace(np.strings.replace(cells, ".", "!"), ",", ".")
        return np.strings.replace(cells, "_", "!")

    def is_numeric(self, column: Column) -> bool:
        if any(map(is_number, column.sample)):
            return True
        return any(map(is_number, self._plain(np.array(column.sample, np.dtypes.StringDType()))))

    def read(self, column: Column, gaps: bool | None = None) -> Array:
        """Every cell must be a finite number or, with `gaps`, missing. `gaps` is None where the
        user cannot allow them."""
        if column.index not in self._parsed:
            self._parsed[column.index] = _parsed(self._plain(column.cells))
        values = self._parsed[column.index]
        wrong = np.isinf(values) if gaps else ~np.isfinite(values)
        if wrong.any():
            raise self.error(column, int(np.argmax(wrong)), "a number", gaps)
        return values

    def error(
        self, column: Column, row: int, expected: str, gaps: bool | None = None
    ) -> ValueError:
        """Names a cell that cannot be read, and the options that may explain it."""
        flag = self.options.flag
        text = column.cells[row].strip()
        rows_after = len(column.cells) - row
        advice = ["Mend it"]
        if is_missing(text) or text.lower() == "nan":
            if gaps is False:
                advice.append("pass --gaps if the sample is missing")
        elif re.fullmatch(r"[+-]?\d[\d.,'\s]*", text):
            advice.append(f"give the {flag('decimal')} and {flag('thousands')} signs")
        elif not column.is_mostly(is_value):
            advice.append(f"name the signals with {flag('columns')}")
        if row < rows_after:
            advice.append(
                f"mark a title or header with {flag('skip-rows')} or {flag('header-rows')}"
            )
        else:
            advice.append(f"leave a footer out with {flag('skip-footer')} {rows_after}")
        found = column.cell_at(row) + (f", which is not {expected}" if text else "")
        return ValueError(f"{found}. {', or '.join(advice)}.")


def _parsed(cells: Array) -> Array:
    try:
        return cells.astype(np.float64)
    except ValueError:
        return np.fromiter(map(_number_or_mark, cells), np.float64, len(cells))


def _number_or_mark(cell: str) -> float:
    """NaN marks a missing cell, and infinity one that cannot be read."""
    with suppress(ValueError):
        return float(respelled(cell))
    return np.nan if is_missing(cell.strip()) else np.inf
