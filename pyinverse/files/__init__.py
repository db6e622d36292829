"""Reads and writes signals in the formats that people keep them in."""

from .atomic import replacing
from .formats import SUFFIXES, read, require_writable, suffix_of, write
from .recording import Options, Recording

__all__ = [
    "SUFFIXES",
    "Options",
    "Recording",
    "read",
    "replacing",
    "require_writable",
    "suffix_of",
    "write",
]
