"""Lists what a WAV or FLAC file holds beside its samples. libsndfile reads only part of it."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

_PLAIN_CHUNKS = (b"fmt ", b"data", b"fact", b"PEAK", b"ds64", b"JUNK", b"junk", b"PAD ", b"FLLR")
_UNKNOWN_SIZES = (0, 0x7FFFFFFF, 0xFFFFFFFF)  # What a recorder writes when it cannot seek back.
_FLAC_COMMENTS = 4
_FLAC_BLOCKS = {2: "application data", 5: "cue sheet", 6: "cover picture"}


@dataclass
class Inventory:
    tag_count: int = 0
    others: list[str] = field(default_factory=list)
    missing_share: float = 0.0  # Of the samples that the header promises.


def _chunks(file: BinaryIO, end: int, order: str) -> Iterator[tuple[bytes, int]]:
    """RIFF chunks' names and sizes, with `file` at the start of each one's content."""
    while (start := file.tell() + 8) <= end:
        name, size = struct.unpack(f"{order}4sI", file.read(8))
        yield name, size
        file.seek(start + size + size % 2)


def _of_wav(file: BinaryIO, end: int, order: str) -> Inventory:
    found = Inventory()
    long_size = 0
    file.seek(12)
    for name, size in _chunks(file, end, order):
        start = file.tell()
        if name == b"ds64":  # RF64 keeps the size of the data here.
            long_size = struct.unpack("<QQ", file.read(16))[1]
        elif name == b"data":
            promised = long_size if size in _UNKNOWN_SIZES else size
            found.missing_share = max(0, 1 - (end - start) / promised) if promised else 0
            if size in _UNKNOWN_SIZES:
                break
        elif name == b"LIST" and file.read(4) == b"INFO":
            found.tag_count += sum(
                size > 2 for _, size in _chunks(file, min(start + size, end), order)
            )
        elif name not in _PLAIN_CHUNKS:
            found.others.append(f"{name.decode('latin-1').strip()!r} chunk")
    return found


def _of_flac(file: BinaryIO) -> Inventory:
    found = Inventory()
    is_last = False
    while not is_last and (head := file.read(4)):
        is_last, kind = bool(head[0] & 0x80), head[0] & 0x7F
        size = int.from_bytes(head[1:], "big")
        start = file.tell()
        if kind == _FLAC_COMMENTS:
            vendor_size = int.from_bytes(file.read(4), "little")
            file.seek(vendor_size, io.SEEK_CUR)
            found.tag_count = int.from_bytes(file.read(4), "little")
        elif kind in _FLAC_BLOCKS:
            found.others.append(_FLAC_BLOCKS[kind])
        file.seek(start + size)
    return found


def inventory_of(path: Path) -> Inventory:
    with path.open("rb") as file:
        magic = file.read(4)
        if magic in (b"RIFF", b"RF64", b"RIFX"):
            return _of_wav(file, path.stat().st_size, ">" if magic == b"RIFX" else "<")
        if magic == b"fLaC":
            return _of_flac(file)
    return Inventory(others=["ID3 tags"] if magic.startswith(b"ID3") else [])
