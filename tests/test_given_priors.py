"""Long signals under a stationary prior from examples, which they never quite follow."""

import numpy as np
import pytest
import scipy.signal
import soundfile

import pyinverse as pi
from pyinverse.inference.fitting import noise as noise_fits
from pyinverse.inference.solvers.exact.structured import IterativeSolver

MILD = np.array([0.08, 0.28, 1, 0.28, 0.08])
MARKOV = pi.AutoregressiveCov([0.9], 0.44)


def decibels_lost(A, X, prior, noise, rng):
    """By fitting the noise, against knowing it."""
    Y = A(X) + noise.sample(A.out_shape, len(X), rng=rng)
    fitted, known = (np.mean((pi.reconstruct(A, Y, prior, n).x - X) ** 2) for n in ("auto", noise))
    return 10 * np.log10(fitted / known)


def vowels(rng, count, n):
    """Each has its own pitch and formant."""
    signals = []
    for _ in range(count):
        pulses = np.arange(n) % rng.integers(30, 80) == 0
        formant = [1, -1.9 * np.cos(rng.uniform(0.3, 1.2)), 0.9025]
        signals.append(scipy.signal.lfilter([1], formant, pulses + 0.02 * rng.normal(size=n)))
    return np.array(signals)


def test_a_signal_unlike_its_examples_is_not_taken_for_coloured_noise(rng):
    A = pi.Convolution(MILD, 3000, "valid")
    for _ in range(12):
        prior = pi.GaussianPrior.fit(vowels(rng, 4, 3000), family="stationary")
        y = A(vowels(rng, 1, 3000)) + 0.01 * rng.normal(size=A.out_shape)
        assert isinstance(pi.reconstruct(A, y, prior).noise, pi.IsotropicCov)


def test_nor_is_real_speech(data, rng):
    paths = sorted((data / "harvard" / "test").iterdir())[:16]
    speech = np.array([soundfile.read(path)[0][2000:10000] for path in paths])
    prior = pi.GaussianPrior.fit(speech[:4], family="stationary")
    A = pi.Convolution(MILD, 8000, "valid")
    losses = [decibels_lost(A, x[None], prior, pi.IsotropicCov(std=0.003), rng) for x in speech[4:]]
    assert np.mean(losses) < 1.5


@pytest.mark.parametrize(
    "noise",
    [
        pi.IsotropicCov(std=0.2),
        pi.AutoregressiveCov([0.8], 0.12),
        pi.AutoregressiveCov([-0.8], 0.12),
    ],
)
def test_a_middling_batch_with_stationary_noise_needs_no_fit_by_matrices(noise, rng, monkeypatch):
    monkeypatch.delattr(noise_fits, "fit_by_matrices")
    A = pi.Convolution(np.hanning(11) / 5, 450, "valid")
    assert decibels_lost(A, MARKOV.sample(450, 100, rng=rng), MARKOV, noise, rng) < 0.05


@pytest.mark.parametrize("is_masked", [False, True])
def test_uneven_noise_in_such_a_batch_is_still_found(is_masked, rng):
    A = pi.Convolution(np.hanning(11) / 5, 420, "valid")
    if is_masked:
        A = pi.Mask(np.arange(410) % 9 != 4) @ A
    std = np.linspace(0.06, 0.5, A.shape[0])
    Y = A(MARKOV.sample(420, 100, rng=rng)) + std * rng.normal(size=(100, len(std)))
    found = pi.reconstruct(A, Y, MARKOV).noise
    assert np.mean(abs(np.log(found.std / std))) < 0.15


@pytest.mark.parametrize(("shape", "gaps"), [((48, 48), 0), ((48, 48), 0.1), ((13, 13, 13), 0)])
def test_std_takes_no_conjugate_gradients_and_matches_the_dense_one(shape, gaps, rng, monkeypatch):
    examples = rng.normal(size=(4, *shape))
    for axis in range(1, examples.ndim):
        examples = scipy.signal.lfilter([1], [1, -0.9], examples, axis)
    prior = pi.GaussianPrior.fit(examples, family="stationary", ndim=len(shape))
    A = pi.Convolution(rng.random((3,) * len(shape)), shape, "valid")
    if gaps:
        A = pi.Mask(rng.random(A.out_shape) > gaps) @ A
    noise, y = pi.IsotropicCov(std=1), np.zeros(A.out_shape)
    exact = pi.Posterior(A, prior, noise, method="dense").std(y)
    monkeypatch.delattr(IterativeSolver, "_solve")
    errors = np.log(pi.Posterior(A, prior, noise).std(y) / exact)
    assert abs(errors.mean()) < 0.03
    assert errors.std() < 0.09
