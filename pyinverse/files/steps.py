"""The distance between samples, and its unit."""

from dataclasses import dataclass

SECONDS = {
    "ps": 1e-12,
    **dict.fromkeys(("ns", "nsec", "nanosecond", "nanoseconds"), 1e-9),
    **dict.fromkeys(("us", "μs", "usec", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("week", "weeks"), 7 * 86400.0),
    **dict.fromkeys(("month", "months"), 365.25 / 12 * 86400),
    **dict.fromkeys(("year", "years"), 365.25 * 86400),
}
_METRES = {
    **dict.fromkeys(("å", "angstrom"), 1e-10),
    "nm": 1e-9,
    # ImageJ writes the micro sign as an escape.
    **dict.fromkeys(("um", "μm", "\\u00b5m", "micron", "microns"), 1e-6),
    "mm": 1e-3,
    "cm": 1e-2,
    "m": 1.0,
}
_DEGREES = {"arcsec": 1 / 3600, "arcmin": 1 / 60, "deg": 1.0}
_HERTZ = {"hz": 1.0, "khz": 1e3}
_ELECTRONVOLTS = {"ev": 1.0, "kev": 1e3}
_UNITS = {"s": SECONDS, "m": _METRES, "deg": _DEGREES, "hz": _HERTZ, "ev": _ELECTRONVOLTS}


def is_unit(word: str) -> bool:
    return any(word in factors for factors in _UNITS.values())


@dataclass(frozen=True)
class Step:
    size: float  # Negative on a falling axis.
    unit: str | None = None

    def in_base_unit(self) -> "Step":
        """Such as seconds or metres. A unit that is not known counts as not stated."""
        unit = (self.unit or "").casefold()
        for base, factors in _UNITS.items():
            if unit in factors:
                return Step(self.size * factors[unit], base)
        return Step(self.size)

    def ratio_to(self, other: "Step") -> float:
        """Unless both state units of one kind, they are taken to share a unit."""
        first, second = self.in_base_unit(), other.in_base_unit()
        if first.unit is None or first.unit != second.unit:
            return abs(self.size / other.size)
        return abs(first.size / second.size)

    def __str__(self) -> str:
        return f"{abs(self.size):.6g} {self.unit or ''}".strip()
