"""From a table's text to rows of cells: its separator, decimal sign and header."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

_SEPARATORS = ("\t", ";", "|", ",", " ")
_NUMBER = re.compile(
    r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?|[+-]?(nan|inf|infinity)", re.IGNORECASE
)
_DAMAGED = re.compile(
    r"n/?a|null|none|-+|\?|#[A-Z/0]+[!?]?|\D{0,9}\d+[.,]\d+\D{0,4}", re.IGNORECASE
)
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Row = tuple[int, list[str]]  # The line's number, and its cells.


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


@dataclass(frozen=True)
class Cells:
    header: list[str] | None
    rows: list[Row]
    separator: str
    decimal: str


def _split(lines: list[str], separator: str) -> list[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip().replace("−", "-") for cell in row]) for row in reader)
    return [
        (line, row)
        for line, row in rows
        if (any(row) or lines[line - 1] == '""') and not re.match(r"#($|[ #a-z])", row[0])
    ]


def _separator(lines: list[str], decimal: str | None) -> str:
    """The first that cuts the last lines into several cells, with numbers among them."""
    tail = [line for line in lines[-200:] if line.strip()][-50:]
    for separator in _SEPARATORS:
        rows = [row for _, row in _split(tail, separator)]
        cut = sum(len(row) > 1 and any(map(is_number, row)) for row in rows)
        if separator == "," and decimal == "," and not any('"' in line for line in tail):
            continue
        if cut and cut >= sum(any(map(is_number, row)) for row in rows) / 2:
            return separator
    return ";"


def _is_text(row: list[str]) -> bool:
    """A damaged value, such as n/a, does not make a row of data a header."""
    return any(row) and not any(is_number(cell) or _DAMAGED.fullmatch(cell) for cell in row)


def _width(row: list[str]) -> int:
    return max((i for i, cell in enumerate(row) if cell), default=0) + 1


def _split_header(rows: list[Row]) -> tuple[list[str] | None, list[Row]]:
    patterns = [tuple(i for i, cell in enumerate(row) if is_number(cell)) for _, row in rows]
    if not any(patterns):
        raise ValueError("it has no row of numbers.")
    # The data starts with its first usual row, or with the damaged rows of its width before that.
    start = patterns.index(Counter(filter(None, patterns)).most_common(1)[0][0])
    width = _width(rows[start][1])
    while start and not _is_text(rows[start - 1][1]) and len(rows[start - 1][1]) >= width:
        start -= 1
    first = rows[start][1]
    counted, later = [cell for cell in first if cell], rows[start + 1 :][:5]
    fractional = any(not cell.lstrip("-").isdecimal() for _, row in later for cell in row if cell)
    if counted == list(map(str, range(len(counted)))) and fractional and len(first) > 1:
        start += 1  # The column numbers that pandas writes.
    named = [row for _, row in rows[:start] if len(row) >= width and row[width - 1]]
    named = [row for row in named if _is_text(row)] or named
    # Of two such rows the second gives units, unless there is one column and the first is a title.
    return (named[-1 if width == 1 else -min(2, len(named))] if named else None), rows[start:]


def _one_column_of_decimal_commas(
    header: list[str] | None, rows: list[Row], lines: list[str]
) -> bool:
    cells = [row for _, row in rows]
    if not all(
        len(row) <= 2 and re.fullmatch(r"[+-]?\d+(,\d+([eE][+-]?\d+)?)?", ",".join(row))
        for row in cells
    ):
        return False
    if header is not None or any(re.search(r",\s|\"", lines[line - 1]) for line, _ in rows):
        return False
    if len({len(row) for row in cells}) > 1 or any(re.match(r"0\d", row[-1]) for row in cells):
        return True
    raise ValueError(
        f"line {rows[0][0]}, {','.join(cells[0])!r}, could be one number with a decimal comma or "
        "two columns. Pass --decimal , or --decimal . to say which."
    )


def _decimal_sign(rows: list[Row], separator: str) -> str:
    numbers = [(line, cell) for line, row in rows for cell in row if is_number(cell)]
    commas = [(line, cell) for line, cell in numbers if "," in cell]
    if not commas:
        return "."
    mixed = any("." in cell for _, cell in numbers)
    if mixed or (
        separator != ";" and all(_COULD_BE_THOUSANDS.fullmatch(cell) for _, cell in commas)
    ):
        raise ValueError(
            f"the comma in {commas[0][1]!r} on line {commas[0][0]} could be a decimal sign or a "
            "thousands separator. Save the table without the latter, or pass --decimal."
        )
    return ","


def parse_cells(text: str, decimal: str | None) -> Cells:
    lines = unicodedata.normalize("NFKC", text).splitlines()
    separator = _separator(lines, decimal)
    header, rows = _split_header(_split(lines, separator))
    if separator == "," and decimal is None and _one_column_of_decimal_commas(header, rows, lines):
        return parse_cells(text, ",")
    return Cells(header, rows, separator, decimal or _decimal_sign(rows, separator))
