"""Reads a table. Every row is used, or is named in a notice or an error."""

import re
from itertools import dropwhile
from pathlib import Path

import numpy as np

from ...arrays import Array
from ..notices import listed, notify
from ..options import Options, TableOptions
from ..recording import Recording
from .axis import checked_axis
from .column import Column
from .header import Head, find_head
from .numbers import NumberFormat, find_decimal_sign
from .roles import assign_roles
from .rows import as_grid, find_separator, read_lines, split
from .table import Table

_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum(me)?|gesamt|mean|average|avg|median|std|min|max|count)\W*", re.I
)
_FOOTER_ROWS = 5  # How far from the end a row of totals is looked for.
_TOTAL_TOLERANCE = 1e-3  # Relative. A total may be rounded, or be summed before its terms were.
_FEWEST_TERMS = 8  # With fewer rows, the last is their sum by chance too often.


def _columns(lines: list[str], head: Head, separator: str, options: TableOptions) -> list[Column]:
    last_above = max((row.line for row in head.titles + head.header.rows), default=0)
    rows = dropwhile(lambda row: row.line <= last_above, split(lines, separator))
    cells, numbers, too_wide = as_grid(rows, head.width)
    count = len(cells) - (options.skip_footer or 0)
    if count <= 0:
        raise ValueError("it has no row of numbers.")
    if too_wide and too_wide.line <= numbers[count - 1]:
        raise ValueError(
            f"line {too_wide.line} has {len(too_wide.cells)} cells, and the other rows have "
            f"{head.width}. Mend it, give the {options.flag('separator')}, or leave it out with "
            f"{options.flag('skip-rows')} or {options.flag('skip-footer')}."
        )
    header = head.header
    return [
        Column(i, header.name(i), header.unit(i), cells[:count, i], numbers[:count])
        for i in range(head.width)
    ]


def _summary_rows(values: Array, carried: list[Column]) -> int:
    """How many of the last rows look like totals, by their label or by their values."""
    for column in carried:
        last = [cell.strip() for cell in column.cells[-_FOOTER_ROWS:].tolist()]
        for place, label in enumerate(last):
            if _SUMMARY.fullmatch(label) and np.count_nonzero(column.cells == label) == 1:
                return len(last) - place
    if len(values) <= _FEWEST_TERMS:
        return 0
    is_sum = np.isclose(values[-1], np.nansum(values[:-1], axis=0), _TOTAL_TOLERANCE, 0)
    stands_out = abs(values[-1]) > abs(np.nan_to_num(values[:-1])).max(axis=0)
    return int(is_sum.all() and stands_out.any())


def _require_no_footer(values: Array, table: Table, options: TableOptions) -> None:
    count = _summary_rows(values, table.carried) if options.skip_footer is None else 0
    if count:
        flag = options.flag("skip-footer")
        raise ValueError(
            f"line {table.signals[0].lines[-count]} looks like a row of totals. Pass "
            f"{flag} {count} to leave the footer out, or {flag} 0 if it is data."
        )


def _report(name: str, table: Table, left_out: list[int], options: TableOptions) -> None:
    """Says what was decided without being told."""
    if left_out:
        notify(f"Line {listed(left_out)} of {name} is a title or a comment, and is left out.")
    carried = [column for column in table.carried if column.sample]
    if carried and options.columns is None and (options.time_column is None or len(carried) > 1):
        notify(f"Column {listed(carried)} of {name} is time, an index or text, not a signal.")
    lines = table.signals[0].lines
    skipped = sorted(set((lines[:-1][np.diff(lines) > 1] + 1).tolist()) - set(left_out))
    if skipped and table.axis is None:
        notify(
            f"Line {listed(skipped)} of {name} is empty, and is skipped. "
            "Write nan for a missing sample."
        )


def read_table(path: Path, options: Options) -> Recording:
    lines, comments = read_lines(path, options.table)
    separator = find_separator(lines, options.table)
    head = find_head(lines, comments, separator, options.table)
    columns = _columns(lines, head, separator, options.table)
    del lines  # They take more memory than all that follows.

    numbers = NumberFormat(find_decimal_sign(columns, separator, options.table), options.table)
    signals, axis_columns = assign_roles(columns, head.header, numbers, options)
    values = np.stack([numbers.read(column, options.gaps) for column in signals], axis=1)
    axis = None if options.role == "matrix" else checked_axis(axis_columns, numbers)
    indices = {column.index for column in signals}
    carried = [column for column in columns if column.index not in indices]
    table = Table(head.header, separator, numbers.decimal, signals, carried, axis)
    _require_no_footer(values, table, options.table)

    left_out = {row.line for row in head.titles} | set(comments)
    left_out -= {row.line for row in head.header.rows}
    _report(path.name, table, sorted(left_out), options.table)
    if 1 in values.shape and options.role != "matrix":
        values = values.ravel()
    steps = {0: axis.step} if axis and not axis.is_in_samples else {}
    metadata = {f"column {column}": None for column in carried if column.sample}
    return Recording(values, "table", table, metadata, steps=steps)
