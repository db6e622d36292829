"""Default calls on complex data, whose gaps, weights and spikes take solvers of their own."""

import numpy as np
import pytest
import scipy.signal

import pyinverse as pi
from pyinverse.experiments.timing import median_seconds

KERNEL = np.hanning(12) * np.exp(0.7j * np.arange(12)) / 5
LENGTH = 20_000


def normal(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)


def note_call(note, name, rng, x, weights=None):
    y = scipy.signal.fftconvolve(x, KERNEL[None], "valid", axes=-1)
    y += (
        0.03 * normal(rng, *y.shape) / (1 if weights is None else np.sqrt(weights + (weights == 0)))
    )

    def call():
        return pi.deconvolve(y, KERNEL, origin=0, axes=-1, weights=weights).x

    gain = 20 * np.log10(np.std(x) / np.std(call() - x[:, len(KERNEL) - 1 :]))
    note(f"Complex, {name}: {1e3 * median_seconds(call):.0f} ms, {gain:.1f} dB")


@pytest.mark.parametrize("spoiling", ["whole", "gaps", "weights"])
def test_carrier(note, rng, spoiling):
    innovations = normal(rng, 1, LENGTH + len(KERNEL) - 1)
    x = scipy.signal.lfilter([1], [1, -0.99 * np.exp(0.7j)], innovations)
    weights = {
        "whole": None,
        "gaps": 1.0 * (rng.random(LENGTH) > 0.05),
        "weights": np.exp(rng.normal(size=LENGTH)),
    }
    note_call(note, f"a carrier, {spoiling}", rng, x, weights[spoiling])


@pytest.mark.parametrize("count", [1, 200])
def test_spikes(note, rng, count):
    x = normal(rng, count, 3000) * (rng.random((count, 3000)) < 0.03)
    note_call(note, f"{count} × 3000 spikes", rng, x)
