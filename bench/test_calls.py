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

DECAY = np.exp(-np.arange(31) / 6) / np.exp(-np.arange(31) / 6).sum()
POLE = 0.95
NOISE = 0.1
BATCHES = {"1e6": (10**6,), "1000x500": (1000, 500), "256x65536": (256, 65536), "5000": (5000,)}
# How many plain Wiener filters a call may take.
STATIONARY_TIMES = {"1e6": 2, "1000x500": 8, "256x65536": 1.5, "5000": 20}
DEFAULT_TIMES = {"1e6": 30, "1000x500": 60, "256x65536": 30}


def recording(rng, shape, dtype, kernel=DECAY):
    """The signal, and the window on its blur."""
    spare = len(kernel) - 1
    x = scipy.signal.lfilter([1], [1, -POLE], rng.normal(size=(*shape[:-1], shape[-1] + spare)))
    y = scipy.signal.oaconvolve(x, kernel[(None,) * (x.ndim - 1)], "valid", axes=-1)
    return x[..., spare:], (y + NOISE * rng.normal(size=shape)).astype(dtype)


def photograph(rng):
    """Of 2030², under camera shake."""
    scene = np.tile(skimage.data.camera() / 255, (4, 4))
    path = np.clip(9 + rng.normal(size=(60, 2)).cumsum(0), 0, 18).astype(int)
    kernel = np.zeros((19, 19))
    np.add.at(kernel, tuple(path.T), 1 / 60)
    y = scipy.signal.fftconvolve(scene, kernel, "valid") + 0.01 * rng.normal(size=(2030, 2030))
    return scene[9:-9, 9:-9], y.astype(np.float32), kernel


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


def stack_of_counts(rng):
    """Of 64 × 256 × 256: beads and faint clouds, under a widefield blur."""
    offsets = np.indices((15, 11, 11)) - np.reshape([7, 5, 5], (3, 1, 1, 1))
    kernel = np.exp(-(offsets[0] ** 2 / 12 + (offsets[1:] ** 2).sum(axis=0) / 4))
    kernel /= kernel.sum()
    shape = (78, 266, 266)
    clouds = scipy.ndimage.gaussian_filter(rng.normal(size=shape).astype(np.float32), 3)
    scene = 2 + 20 * (clouds > clouds.std()) + 3000.0 * (rng.random(shape) < 3e-4)
    y = rng.poisson(scipy.signal.fftconvolve(scene, kernel, "valid"))
    return scene[7:-7, 5:-5, 5:-5], y.astype(np.float32), kernel


def test_counts(race, rng):
    x, y, kernel = stack_of_counts(rng)
    psf = kernel.astype(np.float32)

    def peer():
        return skimage.restoration.richardson_lucy(y, psf, 30, clip=False)

    def ours():
        return pi.deconvolve(y, kernel, bounds=(0, None)).x

    race(ours, {"30 Richardson-Lucy steps": peer}, 2, check=no_worse_than_peer(x))


def minute_in_a_room(rng):
    """At 48 kHz, with a second of echoes."""
    room = rng.normal(size=48_000) * np.exp(-np.arange(48_000) / 7000)
    room[0] = 20
    room /= np.linalg.norm(room)
    return recording(rng, (60 * 48_000,), np.float32, room)[1], room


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
