"""1000 signals with a kernel each may take three times as long as with one kernel."""

from functools import partial

import numpy as np
import pytest
import scipy.signal

import pyinverse as pi
from pyinverse.experiments.timing import median_seconds

COUNT = 1000
NOISE = 0.1
priors = pytest.mark.parametrize("prior", ["stationary", None])
lengths = pytest.mark.parametrize("length", [500, 4000])


def decays(rng):
    return rng.uniform(0.6, 0.9, (COUNT, 1)) ** np.arange(31) * rng.uniform(0.5, 1, (COUNT, 31))


def drifting(rng, length):
    return scipy.signal.lfilter([1], [1, -0.95], rng.normal(size=(COUNT, length)))


def race_bank(race, rng, x, kernels, mode, prior):
    def call_for(taps):
        A = pi.Convolution(taps, x.shape[1], mode)
        y = A(x) + NOISE * rng.normal(size=(COUNT, *A.out_shape))
        y = y.astype(np.complex64 if A.is_complex else np.float32)
        if mode != "valid":
            return lambda: pi.reconstruct(A, y, prior).x
        return lambda: pi.deconvolve(y, taps, prior, origin=0, axes=-1).x

    def check(ours, theirs):
        truth = x[:, -ours.shape[1] :]
        assert np.std(ours - truth) < 2 * np.std(theirs - truth)

    race(call_for(kernels), {"one kernel": call_for(kernels[0])}, 1 / 3, check=check)


@priors
@lengths
def test_own_kernels(race, rng, length, prior):
    race_bank(race, rng, drifting(rng, length + 30), decays(rng), "valid", prior)


@priors
def test_own_rooms(race, rng, prior):
    rooms = 0.1 * rng.normal(size=(COUNT, 1500)) * np.exp(-np.arange(1500) / 250)
    rooms[:, 0] = 1
    race_bank(race, rng, drifting(rng, 9499), rooms, "valid", prior)


@lengths
@pytest.mark.parametrize("mode", ["same", "full"])
def test_own_kernels_with_known_ends(race, rng, length, mode):
    race_bank(race, rng, drifting(rng, length), decays(rng), mode, None)


@lengths
def test_own_kernels_at_one_signal_to_noise_ratio(race, rng, length):
    x = drifting(rng, length + 30)

    def call_for(taps):
        y = pi.Convolution(taps, length + 30, "valid")(x)
        y += NOISE * y.std(axis=1, keepdims=True) * rng.normal(size=y.shape)
        return partial(pi.deconvolve, y.astype(np.float32), taps, origin=0, axes=-1)

    def check(ours, theirs):
        assert np.std(ours.x - x[:, 30:]) < 2 * np.std(theirs.x - x[:, 30:])

    kernels = decays(rng)
    race(call_for(kernels), {"one kernel": call_for(kernels[0])}, 1 / 3, check=check)


def test_own_complex_kernels(race, rng):
    kernels = rng.normal(size=(COUNT, 21, 2)) @ [1, 1j] * 0.8 ** np.arange(21)
    race_bank(race, rng, drifting(rng, 620) + 1j * drifting(rng, 620), kernels, "valid", None)


def test_spikes(note, rng):
    """They hold contests and take ADMM, which Gaussian signals do not."""
    kernels = np.exp(-0.5 * (np.arange(-15, 16) / rng.uniform(1.5, 4, (COUNT, 1))) ** 2)
    x = 10 * rng.normal(size=(COUNT, 530)) * (rng.random((COUNT, 530)) < 0.02)
    for name, taps in {"one kernel": kernels[0], "a kernel each": kernels}.items():
        y = pi.Convolution(taps, 530, "valid")(x) + NOISE * rng.normal(size=(COUNT, 500))
        call = partial(pi.deconvolve, y.astype(np.float32), taps, axes=-1)
        note(f"1000 x 500 samples of spikes, {name}: {median_seconds(call):.2f} s")
