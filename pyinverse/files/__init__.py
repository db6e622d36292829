"""Reads and writes signals in the formats that people keep them in."""

from .atomic import replacing, require_writable
from .formats import CONTAINER_SUFFIXES, SUFFIXES, read, require_complex_format, suffix_of, write
from .notices import notify
from .options import Options, Role, TableOptions
from .recording import CHANNEL_AXES, Recording
from .spool import spool_beside
from .steps import Step
from .tables import Table

__all__ = [
    "CHANNEL_AXES",
    "CONTAINER_SUFFIXES",
    "SUFFIXES",
    "Options",
    "Recording",
    "Role",
    "Step",
    "Table",
    "TableOptions",
    "notify",
    "read",
    "replacing",
    "require_complex_format",
    "require_writable",
    "spool_beside",
    "suffix_of",
    "write",
]
