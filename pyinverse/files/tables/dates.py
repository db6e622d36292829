"""Reads dates and times of day as seconds, to check their spacing. NaN marks any other cell."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...arrays import Array
from ...extras import require_extra
from .column import Column


def _texts(column: Column) -> Any:
    return require_extra("pandas", "files").Series(np.strings.strip(column.cells).tolist())


def _seconds(durations: Any) -> Array:
    seconds: Array = durations.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    return seconds


def _as_dates(texts: Any, form: str, day_first: bool = False) -> Array:
    pandas = require_extra("pandas", "files")
    dates = pandas.to_datetime(texts, format=form, dayfirst=day_first, errors="coerce", utc=True)
    return _seconds(dates - pandas.Timestamp(0, unit="s", tz="UTC"))


def date_readings(column: Column) -> Iterator[Array]:
    """Each way to read the dates: 01/02/2024 is in January for some, and in February for others."""
    pandas = require_extra("pandas", "files")
    texts = _texts(column)
    example = column.sample[len(column.sample) // 2]
    if not np.isnan(_as_dates(pandas.Series([example]), "ISO8601")).any():
        yield _as_dates(texts, "ISO8601")
        return
    for day_first in (False, True):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # That the example has the other order.
            form = pandas.tseries.api.guess_datetime_format(example, dayfirst=day_first)
        # "May" does not tell a short name of a month from a full one.
        is_certain = form is not None and "may" not in example.lower()
        yield _as_dates(texts, form if is_certain else "mixed", day_first)


def clock_seconds(column: Column) -> Array:
    pandas = require_extra("pandas", "files")
    texts = _texts(column).str.replace(",", ".")
    if column.sample[0][-1].isalpha():  # AM or PM
        return _as_dates("1970-01-01 " + texts, "mixed")
    texts = texts.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
    texts = texts.str.replace(r"^(\d+:\d\d\.\d+)$", r"00:\1", regex=True)
    return _seconds(pandas.to_timedelta(texts, errors="coerce"))
