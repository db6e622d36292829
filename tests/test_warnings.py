"""Each way of not converging gives its warning, and says so in the result."""

import numpy as np
import pytest

import pyinverse as pi
from pyinverse import linalg
from pyinverse.inference import tuning
from pyinverse.priors import total_variation

from recordings import BLUR, drifting, observed, staircase

AR = pi.AutoregressiveCov([0.8])
WHITE = pi.IsotropicCov(std=0.3)
A = pi.Convolution([1, 2, 0.5], 12)
X = AR.sample(12, 200, 0)
PAIRS = A(X) + WHITE.sample(14, 200, 1), X
Y = PAIRS[0][:5]
DENOISER = pi.DenoiserPrior(pi.GaussianPrior(0, AR).denoise, 0.1)
STEPS = observed(np.random.default_rng(0), staircase(np.random.default_rng(1), 500))

CALLS = {
    "Conjugate gradients left": lambda: linalg.cg(AR.to_dense(12), X[0], max_iterations=2),
    "Conjugate gradients stopped": lambda: pi.reconstruct(
        A, Y, AR, WHITE, method="cg", iterations=1
    ),
    "Reweighting still moved": lambda: pi.reconstruct(A, Y, AR, pi.StudentNoise(0.3), iterations=1),
    "ADMM still moved": lambda: pi.admm(A, Y, pi.LaplacePrior(1), WHITE, iterations=2),
    "ADMM had not settled after 2 ": lambda: pi.deconvolve(STEPS, BLUR, "tv", iterations=2),
    "AGEM had not settled": lambda: pi.agem(A, Y, pi.LaplacePrior(1), iterations=1),
    "chains have not mixed": lambda: pi.mala(A, Y, AR, WHITE, 20, start=0.0, step_size=1e-3),
    "dmsp still moved": lambda: pi.dmsp(A, Y, DENOISER, WHITE, steps=10, start=1e3),
    "daep still moved": lambda: pi.daep(A, Y, DENOISER, WHITE, steps=10, start=1e3),
}


@pytest.mark.parametrize("message", CALLS)
def test_a_call_that_stops_early(message):
    with pytest.warns(pi.ConvergenceWarning, match=message) as caught:
        result = CALLS[message]()
    assert not result.converged
    assert caught[0].filename == __file__


def test_chains_that_cover_too_little_of_the_posterior():
    """The noise is known, so it has settled from the start."""
    with pytest.warns(pi.ConvergenceWarning, match=r"held \d effective draws"):
        result = pi.agem(A, Y, pi.LaplacePrior(1), WHITE, chains=1, steps=10, step_size=1e-4)
    assert not result.converged


def test_a_fit_of_the_noise(monkeypatch):
    monkeypatch.setattr(tuning, "FIT_ITERATIONS", 1)
    with pytest.warns(pi.ConvergenceWarning, match="first fit of the noise"):
        assert not pi.reconstruct(A, PAIRS[0], AR, "diagonal").converged


def test_the_unseen_samples_of_a_periodic_solve(monkeypatch, rng):
    monkeypatch.setattr(tuning, "CG_ITERATIONS", 1)
    with pytest.warns(pi.ConvergenceWarning, match="unseen samples had not settled") as caught:
        result = pi.deconvolve(
            STEPS, BLUR, AR, WHITE, mask=rng.random(500) > 0.2, method="periodic"
        )
    assert not result.converged
    assert caught[0].filename == __file__


@pytest.mark.parametrize("prior", [None, "stationary", "adaptive"])
def test_a_fit_of_the_spectra(monkeypatch, rng, prior):
    monkeypatch.setattr(tuning, "FIT_ITERATIONS", 1)
    with pytest.warns(pi.ConvergenceWarning, match="first fit of the noise"):
        assert not pi.deconvolve(observed(rng, drifting(rng, 500)), BLUR, prior).converged


def test_gradient_training():
    with pytest.warns(pi.ConvergenceWarning, match="Gradient training stopped short"):
        pi.LMMSE(A, solver="gradient", max_iterations=2).fit(*PAIRS)


def test_unweighted_tikhonov():
    """The best matrix for this prior and noise is indefinite, so Tikhonov must iterate."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(2, 6, 6)) * np.geomspace(0.01, 3, 6)
    prior, noise = (pi.FullCov(factor @ factor.T) for factor in factors)
    estimator = pi.Tikhonov(
        rng.normal(size=(6, 6)), noise_weight=False, max_iterations=1, tol=1e-12
    )
    with pytest.warns(pi.ConvergenceWarning, match="above its optimum after 1 iterations"):
        estimator.fit_model(prior, noise)


def test_denoising_by_total_variation(monkeypatch):
    monkeypatch.setattr(total_variation, "_DENOISING_ITERATIONS", 1)
    with pytest.warns(pi.ConvergenceWarning, match="total variation had not settled"):
        pi.TotalVariation().denoise(X[0], 1.0)
