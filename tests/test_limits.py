"""A container's limits, from files laid out as Linux lays them out."""

import os

import pytest

import pyinverse as pi
from pyinverse import limits

MB = 10**6


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Puts the process, on a machine of 64 processors, in the group that `files` describe."""

    def enter(membership, filesystem, files, root="/"):
        mount_point = tmp_path / "control groups"
        escaped = str(mount_point).replace(" ", r"\040")
        (tmp_path / "cgroup").write_text(membership + "\n")
        (tmp_path / "mountinfo").write_text(
            "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
            f"36 22 0:32 {root} {escaped} ro,nosuid master:7 - {filesystem}\n"
        )
        for name, content in files.items():
            (mount_point / name).parent.mkdir(parents=True, exist_ok=True)
            (mount_point / name).write_text(f"{content}\n")

    monkeypatch.setattr(limits, "_OWN_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    return enter


V2 = "cgroup2 cgroup2 rw"
V1_CPU = "cgroup cgroup rw,cpu,cpuacct"


def v1_quota(quota):
    return {"cpu.cfs_quota_us": quota, "cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (("0::/", V2, {"cpu.max": "200000 100000"}), 2),
        (("0::/", V2, {"cpu.max": "10000 100000"}), 1),
        (("0::/", V2, {"cpu.max": "max 100000"}), 64),
        (("0::/", V2, {"cpu.max": "9900000 100000"}), 64),
        (("0::/pod/job", V2, {"pod/cpu.max": "250000 100000", "pod/job/cpu.max": "max 1"}), 3),
        (("0::/mine", V2, {"other/cpu.max": "100000 100000"}), 64),
        (("3:cpu,cpuacct:/docker/a1", V1_CPU, v1_quota(400000), "/docker/a1"), 4),
        (("3:cpu,cpuacct:/", V1_CPU, v1_quota(-1)), 64),
    ],
)
def test_workers_follow_the_cpu_quota(container, layout, expected):
    container(*layout)
    assert pi.backend_info().workers == expected


def test_without_control_groups_the_affinity_decides(container):
    assert pi.backend_info().workers == 64


@pytest.mark.parametrize(
    "layout",
    [
        (
            "0::/pod/job",
            V2,
            {
                "pod/job/memory.max": "max",
                "pod/memory.max": 100 * MB,
                "pod/memory.current": 90 * MB,
                "pod/memory.stat": f"anon 1\nactive_file {10 * MB}\ninactive_file {20 * MB}",
            },
        ),
        (
            "4:memory:/job",
            "cgroup cgroup rw,memory",
            {
                "memory.limit_in_bytes": 9223372036854771712,
                "job/memory.limit_in_bytes": 100 * MB,
                "job/memory.usage_in_bytes": 90 * MB,
                "job/memory.stat": f"inactive_file 1\ntotal_inactive_file {30 * MB}",
            },
        ),
    ],
)
def test_dense_jobs_must_fit_the_memory_limit(container, layout):
    container(*layout)
    assert limits.available_memory() == 40 * MB
    with pytest.raises(MemoryError, match=r"needs about 0\.07 GB, and 0\.04 GB are free"):
        pi.Identity(3000).to_dense()
