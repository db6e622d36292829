"""Times us beside the peers, checks that the answers agree, and prints a row for each race."""

import statistics
import time
import timeit

import numpy as np
import pytest

import pyinverse as pi
from pyinverse.experiments.timing import alternated_seconds

ROWS, NOTES = [], []
FAR_BEHIND = 4  # A peer whose trial call takes this many times the best one's is timed only once.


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
def race(request):
    """race(ours, peers, target): the fastest peer's median time over ours should reach `target`.

    Coming within `slack` of the least time of `floor`, a plain copy or product, also meets the
    target, unless that leaves us under `least` times the peer. `work` gives what a contender's call
    achieves, where they differ: times are then for one unit of it.
    """

    def run(
        ours, peers, target, floor=None, slack=1.5, least=0, tolerance=None, check=None, work=None
    ):
        expected = ours()
        units = {"ours": work(expected) if work else 1}
        times = {}
        for name, peer in peers.items():
            start = time.perf_counter()
            answer = peer()
            first = time.perf_counter() - start
            if check:
                check(expected, answer)
            else:
                assert_agree(expected, answer, name, tolerance)
            units[name] = work(answer) if work else 1
            del answer
            # A call of seconds is timed once; compiling peers are warmed up by their tests.
            times[name] = (first if first > 2 else timeit.timeit(peer, number=1)) / units[name]
        del expected
        close = {
            name: peer
            for name, peer in peers.items()
            if times[name] < FAR_BEHIND * min(times.values()) + 1e-3
            and times[name] * units[name] < 2
        }
        samples = alternated_seconds({"ours": ours} | close | ({"floor": floor} if floor else {}))
        limit = min(samples.pop("floor")) if floor else None
        times |= {name: statistics.median(own) / units[name] for name, own in samples.items()}
        seconds = times.pop("ours")
        ratio = min(times.values()) / seconds
        met = ratio >= target or (bool(floor) and seconds <= slack * limit and ratio >= least)
        row = {"ours": seconds, "peers": times, "floor": limit, "ratio": ratio, "target": target}
        ROWS.append((request.node.name.removeprefix("test_"), row | {"met": met}))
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
            f"| {name} | {milliseconds(row['ours'])} | {peers} | {milliseconds(row['floor'])} "
            f"| {row['ratio']:.3g} | {row['target']:.3g}{verdict} |"
        )
    for line in NOTES:
        write(f"\n{line}")
