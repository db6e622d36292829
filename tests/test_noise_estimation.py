import numpy as np
import pytest
import scipy.optimize
import scipy.stats

import pyinverse as pi
from pyinverse.experiments import bayes, datasets

from oracles import assert_close, assert_close_normwise

BLUR = pi.Convolution([1, 2, 1], 12)
SMOOTH = pi.GaussianPrior(1, pi.AutoregressiveCov([0.9], 0.3))
NOISES = {
    "isotropic": pi.IsotropicCov(std=0.5),
    "diagonal": pi.DiagonalCov(std=np.linspace(0.2, 1.5, 14)),
    "autoregressive": pi.AutoregressiveCov([-0.8], 0.5),
    "full": pi.FullCov(0.2 * np.eye(14) + np.outer(*[np.arange(14) % 3 - 1] * 2)),
}


def observe(noise, count, rng, prior=SMOOTH):
    return BLUR(prior.sample(12, count, rng)) + noise.sample(14, count, rng)


def log_likelihood(Se, Y):
    a = BLUR.to_dense()
    C = a @ SMOOTH.cov.to_dense(12) @ a.T + Se
    return scipy.stats.multivariate_normal(a.sum(1), C).logpdf(Y).sum()


def test_mixture_posterior(dtype, rng):
    A, roots, Se = (
        rng.normal(size=(2, 3)),
        rng.normal(size=(2, 3, 3)),
        np.array([[1, 0.5], [0.5, 2]]),
    )
    prior, Y = (
        pi.MixturePrior([0.3, 0.7], rng.normal(size=(2, 3)), roots @ roots.mT),
        rng.normal(size=(4, 2)),
    )
    mean = second = total = 0
    for weight, mu, S in zip(prior.weights, prior.means, prior.covs, strict=True):
        C = A @ S @ A.T + Se
        evidence, gain = (
            weight * scipy.stats.multivariate_normal(A @ mu, C).pdf(Y)[:, None],
            S @ A.T @ np.linalg.inv(C),
        )
        own = mu + (Y - A @ mu) @ gain.T
        mean, total = mean + evidence * own, total + evidence
        second = second + evidence * (own**2 + np.diag(S - gain @ A @ S))
    result = pi.reconstruct(A, Y.astype(dtype), prior, Se)
    assert_close_normwise(result.x, mean / total)
    assert_close(result.std, np.sqrt(second / total - (mean / total) ** 2))
    draws = result.posterior.sample(Y, 20_000, rng=0)
    assert np.abs((draws.mean(0) - result.x) / result.std).max() < 4 / 20_000**0.5
    assert draws.std(0) == pytest.approx(result.std, rel=0.03)


def test_singular_noise_and_prior_mean():
    white = pi.IsotropicCov(std=1)
    assert_close(pi.reconstruct(np.eye(2), [1, 0], white, np.ones((2, 2))).x, [2 / 3, -1 / 3])
    assert_close_normwise(
        pi.reconstruct(np.eye(2), [4, 0], pi.GaussianPrior([2, 2], white), white).x, [3, 1]
    )


@pytest.mark.parametrize("family", ["isotropic", "diagonal"])
@pytest.mark.parametrize("as_mixture", [False, True])
def test_em_reaches_the_greatest_likelihood(rng, family, as_mixture):
    Y, S = observe(NOISES[family], 500, rng), SMOOTH.cov.to_dense(12)

    def cost(log_std):
        return -log_likelihood(np.exp(2 * log_std) * np.eye(14), Y)

    best = scipy.optimize.minimize(cost, np.zeros(np.size(NOISES[family].std)))
    prior = pi.MixturePrior([1, 2], np.ones((2, 12)), [S, S]) if as_mixture else SMOOTH
    assert cost(np.log(pi.reconstruct(BLUR, Y, prior, family, "all").noise.std)) < best.fun + 0.05


@pytest.mark.parametrize("family", NOISES)
@pytest.mark.parametrize("units", [1e-8, 1e8])
def test_the_family_is_chosen(rng, family, units):
    prior = pi.GaussianPrior(units, pi.AutoregressiveCov([0.9], 0.3 * units))
    Y = observe(NOISES[family], 3000, rng)
    found = pi.reconstruct(BLUR, units * Y, prior).noise
    assert type(found) is type(NOISES[family])
    fitted, true = found.to_dense(14) / units**2, NOISES[family].to_dense(14)
    assert log_likelihood(fitted, Y) > log_likelihood(true, Y) - 0.05


def test_unrelated_recordings_do_not_spoil_each_other(rng):
    levels = np.geomspace(0.01, 3, 20)
    A = pi.Convolution([1, 2, 1], 100, "valid")
    Y = A(SMOOTH.sample(100, 20, rng)) + levels[:, None] * rng.normal(size=(20, 98))
    result = pi.reconstruct(A, Y.reshape(4, 5, 98), SMOOTH)
    assert result.noise.std.shape == (20, 1)
    assert np.abs(np.log(result.noise.std[:, 0] / levels)).max() < 0.7
    alone = pi.reconstruct(A, Y[3], SMOOTH, "isotropic")
    assert_close_normwise(result.x[0, 3], alone.x, 1e-3)
    assert_close_normwise(pi.reconstruct(A, Y, SMOOTH, result.noise).x, result.x.reshape(20, 100))


