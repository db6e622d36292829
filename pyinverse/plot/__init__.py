"""Pictures of results. Each function returns a Matplotlib figure and needs no display."""

from .affine import regularizers, risks
from .inference import estimate, noise, traces
from .overviews import overview
from .signals import projections, signals

__all__ = [
    "estimate",
    "noise",
    "overview",
    "projections",
    "regularizers",
    "risks",
    "signals",
    "traces",
]
