"""WAV and FLAC files, scaled to ±1."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array, mapped
from ..extras import require_extra
from .audio_tags import inventory_of
from .levels import loses_detail
from .notices import notify
from .options import Options
from .recording import Recording
from .steps import Step

_FLOAT_SUBTYPES = ("FLOAT", "DOUBLE")
_BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
_WAV_FORMATS = ("WAV", "WAVEX", "RF64")
_TAG = " tag"
_BLOCK_FRAMES = 1 << 18
_LARGEST_WAV = (1 << 32) - (1 << 20)  # Bytes of samples, with room for the tags.


@dataclass(frozen=True)
class Encoding:
    rate: int
    subtype: str
    container: str


def _full_scale(subtype: str) -> int | None:
    """Compressed subtypes decode to 16 bits."""
    return None if subtype in _FLOAT_SUBTYPES else 1 << (_BITS.get(subtype, 16) - 1)


def _samples(file: Any) -> Array:
    """A long recording goes to a scratch file."""
    if file.frames * file.channels <= mapped.LARGE_ELEMENTS:
        return np.asarray(file.read(file.frames))
    with mapped.scratch_file() as scratch:
        count = 0
        while len(block := file.read(_BLOCK_FRAMES)):
            scratch.write(block.data)
            count += len(block)
        scratch.flush()
        return np.memmap(scratch, block.dtype, "r", shape=(count, *block.shape[1:]))


def _blocks(values: Array) -> Iterator[Array]:
    for start in range(0, len(values), _BLOCK_FRAMES):
        yield values[start : start + _BLOCK_FRAMES]
        mapped.release(values)


def _extremes(values: Array) -> Array:
    found = np.array([(block.min(), block.max()) for block in _blocks(values)])
    return np.array([found.min(), found.max()])


def read_audio(path: Path, options: Options) -> Recording:
    with require_extra("soundfile", "files").SoundFile(path) as file:
        encoding = Encoding(file.samplerate, file.subtype, file.format)
        tags = file.copy_metadata()
        promised = file.frames
        try:
            values = _samples(file)
        except RuntimeError as error:
            raise ValueError(f"it is truncated or damaged ({error})") from error
    inventory = inventory_of(path)
    missing = max(inventory.missing_share, 1 - len(values) / promised if promised else 0)
    if missing:
        notify(
            f"{path.name} is truncated: {missing:.1%} of the samples that its header promises are "
            f"missing. The {len(values) / encoding.rate:.3g} s that remain are used."
        )
    metadata = {name + _TAG: text for name, text in tags.items()}
    metadata |= dict.fromkeys(inventory.others)
    if inventory.tag_count > len(tags):
        metadata["uncommon tags"] = None
    if encoding.container == "WAVEX" and values.ndim == 2 and values.shape[1] > 2:
        metadata["speaker positions"] = None
    steps = {0: Step(1 / encoding.rate, "s")}
    full_scale = _full_scale(encoding.subtype)
    return Recording(values, "audio", encoding, metadata, steps=steps, full_scale=full_scale)


def _report_clipping(values: Array, name: str) -> None:
    sums = [
        (np.count_nonzero(abs(block) > 1), np.sum(np.minimum(block**2, 1)), np.sum(block**2))
        for block in _blocks(values)
    ]
    count, kept, energy = np.sum(sums, axis=0)
    notify(
        f"{count / values.size:.2%} of the samples were clipped to fit {name}, which "
        f"removes {1 - kept / energy:.2%} of the energy. A .npy file keeps them."
    )


class _WatchedFile(io.FileIO):
    """It keeps the error of a failed write, since libsndfile does not report every one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while len(rest) and self.failure is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size


def _fitting_subtype(path: Path, extremes: Array, source: Recording, container: str) -> str:
    """The input's, unless it would clip the result or round it to silence."""
    subtype: str = source.layout.subtype
    if not require_extra("soundfile", "files").check_format(container, subtype):
        notify(f"{container} cannot hold {subtype}, so {path.name} has 24 bits.")
        subtype = "PCM_24"
    full_scale = _full_scale(subtype)
    peak = float(abs(extremes).max())
    source = replace(source, values=_extremes(source.values))
    if full_scale is None or (peak <= 1 and not loses_detail(extremes, full_scale, source)):
        return subtype
    if container in _WAV_FORMATS:
        notify(f"The result peaks at {peak:.3g} of full scale, so {path.name} has 32-bit floats.")
        return "FLOAT"
    harm, remedy = ("clip", "--clip") if peak > 1 else ("round to near silence", "--normalize")
    raise ValueError(
        f"The result peaks at {peak:.3g} of full scale, which {container} would {harm}. "
        f"Write a .wav file, or pass {remedy}."
    )


def write_audio(path: Path, values: Array, source: Recording, options: Options) -> set[str]:
    if source.kind != "audio":
        raise ValueError(f"{path.name} needs a sample rate, which only an audio input gives.")
    soundfile = require_extra("soundfile", "files")
    encoding: Encoding = source.layout
    container = path.suffix[1:].upper()
    if container == "WAV" and encoding.container in _WAV_FORMATS:
        container = encoding.container
    holds_floats = container in _WAV_FORMATS and encoding.subtype in _FLOAT_SUBTYPES
    extremes = _extremes(values)
    limit = 1 if options.clip and not holds_floats else np.inf
    if abs(extremes).max() > limit:
        _report_clipping(values, path.name)
    subtype = _fitting_subtype(path, extremes.clip(-limit, limit), source, container)
    sample_bytes = (_BITS | {"FLOAT": 32, "DOUBLE": 64}).get(subtype, 16) // 8
    if container in _WAV_FORMATS and values.size * sample_bytes > _LARGEST_WAV:
        container = "RF64"
    channels = 1 if values.ndim == 1 else values.shape[1]
    with (
        _WatchedFile(path, "w+") as target,
        soundfile.SoundFile(target, "w", encoding.rate, channels, subtype, None, container) as file,
    ):
        for name, text in source.metadata.items():
            if name.endswith(_TAG):
                setattr(file, name.removesuffix(_TAG), text)
        for block in _blocks(values):
            file.write(block.clip(-limit, limit))
    if target.failure is not None:
        raise target.failure
    # Each container drops some tags without a word.
    with soundfile.SoundFile(path) as file:
        return {name + _TAG for name in file.copy_metadata()}
