"""Pictures of results. Each function returns a Matplotlib figure and needs no display."""

from .affine import regularizers, risks
from .signals import signals

__all__ = ["regularizers", "risks", "signals"]
