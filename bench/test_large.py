"""Peers iterate until their error is within 1% of ours. Our times include all set-up."""

import itertools
import tracemalloc

import numpy as np
import pylops
import pytest
import scipy.fft
import scipy.signal
import scipy.sparse.linalg
import skimage

import pyinverse as pi
from pyinverse.arrays import buffers
from pyinverse.covariances.spectra import spectrum_on
from pyinverse.experiments.timing import median_seconds


def to_equal_error(apply, right, error_of, goal):
    """SciPy's CG with the least number of iterations that reaches `goal`."""
    system = scipy.sparse.linalg.LinearOperator((right.size,) * 2, apply, dtype=float)
    counter = itertools.count(1)

    def watch(x):
        if (done := next(counter)) and error_of(x) <= 1.01 * goal:
            raise StopIteration(done)

    with pytest.raises(StopIteration) as reached:
        scipy.sparse.linalg.cg(system, right, rtol=1e-14, maxiter=5000, callback=watch)
    return lambda: scipy.sparse.linalg.cg(system, right, rtol=0, maxiter=reached.value.value)[0]


def long_problem(n, rng):
    kernel, prior = 0.97 ** np.arange(128) * rng.normal(size=128), pi.AutoregressiveCov([0.95])
    x = prior.sample(n + 127, rng=rng)
    return x, scipy.signal.oaconvolve(x, kernel, "valid") + 0.3 * rng.normal(size=n), kernel, prior


def test_long_signal(race, rng):
    x, y, kernel, prior = long_problem(2**20, rng)
    blur = pylops.signalprocessing.Convolve1D(len(x), kernel, offset=127, method="direct")
    whiten = pylops.signalprocessing.Convolve1D(len(x), np.array([1, -0.95]), method="direct")
    size = scipy.fft.next_fast_len(len(x), real=True)
    gains = scipy.fft.rfft(kernel, size)

    def by_pylops(v):
        return blur.H @ np.pad((blur @ v)[: len(y)], (0, 127)) / 0.09 + whiten.H @ (whiten @ v)

    def by_scipy(v):
        image = scipy.fft.irfft(scipy.fft.rfft(v, size) * gains)
        image[:127] = image[len(x) :] = 0
        rough = scipy.fft.irfft(scipy.fft.rfft(image) * gains.conj())[: len(x)] / 0.09
        return rough + np.convolve(v, [-0.95, 1.9025, -0.95], "same")

    def ours():
        return pi.reconstruct(
            pi.Convolution(kernel, len(x), "valid"), y, prior, pi.IsotropicCov(std=0.3)
        ).x

    def error_of(estimate):
        return np.std((estimate - x)[127:-127])

    right = scipy.signal.oaconvolve(y, kernel[::-1]) / 0.09
    peers = {
        name: to_equal_error(apply, right, error_of, error_of(ours()))
        for name, apply in [("PyLops CG", by_pylops), ("SciPy CG", by_scipy)]
    }
    race(
        ours,
        peers,
        10,
        check=lambda a, b: np.testing.assert_allclose(error_of(a), error_of(b), 0.02),
    )


def test_image(race, rng):
    x, kernel = skimage.data.camera() / 255 - 0.5, np.zeros((19, 19))
    np.add.at(
        kernel, tuple(np.clip(9 + rng.normal(size=(60, 2)).cumsum(0), 0, 18).astype(int).T), 1 / 60
    )
    y = scipy.signal.fftconvolve(x, kernel, "valid") + 0.01 * rng.normal(size=(494, 494))
    cov, grid = pi.deconvolve(y, kernel, "stationary").posterior.priors[0].cov, (576, 576)
    gains, power = scipy.fft.rfft2(kernel, grid), spectrum_on(cov.lags(x.shape), grid)

    def through(v, spectrum):
        return scipy.fft.irfft2(scipy.fft.rfft2(v, grid, workers=2) * spectrum, workers=2)

    blurred = abs(gains) ** 2 * power

    def in_observations(v):
        return through(v.reshape(y.shape), blurred)[:494, :494].ravel() + 1e-4 * v

    def to_signal(v):
        return through(np.pad(v.reshape(y.shape), (18, 0)), gains.conj() * power)[:512, :512]

    def in_signal(v):
        spectrum = scipy.fft.rfft2(v.reshape(grid), workers=2)
        image = scipy.fft.irfft2(spectrum * gains, workers=2)[18:512, 18:512]
        back = scipy.fft.rfft2(np.pad(image, (18, 64)), workers=2) * gains.conj()
        return scipy.fft.irfft2(back / 1e-4 + spectrum / power, workers=2).ravel()

    def ours():
        return pi.reconstruct(
            pi.Convolution(kernel, x.shape, "valid"), y, cov, pi.IsotropicCov(std=0.01)
        ).x

    def error_of(estimate):
        return np.sqrt(np.mean((estimate[9:503, 9:503] - x[9:503, 9:503]) ** 2))

    goal, right = error_of(ours()), through(np.pad(y, (18, 0)), gains.conj()).ravel() / 1e-4
    first = to_equal_error(in_observations, y.ravel(), lambda v: error_of(to_signal(v)), goal)
    second = to_equal_error(in_signal, right, lambda v: error_of(v.reshape(grid)), goal)
    peers = {
        "SciPy CG in y": lambda: to_signal(first()),
        "SciPy CG in x": lambda: second().reshape(grid),
    }
    race(
        ours,
        peers,
        3,
        check=lambda a, b: np.testing.assert_allclose(error_of(a), error_of(b), 0.02),
    )


def cost_of_deconvolving(y, kernel):
    buffers.forget_freed()
    tracemalloc.start()
    pi.deconvolve(y, kernel, "stationary")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return median_seconds(lambda: pi.deconvolve(y, kernel, "stationary")), peak


def test_growth(rng, note):
    (short, small), (long, large) = (
        cost_of_deconvolving(*long_problem(n, rng)[1:3]) for n in (10**6, 10**7)
    )
    note(
        f"stationary, 1e6 samples: {short:.2f} s, {small / 1e6:.0f} MB; 1e7: {long:.2f} s, "
        f"{large / 1e6:.0f} MB"
    )
    assert long < 14 * short
    assert large < min(11 * small, 3e9)
