"""What an experiment hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Report:
    text: str
    values: dict[Any, Any]
    # Drawn on request, so that the numbers need no Matplotlib.
    figures: dict[str, Callable[[], "Figure"]] = field(default_factory=dict)