@pytest.mark.parametrize("method", [pi.reconstruct, pi.agem, pi.dmsp])
@pytest.mark.parametrize("family", ["diagonal", "full", "autoregressive"])
def test_a_rich_family_does_not_collapse(rng, method, family):
    prior = SMOOTH if method is pi.reconstruct else pi.DenoiserPrior(SMOOTH.denoise, 0.07)
    result = method(BLUR, observe(NOISES["isotropic"], 3, rng), prior, family, "each")
    for group in range(3):
        assert np.linalg.eigvalsh(result.noise[group].to_dense(14))[0] > 0.01


@pytest.mark.parametrize("family", NOISES)
def test_agem_agrees_with_exact_em(rng, family):
    Y, denoiser = observe(NOISES[family], 400, rng), pi.DenoiserPrior(SMOOTH.denoise, 0.07)
    exact, sampled = (
        f(BLUR, Y, p, family, "all") for f, p in [(pi.reconstruct, SMOOTH), (pi.agem, denoiser)]
    )
    assert_close_normwise(
        sampled.noise.to_dense(14), exact.noise.to_dense(14), 0.25 if family == "full" else 0.1
    )
    exact = pi.reconstruct(BLUR, Y, SMOOTH, sampled.noise)
    assert np.sqrt(np.mean(((sampled.x - exact.x) / exact.std) ** 2)) < 0.3
    assert np.mean(sampled.std / exact.std) == pytest.approx(1, abs=0.07)


def test_baselines_find_the_gaussian_estimate(rng):
    noise, sigma = NOISES["diagonal"], 0.1
    Y, denoiser = observe(noise, 50, rng), pi.DenoiserPrior(SMOOTH.denoise, sigma)
    exact = pi.reconstruct(BLUR, Y, SMOOTH, noise)
    assert_close_normwise(
        pi.admm(BLUR, Y, denoiser, noise, tol=1e-9, iterations=5000).x, exact.x, 1e-6
    )
    smoothed = pi.GaussianPrior(1, SMOOTH.cov.to_dense(12) + sigma**2 * np.eye(12))
    gap = pi.dmsp(BLUR, Y, denoiser, noise).x - pi.reconstruct(BLUR, Y, smoothed, noise).x
    assert np.sqrt(np.mean(gap**2)) < 1.5 * sigma
    # DAEP's penalty is c (I − J)², for a linear denoiser J.
    S = SMOOTH.cov.to_dense(12)
    residual = np.eye(12) - S @ np.linalg.inv(S + sigma**2 * np.eye(12))
    implied = pi.GaussianPrior(1, np.linalg.inv(13.75 / sigma**2 * residual @ residual))
    gap = (
        pi.daep(BLUR, Y, denoiser, noise, steps=2000).x - pi.reconstruct(BLUR, Y, implied, noise).x
    )
    assert np.sqrt(np.mean(gap**2)) < 1.5 * sigma


def test_time_series_near_the_bayes_floor():
    X, test = datasets.timeseries(4500, 0).X, datasets.timeseries(1000, 1)
    truth, cases = datasets.timeseries_noise().std, np.arange(1000) // 25
    floor = bayes.rmse(
        bayes.bayes_estimate(test.A, test.Y, bayes.latent_grid(10, 1), truth), test.X
    )
    network, Y = pi.DAE.fit(X), test.Y.astype(np.float32)

    def run(method, prior):
        result = method(test.A, Y, prior, "diagonal", cases)
        return bayes.rmse(result.x, test.X).mean() / floor.mean(), result.noise.std.mean(axis=0)

    for method, prior, limit in [
        (pi.reconstruct, pi.MixturePrior.fit(X), 1.08),
        (pi.agem, network, 1.15),
    ]:
        ratio, std = run(method, prior)
        assert ratio < limit
        assert std == pytest.approx(truth, rel=0.15)
    assert all(ratio < run(baseline, network)[0] for baseline in (pi.dmsp, pi.daep, pi.admm))
    assert run(pi.agem_admm, network)[0] < 1.15


def test_manifold_near_the_bayes_floor():
    prior, grid = pi.MixturePrior.fit(datasets.manifold(4500, 0, 0).X), bayes.latent_grid(50, 2)
    for level in (0.01, 0.02, 0.03, 0.04):
        test = datasets.manifold(100, level, 1)
        floor = bayes.rmse(bayes.bayes_estimate(test.A, test.Y, grid, level), test.X).mean()
        result = pi.reconstruct(test.A, test.Y, prior, "isotropic", "each")
        assert bayes.rmse(result.x, test.X).mean() < 1.25 * floor
