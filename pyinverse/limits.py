"""The processors and memory that this process may use, inside a container too.

A container's limits are those of its Linux control group (cgroup), and of each group above it.
The processor count and the free memory that the system reports know nothing of them.
"""

import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_OWN_PROCESS = Path("/proc/self")

# For cgroup v2, then v1: the limit's file, the usage's file, and the prefix of statistics that
# include the groups below.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def usable_cpus() -> int:
    """How many threads can run at once under the CPU affinity and the CPU quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    quota = _cpu_quota(_OWN_PROCESS)
    return count if quota >= count else math.ceil(quota)


def available_memory() -> int:
    """How many more bytes can be used without swapping, or being killed for using them."""
    import psutil

    return min([psutil.virtual_memory().available, *_memory_headrooms(_OWN_PROCESS)])


@functools.cache
def _cpu_quota(process: Path) -> float:
    """In processors. It is read once, because every threaded call asks."""
    quotas = [math.inf]
    for group in _groups(process, "cpu"):
        words = _read(group / "cpu.max").split()
        words = words or [_read(group / "cpu.cfs_quota_us"), _read(group / "cpu.cfs_period_us")]
        if all(word.isdigit() for word in words):  # No limit is written "max", or -1.
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def _memory_headrooms(process: Path) -> Iterator[int]:
    for group in _groups(process, "memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit = _read(group / limit_file)
            if not limit.isdigit():
                continue
            usage = int(_read(group / usage_file) or 0)
            statistics = dict(map(str.split, _read(group / "memory.stat").splitlines()))
            # The usage counts cached files, which the kernel gives up on demand.
            cached = sum(int(statistics.get(f"{prefix}{age}active_file", 0)) for age in ("", "in"))
            yield max(0, int(limit) - max(0, usage - cached))


def _groups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's own group and of those above it, as far as they are mounted."""
    memberships = [line.split(":", 2) for line in _read(process / "cgroup").splitlines()]
    for root, mount_point, wanted in _mounts(process, controller):
        for _, controllers, path in memberships:
            if wanted not in controllers.split(","):
                continue
            own = PurePosixPath(path)
            inside = own.is_relative_to(root) and ".." not in own.parts
            relative = own.relative_to(root) if inside else PurePosixPath()
            yield from (mount_point / part for part in (relative, *relative.parents))


def _mounts(process: Path, controller: str) -> Iterator[tuple[str, Path, str]]:
    """Each hierarchy that may hold `controller`: its top group, its folder and its name."""
    for line in _read(process / "mountinfo").splitlines():
        place, _, source = line.partition(" - ")
        kind, *_, options = source.split(" ")
        root, mount_point = map(_unescaped, place.split(" ")[3:5])
        if kind == "cgroup2":  # One hierarchy, with no name, holds all controllers.
            yield root, Path(mount_point), ""
        elif kind == "cgroup" and controller in options.split(","):
            yield root, Path(mount_point), controller


def _unescaped(field: str) -> str:
    """mountinfo writes a space or a backslash in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _read(path: Path) -> str:
    """Empty where the file is missing, as all are outside Linux."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
