"""Whole calls of `deconvolve`, with their fits, against filters that are given their gains."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
import scipy.signal
import skimage

import pyinverse as pi
from pyinverse.arrays import buffers
from pyinverse.backends.arithmetic import copy
from pyinverse.experiments.timing import alternated_seconds, median_seconds

from scenes import DECAY, NOISE, POLE, minute_in_a_room, photograph, recording, stack_of_counts

BATCHES = {"1e6": (10**6,), "1000x500": (1000, 500), "256x65536": (256, 65536), "5000": (5000,)}
# How many plain Wiener filters a call may take.
STATIONARY_TIMES = {"1e6": 2, "1000x500": 8, "256x65536": 1.5, "5000": 20}
DEFAULT_TIMES = {"1e6": 30, "1000x500": 60, "256x65536": 30}


def plain_wiener(y):
    """With the true spectra. It takes the record to wrap around."""
    n = y.shape[-1]
    transfer = scipy.fft.rfft(DECAY, n)
    power = abs(scipy.fft.rfft([1, -POLE], n)) ** -2
    gains = transfer.conj() * power / (abs(transfer) ** 2 * power + NOISE**2)
    gains = gains.astype(np.result_type(y, np.complex64))
    workers = pi.backend_info().workers
    return lambda: scipy.fft.irfft(scipy.fft.rfft(y, workers=workers) * gains, n, workers=workers)


def no_worse_than_peer(x):
    def check(ours, theirs):
        assert np.mean((ours - x) ** 2) < 1.05 * np.mean((theirs - x) ** 2)

    return check


def race_recording(race, rng, case, dtype, prior, times):
    x, y = recording(rng, BATCHES[case], dtype)
    peers = {"plain Wiener": plain_wiener(y)}
    race(lambda: pi.deconvolve(y, DECAY, prior).x, peers, 1 / times, check=no_worse_than_peer(x))


@pytest.mark.parametrize("case", STATIONARY_TIMES)
def test_stationary(race, rng, case, dtype):
    race_recording(race, rng, case, dtype, "stationary", STATIONARY_TIMES[case])


@pytest.mark.parametrize("case", DEFAULT_TIMES)
def test_default(race, rng, case):
    race_recording(race, rng, case, np.float32, None, DEFAULT_TIMES[case])


@pytest.mark.parametrize(("prior", "target"), [("stationary", 1), (None, 3), ("tv", 3)])
def test_photograph(race, rng, prior, target):
    x, y, kernel = photograph(rng)
    psf = kernel.astype(np.float32)
    peers = {"30 Richardson-Lucy steps": lambda: skimage.restoration.richardson_lucy(y, psf, 30)}
    if prior == "stationary":
        peers = {"scikit-image wiener": lambda: skimage.restoration.wiener(y, psf, 0.01)}

    def ours():
        return pi.deconvolve(y, kernel, prior, origin="center").x

    race(ours, peers, target, check=no_worse_than_peer(x))


def test_counts(race, rng):
    x, y, kernel = stack_of_counts(rng)
    psf = kernel.astype(np.float32)

    def peer():
        return skimage.restoration.richardson_lucy(y, psf, 30, clip=False)

    def ours():
        return pi.deconvolve(y, kernel, bounds=(0, None)).x

    race(ours, {"30 Richardson-Lucy steps": peer}, 2, check=no_worse_than_peer(x))


@pytest.mark.parametrize(("prior", "limit"), [("stationary", 0.6), (None, 4)])
def test_room(note, request, rng, prior, limit):
    y, room = minute_in_a_room(rng)
    seconds = median_seconds(lambda: pi.deconvolve(y, room, prior, origin=0))
    note(f"A minute in a room, {prior or 'default'}: {seconds:.2f} s; the target is {limit} s")
    assert seconds <= limit or not request.config.getoption("--enforce")


def on_two_workers(call):
    """Its time, over that on one."""

    def on(workers):
        with pi.configure(workers=workers):
            call()

    samples = alternated_seconds({"one": partial(on, 1), "two": partial(on, 2)})
    return np.median(samples["two"]) / np.median(samples["one"])


@pytest.mark.parametrize("prior", ["stationary", None])
@pytest.mark.parametrize("case", [*DEFAULT_TIMES, "2030x2030"])
def test_workers_and_memory(note, rng, case, prior):
    y, kernel = (
        (recording(rng, BATCHES[case], np.float32)[1], DECAY)
        if case in BATCHES
        else photograph(rng)[1:]
    )
    call = partial(pi.deconvolve, y, kernel, prior, origin=0 if case in BATCHES else "center")
    share = on_two_workers(call)
    copy_share = on_two_workers(partial(copy, y, out=y.copy()))
    buffers.forget_freed()
    tracemalloc.start()
    call()
    copies = tracemalloc.get_traced_memory()[1] / y.nbytes
    tracemalloc.stop()
    note(
        f"{prior or 'default'}, {case}: {share:.2f} on two workers, where a copy takes "
        f"{copy_share:.2f}; {copies:.1f} copies"
    )
