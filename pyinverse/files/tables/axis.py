"""Checks that a table's axis is evenly spaced, even where it is split over several columns."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ..notices import notify
from ..steps import SECONDS, Step
from .column import Column
from .dates import clock_seconds, date_readings
from .numbers import NumberFormat
from .vocabulary import Meaning, is_clock, is_date, may_count_rows, meaning_of, name_and_unit

# In steps. It allows for rounding and jitter; one missing row moves some sample by half a step.
_MOST_OFFSET = 0.3
_DAY = SECONDS["day"]
_COMPACT_DATE_DIGITS = (8, 12, 14)  # Such as 20240131, with or without the time.


@dataclass(frozen=True)
class Axis:
    columns: list[Column]
    positions: Array
    unit: str | None

    @property
    def step(self) -> Step:
        span = self.positions[-1] - self.positions[0]
        return Step(float(span / (len(self.positions) - 1)), self.unit)

    @property
    def is_in_samples(self) -> bool:
        """Whether it goes up by one sample a row, whatever the sampling rate."""
        name = self.columns[0].name
        is_count = may_count_rows(name) or meaning_of(name) is Meaning.LAG
        return is_count and self.unit not in SECONDS and abs(self.step.size) == 1

    @property
    def only_counts_rows(self) -> bool:
        """As a program numbers rows, from 0 or from 1."""
        starts_a_count = self.positions[0] in (0, 1) and self.step.size == 1
        return starts_a_count and self.is_in_samples and may_count_rows(self.columns[0].name)

    @property
    def is_time(self) -> bool:
        name = self.columns[0].name
        return self.unit in SECONDS or meaning_of(name) is Meaning.TIME

    @property
    def zero(self) -> int | None:
        """The row at which it is zero."""
        row = int(np.argmin(abs(self.positions)))
        return row if abs(self.positions[row]) <= _MOST_OFFSET * abs(self.step.size) else None

    def __str__(self) -> str:
        return "column " + " with ".join(map(str, self.columns))


def _unevenness(positions: Array) -> float:
    """The largest distance from an even grid, in steps."""
    grid, step = np.linspace(positions[0], positions[-1], len(positions), retstep=True)
    return float(abs(positions - grid).max() / abs(step)) if len(grid) > 1 and step else np.inf


def is_even(positions: Array) -> bool:
    return _unevenness(positions) <= _MOST_OFFSET


def is_monotonic(positions: Array) -> bool:
    steps = np.diff(positions)
    return bool((steps > 0).all() or (steps < 0).all())


def holds_dates(column: Column) -> bool:
    cells = column.sample
    if meaning_of(column.name) is Meaning.TIME and all(
        len(cell) in _COMPACT_DATE_DIGITS and cell.isdecimal() and cell[:2] in ("19", "20")
        for cell in cells
    ):
        return bool(cells)
    return column.is_mostly(is_date)


def holds_clock(column: Column) -> bool:
    return column.is_mostly(is_clock)


def _complete(seconds: Array, column: Column, numbers: NumberFormat) -> Array:
    if np.isnan(seconds).any():
        raise numbers.error(column, int(np.argmax(np.isnan(seconds))), "a date or a time")
    return seconds


def _field_unit(column: Column) -> float:
    """In seconds, for a column that holds one field of a date or time."""
    name = name_and_unit(column.name)[0]
    return _DAY if name == "doy" else SECONDS[name]


def _sum_until_distinct(parts: list[Axis]) -> Axis:
    """Adds ever finer parts of a time, until each row has its own."""
    axis = parts[0]
    for part in parts[1:]:
        if is_monotonic(axis.positions):
            break
        axis = Axis(axis.columns + part.columns, axis.positions + part.positions, "s")
    return axis


def _field_parts(fields: list[Column], numbers: NumberFormat) -> list[Axis]:
    """In seconds, from the coarsest. Years and months are read by the calendar."""
    parts = []
    months = np.zeros(len(fields[0].cells) if fields else 0, np.int64)
    for column in sorted(fields, key=_field_unit, reverse=True):
        values, unit = numbers.read(column), _field_unit(column)
        seconds = values * unit
        if unit >= SECONDS["month"] and len(fields) > 1:
            before = months.astype("M8[M]").astype("M8[s]")
            is_year = unit == SECONDS["year"]
            months = months + (12 * (values - 1970) if is_year else values - 1).astype(np.int64)
            seconds = (months.astype("M8[M]").astype("M8[s]") - before).astype(np.float64)
        parts.append(Axis([column], seconds, "s"))
    return parts


def _calendar_axis(
    date: Column | None, clock: Column | None, fields: list[Column], numbers: NumberFormat
) -> Axis:
    if date:  # It already holds the year, month and day.
        fields = [column for column in fields if _field_unit(column) < _DAY]
    parts = _field_parts(fields, numbers)
    if clock:
        seconds = _complete(clock_seconds(clock), clock, numbers)
        day_fields = sum(_field_unit(column) >= _DAY for column in fields)
        if not date and not day_fields and seconds.max() < _DAY:
            seconds = np.unwrap(seconds, period=_DAY)  # The recording may pass midnight.
        parts.insert(day_fields, Axis([clock], seconds, "s"))
    if date is None:
        return _sum_until_distinct(parts)
    readings = list(date_readings(date))
    complete = [seconds for seconds in readings if not np.isnan(seconds).any()]
    complete = complete or [
        _complete(min(readings, key=lambda s: np.isnan(s).sum()), date, numbers)
    ]
    axes = [_sum_until_distinct([Axis([date], seconds, "s"), *parts]) for seconds in complete]
    return min(axes, key=lambda axis: _unevenness(axis.positions))


def is_calendar_field(column: Column, columns: list[Column]) -> bool:
    """A column named min holds minima, unless there is also one named hour."""
    if name_and_unit(column.name)[0] == "min":
        return any(name_and_unit(other.name)[0] == "hour" for other in columns)
    return meaning_of(column.name) is Meaning.CALENDAR


def _axes_of(columns: list[Column], numbers: NumberFormat) -> list[Axis]:
    dates = [column for column in columns if holds_dates(column)]
    clocks = [column for column in columns if holds_clock(column)]
    times = {column.index for column in dates + clocks}
    numeric = [c for c in columns if c.index not in times and numbers.is_numeric(c)]
    fields = [column for column in numeric if is_calendar_field(column, numeric)]
    axes = []
    if dates or clocks or fields:
        date, clock = next(iter(dates), None), next(iter(clocks), None)
        axes.append(_calendar_axis(date, clock, fields, numbers))
    for column in numeric:
        if not is_calendar_field(column, numeric):
            unit = name_and_unit(column.name)[1] or column.unit.casefold() or None
            axes.append(Axis([column], numbers.read(column), unit))
    return axes


def _first_uneven_line(axis: Axis) -> int:
    steps = np.diff(axis.positions)
    departures = abs(steps - np.median(steps))
    return int(axis.columns[0].lines[np.argmax(departures >= departures.max() / 2) + 1])


def checked_axis(columns: list[Column], numbers: NumberFormat) -> Axis | None:
    """The axis that gives the sampling step. An uneven one is an error, unless it was named."""
    if not columns or len(columns[0].cells) < 2:
        return None
    # A column that never changes, such as the day of a short recording, is a label.
    axes = [axis for axis in _axes_of(columns, numbers) if np.ptp(axis.positions)]
    flag = numbers.options.flag("time-column")
    for axis in axes:
        if is_even(axis.positions):
            continue
        problem = f"{axis} is not evenly spaced near line {_first_uneven_line(axis)}"
        if numbers.options.time_column is None:
            choice = ",".join(str(column.index + 1) for column in axis.columns)
            raise ValueError(
                f"{problem}, but samples must be. Resample it, pass {flag} {choice} to go on "
                f"regardless, or {flag} none if it is not an axis."
            )
        notify(f"The table's {problem}. Its rows are taken as if they were.")
    return min(axes, key=lambda axis: (axis.is_in_samples, axis.only_counts_rows), default=None)
