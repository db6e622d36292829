"""Tells a table's signals from its axes and labels, and stops where that is not certain."""

import numpy as np

from ...arrays import Array
from ..notices import listed
from ..options import Options
from .axis import holds_clock, holds_dates, is_calendar_field, is_even, is_monotonic
from .column import Column
from .header import Header
from .numbers import NumberFormat
from .vocabulary import Meaning, is_dressed_number, is_value, meaning_of

# In rows. Fewer fall into a straight line, or into order, by chance.
_SHORTEST_RAMP = 5
_SHORTEST_KERNEL_RAMP = 3
_SHORTEST_CLIMB = 12
_EQUAL_STEPS_SHARE = 0.8  # Of the steps of a counter that starts again now and then.


def _selected(columns: list[Column], choice: str) -> list[Column]:
    """The columns in a list of names, or of numbers from 1."""
    names = [column.name.casefold() for column in columns]
    numbers = [str(column.index + 1) for column in columns]
    choice = choice.casefold()
    chosen = set()
    for word in [choice] if choice in names else map(str.strip, choice.split(",")):
        labels = names if word in names else numbers
        if word not in labels:
            raise ValueError(f"it has no column {word!r}. Its columns are {listed(columns)}.")
        chosen.add(labels.index(word))
    return [columns[i] for i in sorted(chosen)]


def _without(columns: list[Column], others: list[Column]) -> list[Column]:
    taken = {column.index for column in others}
    return [column for column in columns if column.index not in taken]


def _runs_like_an_axis(values: Array) -> bool:
    """It never turns back, or it goes in equal steps but for a few jumps."""
    steps = np.diff(values)
    if len(values) < _SHORTEST_CLIMB or np.median(abs(values)) == 0:
        return False
    usual = np.median(steps)
    has_equal_steps = usual and np.isclose(steps, usual, 0.01, 0).mean() > _EQUAL_STEPS_SHARE
    return bool((steps >= 0).all() or (steps <= 0).all() or has_equal_steps)


class _Roles:
    def __init__(self, header: Header, numbers: NumberFormat, options: Options) -> None:
        self._header = header
        self._numbers = numbers
        self._role = options.role
        self._gaps = options.gaps
        self._flag = options.table.flag

    def _values(self, column: Column) -> Array:
        return self._numbers.read(column, self._gaps)

    def named_axes(self, numeric: list[Column]) -> list[Column]:
        """Those whose names leave no doubt."""
        sure = (Meaning.COUNTER, Meaning.TIME, *([Meaning.LAG] if self._role == "kernel" else []))
        return [c for c in numeric if meaning_of(c.name) in sure or is_calendar_field(c, numeric)]

    def evident_axes(self, numeric: list[Column], has_axis: bool, spare: int) -> list[Column]:
        """At most `spare` columns whose values, with their name or place, show them to be axes."""
        found: list[Column] = []
        for column in numeric:
            is_leading = column is numeric[len(found)]
            if len(found) < spare and self._is_evident(column, is_leading, has_axis or bool(found)):
                found.append(column)
        return found

    def _is_evident(self, column: Column, is_leading: bool, has_axis: bool) -> bool:
        is_named = meaning_of(column.name) is not None
        if not is_named and not is_leading:
            return False
        values = self._values(column)
        if is_named:
            return is_even(values) or (not has_axis and is_monotonic(values))
        if self._header.rows and not column.name:  # The index that pandas writes.
            return is_monotonic(values)
        is_long = len(values) >= _SHORTEST_RAMP
        may_be_taps = self._role == "kernel" and has_axis
        return is_long and is_even(values) and self._role != "matrix" and not may_be_taps

    def require_signals(self, signals: list[Column], has_axis: bool) -> None:
        """Stops at a column that could as well be an axis or a label."""
        if len(signals) < 2 or self._role == "matrix":
            return
        for place, column in enumerate(signals):
            is_at_edge = place == 0 or (place == len(signals) - 1 and not has_axis)
            if self._role == "kernel":
                values = self._values(column)
                could_be_lags = len(signals) == 2 and not has_axis
                doubt = could_be_lags and len(values) >= _SHORTEST_KERNEL_RAMP and is_even(values)
            else:
                doubt = self._could_be_axis(column, is_at_edge, has_axis)
            if doubt:
                raise ValueError(
                    f"column {column} runs like an axis or a label, and may not be a signal. Pass "
                    f"{self._flag('time-column')} {column.index + 1} if it is the axis, or name "
                    f"the signals with {self._flag('columns')}, which may be all."
                )

    def _could_be_axis(self, column: Column, is_at_edge: bool, has_axis: bool) -> bool:
        is_named = bool(column.name) and not self._header.is_numbering
        if not is_at_edge and not is_named:  # Such as the inner columns of an image.
            return False
        values = self._values(column)
        # Beside a known axis, a column that only rises is most likely a measurement.
        is_regular = is_even(values) or not np.ptp(values)
        is_suspect = is_at_edge or not has_axis or is_regular or bool(meaning_of(column.name))
        return is_suspect and _runs_like_an_axis(values)

    def require_text(self, labels: list[Column]) -> None:
        """Stops at a column of numbers with units, currency signs or the like."""
        for column in labels:
            if all(map(is_dressed_number, column.sample)):
                row = int(np.argmax(np.strings.str_len(column.cells) > 0))
                raise ValueError(
                    f"{column.cell_at(row)}, which is not a plain number. Mend the column, give "
                    f"the {self._flag('separator')} or {self._flag('thousands')} sign, or name "
                    f"the signals with {self._flag('columns')}."
                )


def _whole_row(columns: list[Column]) -> list[Column]:
    """A lone row is one signal, so no cell may drop out of it but a label at its start."""
    has_label = columns[0].sample and not is_value(columns[0].sample[0])
    end = max(place for place, column in enumerate(columns) if column.sample) + 1
    return columns[bool(has_label) : end]


def assign_roles(
    columns: list[Column], header: Header, numbers: NumberFormat, options: Options
) -> tuple[list[Column], list[Column]]:
    """The signals, and the axes. Any other column is a label."""
    roles = _Roles(header, numbers, options)
    time_choice, signal_choice = options.table.time_column, options.table.columns
    has_no_axis = time_choice is not None and time_choice.casefold() == "none"
    chosen_axes = _selected(columns, time_choice) if time_choice and not has_no_axis else []
    chosen_signals = _selected(columns, signal_choice) if signal_choice not in (None, "all") else []

    undecided = [c for c in _without(columns, chosen_axes + chosen_signals) if c.sample]
    times = [column for column in undecided if holds_dates(column) or holds_clock(column)]
    numeric = [column for column in _without(undecided, times) if numbers.is_numeric(column)]
    axes = times
    if not has_no_axis:
        axes = axes + roles.named_axes(numeric)
        if time_choice is None and signal_choice != "all":
            remaining = _without(numeric, axes)
            spare = len(remaining) - (not chosen_signals)
            axes = axes + roles.evident_axes(remaining, bool(axes), spare)

    signals = chosen_signals or _without(numeric, axes)
    if signal_choice is None and signals and len(columns[0].cells) == 1:
        signals = _whole_row(_without(columns, axes + chosen_axes))
    if signal_choice is None:
        roles.require_text(_without(undecided, numeric + times))
    if not signals:
        raise ValueError(
            f"it has no column of signal. Name one with {options.table.flag('columns')}."
        )
    if time_choice is not None:
        return signals, chosen_axes
    if signal_choice is None:
        roles.require_signals(signals, bool(axes))
    return signals, sorted(axes, key=lambda column: column.index)
