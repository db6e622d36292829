"""What a single cell looks like, and what a column's name says."""

import re
from enum import Enum, auto

from ..steps import SECONDS, is_unit

# The typographic minus, full-width signs, and Fortran's exponent for double precision.
_SPELLINGS = str.maketrans("−－＋．dD", "--+.ee")
_NUMBER = re.compile(r"[+-]?((\d+([.,]\d+|\.)?|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.I)
_MISSING = re.compile(r"n/?a|null|none|-{1,3}|\?|#n/a|#[a-z/0]+[!?]", re.I)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"([a-z]{3,9},? )?("
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{4}[-/]\d\d?$|\d\d?/\d{4}$|\d{4}-?q\d$|\d{8}t\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d|{_MONTH}[ -]\d)",
    re.I,
)
_CLOCK = re.compile(r"(\d+ days? )?\d+:\d\d(:\d\d)?([.,]\d+)?( ?[ap]m)?", re.I)
# A number with something round it: a unit, a currency, brackets, or a word of doubt.
_DRESSED_NUMBER = re.compile(r"\W{0,3}\d(?!.*[^\W\d]{4}).*|[^\W\d]+\.? -?\d+[.,]\d+")
_UNIT_SUFFIX = re.compile(r"(.*?)(?:[ _]*[(\[](.*)[)\]]|[ _/]+(?:in )?([^ _/]+))")


class Meaning(Enum):
    COUNTER = auto()  # Numbers the rows.
    TIME = auto()
    CALENDAR = auto()  # One field of a date or a time of day.
    LAG = auto()
    COORDINATE = auto()  # An axis in some tables, and a measurement in others.


_NAMES = {
    Meaning.COUNTER: r"#|no\.?|nr\.?|idx|index|row|sample[ _]?(index|number|no)|unnamed: 0",
    Meaning.TIME: (
        r"date|datum|fecha|date[ _/]?time|time|time[ _]?stamp|elapsed([ _]time)?|zeit|temps|tiempo"
    ),
    Meaning.CALENDAR: (
        r"year|month|day|doy|hour|minute|sec(ond)?s?|(milli|micro|nano)second|[mun]sec|ms"
    ),
    Meaning.LAG: r"lag|delay|tau|tap",
    Meaning.COORDINATE: (
        r"[tnkix]|id|step|frame|samples?|pixel|channel|offset|shift|position|distance|depth|angle"
        r"|2[ -]?theta|wavelength|wave[ _]?number|raman[ _]shift|freq(uency)?|energy|m/z|ppm"
        r"|minutes|hours|days"
    ),
}
_COUNTS = re.compile(r"|[nki]|id|step|frame|samples?|pixel|channel|tap")


def respelled(number: str) -> str:
    return number.translate(_SPELLINGS)


def is_number(cell: str) -> bool:
    """With either decimal sign."""
    return _NUMBER.fullmatch(respelled(cell)) is not None


def is_missing(cell: str) -> bool:
    return not cell or _MISSING.fullmatch(cell) is not None


def is_date(cell: str) -> bool:
    return _DATE.match(cell) is not None


def is_clock(cell: str) -> bool:
    return _CLOCK.fullmatch(cell) is not None


def is_dressed_number(cell: str) -> bool:
    return _DRESSED_NUMBER.fullmatch(respelled(cell)) is not None


def is_value(cell: str) -> bool:
    """Whether a cell is data, even damaged data, and not words."""
    tests = is_number, is_missing, is_date, is_clock, is_dressed_number
    return bool(cell) and any(test(cell) for test in tests)


def _meaning(name: str) -> Meaning | None:
    return next((meaning for meaning, names in _NAMES.items() if re.fullmatch(names, name)), None)


def name_and_unit(label: str) -> tuple[str, str | None]:
    """Splits labels such as "Time (ms)" and "time_ms", in lower case."""
    label = label.strip().casefold()
    parts = _UNIT_SUFFIX.fullmatch(label)
    if parts and not _meaning(label):
        name, bracketed, plain = parts.groups()
        if bracketed is not None or is_unit(plain):
            return name, bracketed or plain
    return label, label if label in SECONDS and len(label) > 1 else None


def meaning_of(label: str) -> Meaning | None:
    return _meaning(name_and_unit(label)[0])


def may_count_rows(label: str) -> bool:
    name = name_and_unit(label)[0]
    return _meaning(name) is Meaning.COUNTER or _COUNTS.fullmatch(name) is not None
