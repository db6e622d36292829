"""Writes that either finish or leave nothing changed."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def _target_of(path: str | os.PathLike[str]) -> Path:
    """The file that a write to `path` replaces, however the path is spelled."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is not a regular file.")
    return target


def require_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuses, before any work, outputs that would replace an input or each other."""
    taken = [path for path in inputs if path is not None and path.exists()]
    targets = set()
    for path in filter(None, outputs):
        target = _target_of(path)
        if target.exists() and any(map(target.samefile, taken)):
            raise ValueError(f"{path} is also an input. Write to another file.")
        if target in targets:
            raise ValueError("Two outputs have the same name.")
        targets.add(target)


@contextmanager
def naming_failures(path: str | os.PathLike[str]) -> Iterator[None]:
    """Errors such as a full disk name `path`, and not the scratch file that met them."""
    try:
        yield
    except OSError as error:
        if str(error).startswith("Cannot write"):
            raise
        failure = type(error)(f"Cannot write {path}: {error.strerror or error}.")
        failure.errno = error.errno
        raise failure from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends well."""
    target = _target_of(path)
    with (
        naming_failures(path),
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".pyinverse-") as folder,
    ):
        draft = Path(folder) / Path(path).name
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
