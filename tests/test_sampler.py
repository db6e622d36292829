import itertools
import pickle
import warnings

import numpy as np
import pytest
import scipy.signal
import scipy.stats

import pyinverse as pi
from pyinverse.backends import backend_for
from pyinverse.backends.numba.philox import philox
from pyinverse.backends.random import philox_normals

from oracles import assert_close, assert_close_normwise

FLAT = pi.Matrix([[0.0]]), [0.0]  # No information, so that the posterior is the prior.
WHITE = pi.IsotropicCov(std=1)
GRID = np.linspace(-25, 25, 20001)


def random_network(rng, n=5, activations=("relu", "tanh", "silu")):
    widths = [n, 13, 7, 9, n]
    weights = [rng.normal(size=shape) / shape[0] for shape in itertools.pairwise(widths)]
    return pi.DAE(weights, [rng.normal(size=width) for width in widths[1:]], activations, 0.5)


def test_philox_known_answers():
    """From the test vectors of Random123, by Salmon and others."""
    assert philox(0, 0, 0, 0, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    pi_digits = philox(0x299F31D0_A4093822, 0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344)
    assert pi_digits == (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)


def test_every_back_end_draws_the_same_normals(kernels, dtype):
    normals = philox_normals(np.empty((300, 333), dtype), key=2**61 + 5, step=7)
    assert scipy.stats.kstest(normals.ravel(), "norm").pvalue > 1e-3
    with pi.configure(backend="numba"):
        assert_close_normwise(normals, philox_normals(np.empty((300, 333)), 2**61 + 5, 7), 1e-6)


@pytest.mark.parametrize(("steps", "thin"), [(41, 1), (44, 3), (50, 7)])
def test_the_moments_are_those_of_the_draws(backend, rng, steps, thin):
    A, y = rng.normal(size=(9, 7)), rng.normal(size=9)
    with warnings.catch_warnings(action="ignore", category=pi.ConvergenceWarning):
        every, thinned = (
            pi.mala(A, y, WHITE, WHITE, steps, 3, thin=own, keep_draws=True) for own in (1, thin)
        )
    assert_close(thinned.draws, every.draws[:, thin - 1 :: thin])
    assert_close(thinned.x, thinned.draws.mean(axis=(0, 1)))


def test_acceptance_ratio(kernels, dtype):
    """N(0, 1) with h = 1, from 0 to 1; then ratios that are not finite."""
    gradient, proposed = np.zeros((3, 1), dtype), np.array([[-1], [np.nan], [-1]], dtype)
    probability, accepted = np.empty(3, dtype), np.empty(3, bool)
    arrays = gradient, proposed, gradient + 1, np.array([0, 0, np.inf], dtype), np.arange(3)
    backend_for(gradient).accept(*arrays, 0, 0, probability, accepted)
    assert_close(probability, [np.exp(-0.125), 0, 0])
    assert not accepted[1:].any()


def test_the_accept_test_removes_the_bias(backend):
    result = pi.mala(*FLAT, WHITE, WHITE, 2000, 64, step_size=1.0)
    assert result.std**2 == pytest.approx(1, abs=0.03)  # It would be 4/3.


def test_the_papers_rule_leaves_the_prior_uncorrected():
    identity = pi.DAE([[[0.0]]], [[0.0]], [], sigma=1)  # The score of N(0, 1).
    result = pi.mala(*FLAT, identity, WHITE, 2000, 64, step_size=0.9, rule="paper")
    assert result.std**2 == pytest.approx(1 / (1 - 0.9**2 / 4), abs=0.03)


@pytest.mark.parametrize("prior", ["gaussian", "density"])
def test_a_narrow_target_does_not_stick(backend, prior):
    narrow = pi.DensityPrior(lambda x: -5e5 * (x * x).sum(1), lambda x: -1e6 * x)
    narrow = pi.IsotropicCov(var=1e-6) if prior == "gaussian" else narrow
    result = pi.mala(pi.Identity(10), np.zeros(10), narrow, WHITE)
    assert result.diagnostics["acceptance"] == pytest.approx(0.57, abs=0.07)
    assert result.std == pytest.approx(1e-3, rel=0.15)


@pytest.mark.parametrize("units", [1e-8, 1e8])
def test_gaussian_posterior(kernels, dtype, rng, units):
    A, S = pi.Convolution(np.hanning(9), 13), pi.AutoregressiveCov([0.9]).to_dense(13)
    a, std, Y = A.to_dense(), np.linspace(0.01, 0.1, 21), A(rng.normal(size=(3, 13)) + 100)
    covariance = np.linalg.inv(a.T / std**2 @ a + np.linalg.inv(S))
    mean = 100 + (Y - 100 * a.sum(1)) / std**2 @ a @ covariance
    prior, noise = pi.GaussianPrior(100 * units, S * units**2), pi.DiagonalCov(std=std * units)
    result = pi.mala(A, (units * Y).astype(dtype), prior, noise, 1500, 9, start=100 * units)
    assert result.x.dtype == result.std.dtype == dtype
    error = np.sqrt(np.diag(covariance) / result.diagnostics["ess"])
    assert np.abs((result.x / units - mean) / error).max() < 4.5
    assert_close(result.std / units / np.sqrt(np.diag(covariance)), np.ones((3, 13)), 0.06)


def mixture_density(x, extra=0.0):
    pdf = scipy.stats.norm.pdf
    return 0.9 * pdf(x, -1, (0.25 + extra) ** 0.5) + 0.1 * pdf(x, 1.6, (0.09 + extra) ** 0.5)


PRIORS = {
    "gaussian": (pi.GaussianPrior(0.5, pi.IsotropicCov(std=2)), scipy.stats.norm(0.5, 2).pdf),
    "mixture": (pi.MixturePrior([0.9, 0.1], [[-1], [1.6]], [[[0.25]], [[0.09]]]), mixture_density),
    "laplace": (pi.LaplacePrior(0.7), scipy.stats.laplace(0, 0.7).pdf),
}


@pytest.mark.parametrize("name", PRIORS)
@pytest.mark.parametrize("sigma", [None, 0.25])
def test_against_the_exact_posterior(backend, name, sigma):
    """With `sigma`, the prior is given only as its denoiser, and the oracle is smoothed."""
    prior, density = PRIORS[name]
    weights = density(GRID)
    if sigma:
        prior = pi.DenoiserPrior(prior.denoise, sigma)
        weights = scipy.signal.fftconvolve(weights, scipy.stats.norm.pdf(GRID, 0, sigma), "same")
    weights = weights * scipy.stats.norm.pdf(0.8, GRID, 2)
    options = {"start": 0.0, "keep_draws": True, "thin": 10, "warmup": 1000}
    noise = pi.IsotropicCov(std=2)
    draws = pi.mala(pi.Identity(1), [0.8], prior, noise, 4000, 512, **options).draws[..., 0]
    mean = np.average(GRID, weights=weights)
    for statistic in [lambda x: x, lambda x: (x - mean) ** 2, lambda x: x > 0.6]:
        expected, by_chain = np.average(statistic(GRID), weights=weights), statistic(draws).mean(1)
        error = by_chain.std() / len(by_chain) ** 0.5
        allowed = max(0.03 * abs(expected), 4 * error) if sigma else 4 * error
        assert by_chain.mean() == pytest.approx(expected, abs=allowed)


@pytest.mark.filterwarnings("ignore::pyinverse.ConvergenceWarning")
@pytest.mark.parametrize("rule", ["simpson", "trapezoid", "paper"])
def test_the_fused_kernel_takes_the_same_steps(kernels, rng, rule):
    network, A, Y = random_network(rng), rng.normal(size=(7, 5)), rng.normal(size=(5, 7))
    options = {"warmup": 0, "start": 0.0, "step_size": 0.3, "rule": rule, "keep_draws": True}
    fused, stepwise = (
        pi.mala(A, Y, prior, WHITE, 30, 7, **options)
        for prior in (network, pi.DenoiserPrior(network.denoise, 0.5))
    )
    assert 0.2 < fused.diagnostics["acceptance"].mean() < 0.99
    assert_close_normwise(fused.draws, stepwise.draws, 1e-6)
    assert_close_normwise(fused.x, fused.draws.mean(axis=(0, 1)))
    assert_close(fused.std, fused.draws.std(axis=(0, 1)), 1e-12)


@pytest.mark.filterwarnings("ignore::pyinverse.ConvergenceWarning")
@pytest.mark.parametrize("prior", ["gaussian", "network", "laplace"])
def test_seeds_workers_and_resuming(backend, dtype, rng, prior):
    prior = {"gaussian": WHITE, "network": random_network(rng), "laplace": pi.LaplacePrior(1)}[
        prior
    ]
    problem = rng.normal(size=(7, 5)), rng.normal(size=(30, 7)).astype(dtype), prior, WHITE
    with pi.configure(workers=1):
        whole = pi.mala(*problem, 100, rng=3, keep_draws=True, warmup=100)
    with pi.configure(workers=3):
        first = pickle.loads(
            pickle.dumps(pi.mala(*problem, 50, rng=3, keep_draws=True, warmup=100))
        )
        both = pi.mala(*problem, 50, resume=first, keep_draws=True)
    assert np.array_equal(both.draws, whole.draws)
    assert_close_normwise(both.x, whole.x)
    assert first.draws.shape == (4, 50, 30, 5)
    with pytest.raises(ValueError, match="other observations"):
        pi.mala(problem[0], problem[1] + 1, prior, WHITE, resume=first)


def test_chains_in_different_modes_are_reported():
    apart = pi.MixturePrior([1, 1], [[-20], [20]], [[[1]], [[1]]])
    with pytest.warns(pi.ConvergenceWarning, match="not mixed"):
        result = pi.mala(*FLAT, apart, WHITE, start=[[-20], [20], [-20], [20]])
    assert not result.converged
    assert result.diagnostics["ess"] < 100


def test_warm_up_learns_an_ill_conditioned_prior(rng):
    axes = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    S = axes * np.geomspace(1e-4, 10, 8) @ axes.T
    prior = pi.DenoiserPrior(pi.GaussianPrior(0, S).denoise, 0.01)
    result = pi.mala(np.zeros((1, 8)), [0.0], prior, WHITE, 2000)
    assert result.std == pytest.approx(np.sqrt(np.diag(S) + 1e-4), rel=0.1)
    assert result.diagnostics["ess"].min() > 500


@pytest.mark.filterwarnings("ignore::pyinverse.ConvergenceWarning")
@pytest.mark.parametrize("runs", [[4000], [100, 3900], [3000, 1000], [1000] + 30 * [100]])
@pytest.mark.parametrize("step_size", [None, 0.15, 0.03], ids=["mixed", "slow", "drifting"])
def test_diagnostics_agree_with_arviz(runs, step_size):
    arviz = pytest.importorskip("arviz")
    problem = pi.Identity(20), np.zeros(20), WHITE, WHITE
    options = {"start": 10.0, "warmup": 0} if step_size == 0.03 else {}
    result = pi.mala(*problem, runs[0], keep_draws=True, step_size=step_size, **options)
    for steps in runs[1:]:
        result = pi.mala(*problem, steps, resume=result)
    draws = result.to_arviz()
    rhat = arviz.rhat(draws, method="split")["x"].to_numpy()
    ess = arviz.ess(draws, method="mean")["x"].to_numpy()
    # Once the middle of the run lies in a batch that is already summed, the split is only near it.
    is_split_exactly = sum(runs[:-1]) < 2000
    assert result.diagnostics["rhat"] == pytest.approx(rhat, rel=1e-9 if is_split_exactly else 0.05)
    assert np.mean(result.diagnostics["ess"] / ess) == pytest.approx(1, abs=0.15)
    assert result.converged == (step_size != 0.03)


@pytest.mark.parametrize("shape", [(900,), (1200,), (28, 28), (36, 36)])
def test_sampled_std_is_the_exact_one_at_any_size(shape, rng):
    """The denoiser is that of a Gaussian prior, which has an exact posterior."""
    A = pi.Convolution(np.ones((3,) * len(shape)) / 3 ** len(shape), shape, "same", "reflect")
    n, noise = A.shape[1], pi.IsotropicCov(std=0.3)
    S = pi.AutoregressiveCov([0.7]).to_dense(shape[0])
    S = S if len(shape) == 1 else np.kron(S, S)
    smoother = np.linalg.solve(S + 0.2**2 * np.eye(n), S)
    denoiser = pi.DenoiserPrior(lambda x: (x.reshape(-1, n) @ smoother).reshape(x.shape), 0.2, True)
    y = A(pi.FullCov(S, shape).sample(shape, rng=rng)) + noise.sample(shape, rng=rng)
    a = A.to_dense()
    exact = np.sqrt(np.diag(np.linalg.inv(a.T @ a / 0.3**2 + np.linalg.inv(S)))).reshape(shape)
    assert np.mean(pi.agem(A, y, denoiser, noise).std / exact) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("n", [300, 1200])
def test_sampled_intervals_cover_a_sparse_signal(rng, n):
    A, X = pi.Convolution(np.hanning(11) / 5, n), rng.laplace(size=(2, n))
    result = pi.reconstruct(A, A(X) + 0.02 * rng.normal(size=(2, n + 10)), pi.LaplacePrior(1))
    assert np.mean(abs(result.x - X) < 1.96 * result.std) == pytest.approx(0.94, abs=0.035)


@pytest.mark.filterwarnings("ignore::pyinverse.ConvergenceWarning")
def test_a_large_run_resumes_with_the_filter_that_it_learned(rng):
    problem = pi.Convolution([1, 2, 1], 1100), rng.normal(size=1102), pi.LaplacePrior(1), WHITE
    options = {"chains": 2, "warmup": 100, "keep_draws": True}
    both = pi.mala(*problem, 20, resume=pi.mala(*problem, 20, **options))
    assert_close_normwise(both.draws, pi.mala(*problem, 40, **options).draws)


@pytest.mark.parametrize("shape", [(1500,), (40, 40)])
def test_without_matrices(shape, rng):
    kernel = np.ones((3,) * len(shape))
    A, prior = (
        pi.Convolution(kernel, shape, "same", "reflect"),
        pi.GaussianPrior(2, pi.AutoregressiveCov([0.7])),
    )
    y = A(prior.sample(shape, rng=rng)) + rng.normal(size=shape)
    exact, result = pi.reconstruct(A, y, prior, WHITE), pi.mala(A, y, prior, WHITE, 2500, start=2.0)
    assert np.mean(((result.x - exact.x) / exact.std) ** 2 * result.diagnostics["ess"]) < 1.5
    assert np.mean(result.std / exact.std) == pytest.approx(1, abs=0.03)
