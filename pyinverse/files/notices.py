"""Tells the user what was assumed about a file, or could not be kept."""

import warnings
from collections.abc import Iterable

_MOST_LISTED = 8


def notify(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def listed(items: Iterable[object]) -> str:
    """A list that fits in a one-line message."""
    words = [str(item) for item in items]
    more = f" and {len(words) - _MOST_LISTED} more" if len(words) > _MOST_LISTED else ""
    return ", ".join(words[:_MOST_LISTED]) + more
