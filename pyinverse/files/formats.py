"""Picks a format by a file's suffix."""

from collections.abc import Iterable
from pathlib import Path

from ..arrays import Array, as_array
from . import containers, media, tables
from .atomic import replacing
from .recording import Options, Recording

_FORMATS = {
    ".npy": (containers.read_npy, containers.write_npy),
    ".npz": (containers.read_npz, containers.write_npz),
    ".mat": (containers.read_mat, containers.write_mat),
    **dict.fromkeys((".csv", ".tsv", ".txt"), (tables.read_table, tables.write_table)),
    **dict.fromkeys((".wav", ".flac"), (media.read_audio, media.write_audio)),
    ".png": (media.read_png, media.write_image),
    **dict.fromkeys((".tif", ".tiff"), (media.read_tiff, media.write_image)),
}
SUFFIXES = tuple(_FORMATS)


def suffix_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"{path} is not of a known format. Use one of {', '.join(SUFFIXES)}.")
    return path.suffix.lower()


def read(path: Path, options: Options) -> Recording:
    reader = _FORMATS[suffix_of(path)][0]
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        recording = reader(path, options)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # Each reader has its own ways to fail on a damaged file.
        raise ValueError(f"Cannot read {path}: {error}") from error
    if not as_array(recording.values, str(path)).size:
        raise ValueError(f"{path} holds no numbers.")
    return recording


def require_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuses, before any work, outputs that would replace an input or each other."""
    taken = [path for path in inputs if path is not None and path.exists()]
    targets = [path for path in outputs if path is not None]
    for path in targets:
        if path.exists() and any(map(path.samefile, taken)):
            raise ValueError(f"{path} is also an input. Write to another file.")
        if not path.resolve().parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if len({path.resolve() for path in targets}) < len(targets):
        raise ValueError("Two outputs have the same name.")


def write(path: Path, values: Array, source: Recording, options: Options) -> None:
    """`values` is laid out as `source`'s, whose rate, depth and labels carry through."""
    with replacing(path) as draft:
        _FORMATS[suffix_of(path)][1](draft, values, source, options)
