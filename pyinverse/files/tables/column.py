"""One column of a table's data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array

_SAMPLE_CELLS = 200
_VOTING_CELLS = 9


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    unit: str  # The header's cell below the name.
    cells: Array  # Text, as in the file.
    lines: Array  # The line of each cell.

    @cached_property
    def sample(self) -> list[str]:
        """Cells from all along the column that are not empty."""
        filled = np.flatnonzero(np.strings.str_len(self.cells))
        spread = filled[:: max(1, len(filled) // _SAMPLE_CELLS)]
        return [cell.strip() for cell in self.cells[spread].tolist() if cell.strip()]

    def is_mostly(self, test: Callable[[str], bool]) -> bool:
        cells = self.sample[:: max(1, len(self.sample) // _VOTING_CELLS)]
        return 2 * sum(map(test, cells)) > len(cells)

    def cell_at(self, row: int) -> str:
        """The start of a message about one cell."""
        text = self.cells[row].strip()
        found = repr(text) if text else "nothing"
        return f"line {self.lines[row]}, column {self.index + 1} holds {found}"

    def __str__(self) -> str:
        return repr(self.name) if self.name else str(self.index + 1)
