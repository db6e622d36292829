"""Tables of text, with one signal a column.

`rows` cuts the text into cells, `header` finds where the data starts, `numbers` and `dates` read
the cells, `roles` tells signals from the columns that are carried, and `axis` checks the spacing.
"""

from .reading import read_table
from .table import Table
from .writing import write_table

__all__ = ["Table", "read_table", "write_table"]
