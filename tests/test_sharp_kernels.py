"""The default call under kernels with no stop band, where signal can pass for clicks or noise."""

import numpy as np
import pytest
from scipy import signal

import pyinverse as pi
from pyinverse.inference import tuning

from recordings import rms, spikes, staircase


def decaying(rng, X, decay, std):
    """Through an exponential, which starts at once and passes every frequency."""
    kernel = np.exp(-np.arange(10 * decay) / decay)
    return signal.lfilter(kernel, 1, X) + std * rng.normal(size=X.shape), kernel


@pytest.mark.parametrize(("decay", "std"), [(1, 0.05), (2, 0.02), (8, 0.1)])
def test_the_sample_before_a_sharp_onset_is_no_click(rng, decay, std):
    x = spikes(rng, 3000)
    x[[1000, 1001, 2000, 2001]] = 6, 10, 20, 12
    y, kernel = decaying(rng, x, decay, std)
    result = pi.deconvolve(y, kernel, origin=0)
    assert result.diagnostics["outliers"] == 0
    assert abs(result.x - x)[20:].max() < 10 * std


def test_every_group_of_a_batch_has_its_noise_corrected(rng):
    X = (rng.random((40, 500)) < 0.01) * rng.exponential(5, (40, 500))
    X *= 2.0 ** rng.integers(3, size=(40, 1))
    Y, kernel = decaying(rng, X, 2, 0.02)
    result = pi.deconvolve(Y, kernel, origin=0, axes=-1)
    assert len(result.noise) > tuning.MOST_CONTESTS
    assert np.median(result.noise.std) == pytest.approx(0.02, rel=0.3)
    assert rms(result.x - X) < 0.02


def test_noise_that_the_first_fit_overstates_tenfold(rng):
    y, kernel = decaying(rng, spikes(rng, 3000), 4, 0.004)
    assert pi.deconvolve(y, kernel, "stationary", origin=0).noise.std > 0.04
    assert pi.deconvolve(y, kernel, origin=0).noise.std == pytest.approx(0.004, rel=0.3)


@pytest.mark.parametrize("decay", [1, 2, 4])
def test_a_step_under_a_sharp_onset_is_no_click(rng, decay):
    y, kernel = decaying(rng, staircase(rng, 1500), decay, 0.01)
    assert pi.deconvolve(y, kernel, origin=0).diagnostics["outliers"] == 0


@pytest.mark.parametrize("decay", [2, 4])
def test_a_click_among_steps(rng, decay):
    x = staircase(rng, 1500)
    y, kernel = decaying(rng, x, decay, 0.01)
    y[700] += 3
    result = pi.deconvolve(y, kernel, origin=0)
    assert result.diagnostics["outliers"] == 1
    assert abs(result.x - x)[695:705].max() < 0.1


def test_noise_that_the_first_fit_understates(rng):
    """Under a box, only a few narrow nulls show the noise to a spectral fit."""
    kernel = np.ones(6) / 6
    ratios = []
    for _ in range(12):
        x = (rng.random(1500) < 0.01) * rng.normal(0, 5, 1500)
        y = signal.lfilter(kernel, 1, x) + 0.003 * rng.normal(size=1500)
        results = (pi.deconvolve(y, kernel, prior, origin=0) for prior in ("stationary", None))
        ratios.append([result.noise.std / 0.003 for result in results])
    corrected = [final for first, final in ratios if first < 0.75]
    assert corrected
    assert corrected == pytest.approx([1] * len(corrected), rel=0.15)
