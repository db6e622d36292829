"""From a table's text to rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ..options import TableOptions
from .vocabulary import is_missing, is_number

WHITESPACE = " "
_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_ONE_COLUMN = ";"  # Cuts neither a decimal comma nor a name of several words.
_COMMENT = re.compile(r"\s*[#%]+(\s|$)")
_OPENING_COMMENT = re.compile(r"[#%]+[^\W\d]")
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 17  # Past this, fewer lines are sampled.
_WIDE_SAMPLE_LINES = 20
_BLOCK_CELLS = 1 << 15
_DECIMAL_COMMA = re.compile(r"[+-]?\d+(,\d+([eE][+-]?\d+)?)?")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def words(self) -> list[str]:
        return [cell.strip() for cell in self.cells]


def read_lines(path: Path, options: TableOptions) -> tuple[list[str], dict[int, str]]:
    """The lines, with those that are skipped or comments left empty; and the comments by line."""
    try:
        with path.open(encoding=options.encoding or "utf-8-sig") as file:
            lines = file.readlines()
    except UnicodeError:
        raise ValueError(
            f"it is not {options.encoding or 'UTF-8'} text. Save it as CSV UTF-8, or pass "
            f"{options.flag('encoding')}, such as cp1252 or utf-16."
        ) from None
    skipped = min(options.skip_rows or 0, len(lines))
    lines[:skipped] = [""] * skipped
    comments = {}
    opening = True
    for index, line in enumerate(lines):
        # Further down, a mark with no space after it may start a label or a spreadsheet's error.
        is_opening_comment = opening and _OPENING_COMMENT.match(line)
        if _COMMENT.match(line) or (
            is_opening_comment and not is_missing(re.split(r"[\s,;|]", line)[0])
        ):
            comments[index + 1] = line.strip()
            lines[index] = ""
        elif opening and line.strip():
            opening = False
    return lines, comments


def split(lines: Iterable[str], separator: str, strict: bool = True) -> Iterator[Row]:
    """The rows that are not empty."""
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    else:
        lines = ("" if line.isspace() else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for cells in reader:
            # A lone "" is how CSV writers mark an empty cell in a table of one column.
            if "".join(cells).strip() or cells == [""]:
                yield Row(start, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"the quotes on line {start} do not pair up ({error}).") from None


def last_lines(lines: list[str]) -> list[str]:
    """A sample of the data, clear of any title."""
    sample = list(islice(filter(str.strip, reversed(lines)), _SAMPLE_LINES))
    is_wide = sum(map(len, sample)) > _SAMPLE_CHARACTERS
    return sample[: _WIDE_SAMPLE_LINES if is_wide else None][::-1]


def _is_one_column_of_decimal_commas(lines: list[str], options: TableOptions) -> bool:
    """Whether lines such as 1,5 are one number each. Stops if they could as well be two."""
    texts = [line.strip() for line in lines if line.strip()]
    start = next((i for i, text in enumerate(texts) if _DECIMAL_COMMA.fullmatch(text)), None)
    if start is None or options.decimal == "." or (start and "," in texts[start - 1]):
        return False
    data = texts[start : len(texts) - (options.skip_footer or 0)]
    if not all(_DECIMAL_COMMA.fullmatch(text) or is_missing(text) for text in data):
        return False
    if any(re.search(r",0\d", text) for text in data):
        return True
    flag = options.flag("decimal")
    example = next((text for text in data if "," in text), data[0])
    raise ValueError(
        f"{example!r} could be one number with a decimal comma, or two columns. "
        f"Pass {flag} , or {flag} . to say which."
    )


def find_separator(lines: list[str], options: TableOptions) -> str:
    """The first that cuts most lines of numbers into several cells."""
    if options.separator:
        return options.separator
    sample = last_lines(lines)
    cut = {}
    for separator in _SEPARATORS:
        rows = [row.words for row in split(sample, separator, strict=False)]
        cut[separator] = [row for row in rows if len(row) > 1 and any(map(is_number, row))]
    is_quoted = any('"' in line for line in sample)
    spaced_numbers = sum(all(map(is_number, row)) for row in cut[WHITESPACE])
    commas_are_in_numbers = "," in (options.decimal, options.thousands) and not is_quoted
    if commas_are_in_numbers or 2 * spaced_numbers > len(cut[","]):
        del cut[","]
    uncut = sum(is_number(line.strip().strip('"')) and "," not in line for line in sample)
    most = max(uncut, *map(len, cut.values()))
    separator = next((s for s, rows in cut.items() if 2 * len(rows) > most), _ONE_COLUMN)
    if separator == "," and _is_one_column_of_decimal_commas(lines, options):
        return _ONE_COLUMN
    return separator


def as_grid(rows: Iterator[Row], width: int) -> tuple[Array, Array, Row | None]:
    """The cells as one compact array, the line of each row, and the first row that is too wide."""
    blocks: list[Array] = [np.empty((0, width), np.dtypes.StringDType())]
    lines = [np.empty(0, int)]
    too_wide = None
    while block := list(islice(rows, max(1, _BLOCK_CELLS // width))):
        for row in block:
            if len(row.cells) != width:
                if too_wide is None and any(row.words[width:]):
                    too_wide = Row(row.line, row.cells.copy())
                row.cells[:] = (row.cells + [""] * width)[:width]
        blocks.append(np.array([row.cells for row in block], np.dtypes.StringDType()))
        lines.append(np.array([row.line for row in block]))
    return np.concatenate(blocks), np.concatenate(lines), too_wide
