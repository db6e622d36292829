"""Times us beside the peers, checks that the answers agree, and prints a row for each race."""

import time

import numpy as np
import pytest

import pyinverse as pi
from pyinverse.experiments.timing import median_seconds, schedule

ROWS, NOTES = [], []


def pytest_addoption(parser):
    parser.addoption("--enforce", action="store_true", help="fail on a missed target")


def assert_agree(ours, theirs, name, tolerance):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    tolerance = tolerance or 1000 * np.finfo(ours.dtype).eps
    gap = np.abs(ours - theirs).max() / np.abs(ours).max()
    assert gap <= tolerance, f"{name} differs by {gap:.1e}"


@pytest.fixture(params=[np.float32, np.float64], ids=["f32", "f64"])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def note():
    """Prints a line under the table."""
    return NOTES.append


@pytest.fixture
def race(benchmark, request):
    """race(ours, peers, target): the fastest peer's time over ours should reach `target`.

    Coming within `slack` of `floor`, a plain copy or product, also meets the target. `work` gives
    what a contender's call achieves, where they differ: times are then for one unit of it.
    """

    def run(ours, peers, target, floor=None, slack=1.3, tolerance=None, check=None, work=None):
        expected = ours()
        rounds, calls = schedule(ours, seconds=0.6)
        benchmark.pedantic(ours, rounds=rounds, iterations=calls)
        seconds = benchmark.stats["median"] / (work(expected) if work else 1)
        times = {}
        for name, peer in peers.items():
            start = time.perf_counter()
            answer = peer()
            first = time.perf_counter() - start
            if check:
                check(expected, answer)
            else:
                assert_agree(expected, answer, name, tolerance)
            # A call of many seconds is timed once; compiling peers are warmed up by their tests.
            times[name] = (first if first > 4 else median_seconds(peer)) / (
                work(answer) if work else 1
            )
        copy = median_seconds(floor) if floor else None
        ratio = min(times.values()) / seconds
        met = ratio >= target or (copy is not None and seconds <= slack * copy)
        row = {"ours": seconds, "peers": times, "copy": copy, "ratio": ratio, "target": target}
        benchmark.extra_info.update(row, met=bool(met))
        ROWS.append((request.node.name.removeprefix("test_"), benchmark.extra_info))
        assert met or not request.config.getoption("--enforce"), f"{ratio:.1f}x, not {target}x"

    return run


def milliseconds(seconds):
    return "" if seconds is None else f"{float(f'{1e3 * seconds:.3g}'):g}"


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write(f"\n{pi.backend_info()}; median times in ms\n")
    write("| Case | Ours | Peers | Floor | Ratio | Target |\n|---|---|---|---|---|---|")
    for name, row in ROWS:
        ranked = sorted(row["peers"].items(), key=lambda item: item[1])
        peers = ", ".join(f"{peer} {milliseconds(seconds)}" for peer, seconds in ranked)
        verdict = (
            "" if row["ratio"] >= row["target"] else " (floor)" if row["met"] else " **missed**"
        )
        write(
            f"| {name} | {milliseconds(row['ours'])} | {peers} | {milliseconds(row['copy'])} "
            f"| {row['ratio']:.3g} | {row['target']:.3g}{verdict} |"
        )
    for line in NOTES:
        write(f"\n{line}")
