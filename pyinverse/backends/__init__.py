"""The kernel contract, its implementations, and the choice among them."""

from .config import BackendInfo, BackendWarning, backend_info, configure
from .contract import BOUNDARIES, Backend, Correlation, source_index
from .loading import backend_for

__all__ = [
    "BOUNDARIES",
    "Backend",
    "BackendInfo",
    "BackendWarning",
    "Correlation",
    "backend_for",
    "backend_info",
    "configure",
    "source_index",
]
