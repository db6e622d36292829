"""What an output table takes from an input table."""

from dataclasses import dataclass

from .axis import Axis
from .column import Column
from .header import Header


@dataclass(frozen=True)
class Table:
    header: Header
    separator: str
    decimal: str
    signals: list[Column]
    carried: list[Column]
    axis: Axis | None

    @property
    def is_row(self) -> bool:
        """A lone row of numbers is one signal."""
        return len(self.signals[0].cells) == 1

    @property
    def names(self) -> list[str] | None:
        """Of the signals, unless the header only numbers them."""
        if not self.header.rows or self.header.is_numbering:
            return None
        return [column.name for column in self.signals]
