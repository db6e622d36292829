"""Pictures of results. Each function returns a Matplotlib figure and needs no display."""

from .affine import regularizers, risks
from .inference import estimate, noise, traces
from .signals import projections, signals

__all__ = ["estimate", "noise", "projections", "regularizers", "risks", "signals", "traces"]
