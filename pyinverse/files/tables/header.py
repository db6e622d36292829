"""Finds where a table's data starts, and which rows above it are its header."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from ..options import TableOptions
from .rows import WHITESPACE, Row, last_lines, split
from .vocabulary import is_value, meaning_of

_SHORTEST_SURE_NUMBERING = 3


@dataclass(frozen=True)
class Header:
    rows: list[Row] = field(default_factory=list)
    comment_mark: str = ""  # What stands before a header that is written as a comment.
    is_numbering: bool = False  # The column numbers that pandas writes in place of names.

    @property
    def names_row(self) -> int:
        """Rows above it name groups of columns, and the row below it gives units."""
        return next((i for i, row in enumerate(self.rows) if any(map(meaning_of, row.words))), 0)

    def name(self, column: int) -> str:
        return self._cell(self.names_row, column)

    def unit(self, column: int) -> str:
        return self._cell(self.names_row + 1, column).strip("()[]")

    def _cell(self, row: int, column: int) -> str:
        cells = self.rows[row].cells if row < len(self.rows) else []
        return cells[column].strip() if column < len(cells) else ""


@dataclass(frozen=True)
class Head:
    """All that comes before the data."""

    titles: list[Row]
    header: Header
    width: int


@dataclass(frozen=True)
class _UsualRow:
    """The shape of most rows of data."""

    values: tuple[int, ...]  # The columns that hold numbers or dates.
    width: int
    separator: str

    def names_an_axis(self, row: Row) -> bool:
        return any(meaning_of(word) for i, word in enumerate(row.words) if i in self.values)

    def shares_a_value(self, row: Row) -> bool:
        return not self.names_an_axis(row) and not set(self.values).isdisjoint(_values_in(row))

    def is_data(self, row: Row) -> bool:
        """A title may hold numbers too, but it starts with words."""
        first = next(filter(None, row.words), "")
        return not self.names_an_axis(row) and (is_value(first) or _values_in(row) == self.values)

    def is_named_by(self, row: Row) -> bool:
        if self.separator == WHITESPACE:
            return len(row.cells) == self.width
        filled = {i for i, word in enumerate(row.words) if word}
        # The first of several columns may be an index with no name.
        return filled >= (set(self.values) - {0} or {0})


def _values_in(row: Row) -> tuple[int, ...]:
    return tuple(i for i, word in enumerate(row.words) if is_value(word))


def _usual_row(sample: list[Row], separator: str) -> _UsualRow:
    # Counted from the end, so that in a tie the data wins over a title.
    shapes = Counter((_values_in(row), len(row.cells)) for row in reversed(sample))
    for (values, width), _ in shapes.most_common():
        if values:
            return _UsualRow(values, width, separator)
    raise ValueError("it has no row of numbers.")


def _above_data(rows: Iterable[Row], usual: _UsualRow) -> tuple[list[Row], Row]:
    """The rows before the data, and its first row."""
    above: list[Row] = []
    for first in rows:
        if usual.is_data(first):
            while above and (usual.shares_a_value(above[-1]) or not any(above[-1].words)):
                first = above.pop()
            return [row for row in above if any(row.words)], first
        above.append(first)
    raise ValueError("it has no row of numbers.")


def _is_numbering(first: Row, sample: list[Row], options: TableOptions) -> bool:
    """Whether the first row is 0, 1, 2 and so on, above numbers that are written otherwise."""
    has_index = not first.words[0]
    numbers = first.words[has_index:]
    later = [row.words for row in sample if row.cells != first.cells]
    if not numbers or not later or numbers != [str(i) for i in range(len(numbers))]:
        return False
    if has_index:
        return all(row[0] for row in later)
    if any(word.lstrip("-").isdecimal() for row in later for word in row):
        return False
    if len(numbers) < _SHORTEST_SURE_NUMBERING:
        flag = options.flag("header-rows")
        raise ValueError(
            f"line {first.line} could be data, or the column numbers that pandas writes. "
            f"Pass {flag} 0 if it is data, or {flag} 1."
        )
    return True


def _named_header(above: list[Row], usual: _UsualRow, options: TableOptions) -> Header:
    """The rows of words right above the data, from the first that names every column."""
    start = len(above) - 1
    while start > 0 and above[start - 1].line == above[start].line - 1:
        start -= 1
    block = [row for row in above[start:] if not usual.shares_a_value(row)]
    first = next((row for row in block if usual.is_named_by(row)), None)
    if first is None:
        last = above[-1]
        if usual.separator != WHITESPACE and sum(map(bool, last.words)) > 1:
            raise ValueError(
                f"line {last.line} does not name all {usual.width} columns below it. If commas "
                f"stand inside numbers, save the table with another separator. Otherwise pass "
                f"{options.flag('header-rows')} 1, or {options.flag('skip-rows')} {last.line}."
            )
        return Header()
    header = Header(above[above.index(first) :])
    # A row below an axis's name that gives no point on that axis is not a sample.
    if len(header.rows) > 1 and not any(map(usual.names_an_axis, header.rows[-2:])):
        skip = f"{options.flag('skip-rows')} {first.line - 1} " if first.line > 1 else ""
        raise ValueError(
            f"lines {first.line} to {above[-1].line} hold no numbers, so they could be a title, a "
            f"header or damaged data. Pass {skip}{options.flag('header-rows')} {len(header.rows)} "
            f"if all are the header, or leave a title out with {options.flag('skip-rows')}."
        )
    return header


def _comment_header(comments: dict[int, str], first: Row, usual: _UsualRow) -> Header:
    """NumPy and gnuplot put the names in a comment on the line before the data."""
    comment = comments.get(first.line - 1, "")
    text = comment.lstrip("#% \t")
    for separator in (usual.separator, WHITESPACE):
        for row in split([text], separator, strict=False):
            if len(row.cells) == usual.width > 1 and not _values_in(row):
                return Header([Row(first.line - 1, row.cells)], comment.removesuffix(text))
    return Header()


def _counted_header(rows: list[Row], comments: dict[int, str], usual: _UsualRow) -> Header:
    """A header in a comment is the one row that the user counted, so no data is taken for it."""
    if len(rows) == 1 and usual.is_data(rows[0]):
        commented = _comment_header(comments, rows[0], usual)
        if commented.rows:
            return commented
    return Header(rows)


def find_head(
    lines: list[str], comments: dict[int, str], separator: str, options: TableOptions
) -> Head:
    sample = list(split(last_lines(lines), separator, strict=False))
    usual = _usual_row(sample[: len(sample) - (options.skip_footer or 0)], separator)
    rows = split(lines, separator)
    titles: list[Row] = []
    if options.header_rows is not None:
        header = _counted_header(list(islice(rows, options.header_rows)), comments, usual)
    else:
        above, first = _above_data(rows, usual)
        header = _named_header(above, usual, options) if above else Header()
        if not header.rows and _is_numbering(first, sample, options):
            header = Header([first], is_numbering=True)
        titles = [row for row in above if row not in header.rows]
        if not header.rows:
            header = _comment_header(comments, first, usual)
    return Head(titles, header, max([usual.width, *(len(row.cells) for row in header.rows)]))
