"""The ``pyinverse`` command."""

from .main import main

__all__ = ["main"]
