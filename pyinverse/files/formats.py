"""Picks a format by a file's suffix, and says what a conversion loses."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ..arrays import Array, as_array
from . import audio, containers, fits, hdf5, matlab, pictures, tables
from .atomic import replacing, require_writable
from .notices import listed, notify
from .options import Options
from .recording import Recording


@dataclass(frozen=True)
class _Format:
    """`write` returns the names of the source's metadata that it kept."""

    read: Callable[[Path, Options], Recording]
    write: Callable[[Path, Array, Recording, Options], set[str]]
    has_names: bool = False  # Whether FILE:NAME picks one of several arrays.
    holds_complex: bool = False


_FORMATS = {
    ".npy": _Format(containers.read_npy, containers.write_npy, holds_complex=True),
    ".npz": _Format(containers.read_npz, containers.write_npz, has_names=True, holds_complex=True),
    ".mat": _Format(matlab.read_mat, matlab.write_mat, has_names=True, holds_complex=True),
    **dict.fromkeys(
        (".h5", ".hdf5", ".hdf"),
        _Format(hdf5.read_hdf5, hdf5.write_hdf5, has_names=True, holds_complex=True),
    ),
    **dict.fromkeys(
        (".fits", ".fit", ".fts"), _Format(fits.read_fits, fits.write_fits, has_names=True)
    ),
    **dict.fromkeys(
        (".csv", ".tsv", ".txt", ".dat"), _Format(tables.read_table, tables.write_table)
    ),
    **dict.fromkeys((".wav", ".flac"), _Format(audio.read_audio, audio.write_audio)),
    ".png": _Format(pictures.read_png, pictures.write_png),
    **dict.fromkeys((".jpg", ".jpeg"), _Format(pictures.read_jpeg, pictures.write_jpeg)),
    **dict.fromkeys((".tif", ".tiff"), _Format(pictures.read_tiff, pictures.write_tiff)),
}
SUFFIXES = tuple(_FORMATS)
CONTAINER_SUFFIXES = tuple(suffix for suffix in _FORMATS if _FORMATS[suffix].has_names)


def suffix_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"{path} is not of a known format. Use one of {', '.join(SUFFIXES)}.")
    return path.suffix.lower()


def require_complex_format(path: Path) -> None:
    if not _FORMATS[suffix_of(path)].holds_complex:
        suffixes = ", ".join(suffix for suffix, own in _FORMATS.items() if own.holds_complex)
        raise ValueError(f"The result is complex, which {path} cannot hold. Use one of {suffixes}.")


def read(path: Path, options: Options) -> Recording:
    """The values are an array, or for a matrix perhaps a sparse array."""
    reader = _FORMATS[suffix_of(path)].read
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        recording = reader(path, options)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # Each reader has its own ways to fail on a damaged file.
        raise ValueError(f"Cannot read {path}: {error}") from error
    is_array = options.role != "matrix"
    if is_array and not as_array(recording.values, str(path), options.allows_complex).size:
        raise ValueError(f"{path} holds no numbers.")
    if not options.linear:
        return recording
    if recording.kind != "picture":
        raise ValueError(f"--linear is for pictures, and {path} is not one.")
    return replace(recording, values=pictures.linear_light(recording.values))


def write(outputs: Mapping[Path, tuple[Array, Options]], source: Recording) -> None:
    """Writes all the files or none. Their values are laid out as `source`'s."""
    require_writable(outputs, source.companions)
    with ExitStack() as drafts:
        for path, (values, options) in outputs.items():
            draft = drafts.enter_context(replacing(path))
            encoded = pictures.srgb(values) if options.linear else values
            try:
                kept = _FORMATS[suffix_of(path)].write(draft, encoded, source, options)
            except (ImportError, MemoryError, OSError, ValueError):
                raise
            except Exception as error:  # Each library has its own ways to refuse an array.
                raise ValueError(f"Cannot write {path}: {error}") from error
            lost = [name for name in source.metadata if name not in kept]
            if lost:
                notify(f"{path.name} does not keep the input's {listed(lost)}.")
