"""Pictures and stacks. They are read upright, and integers are scaled to 0 to 1."""

from .light import linear_light, srgb
from .photos import read_jpeg, read_png, write_jpeg, write_png
from .tiff import read_tiff, write_tiff

__all__ = [
    "linear_light",
    "read_jpeg",
    "read_png",
    "read_tiff",
    "srgb",
    "write_jpeg",
    "write_png",
    "write_tiff",
]
