"""Saves and loads the library's objects. docs/format.md specifies the format."""

from .archive import FORMAT_VERSION, FormatError, load, save

__all__ = ["FORMAT_VERSION", "FormatError", "load", "save"]
