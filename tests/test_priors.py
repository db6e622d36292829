import numpy as np
import pytest
import scipy.ndimage
import scipy.stats

import pyinverse as pi

from oracles import assert_close, assert_close_normwise


def two_clusters(rng):
    roots = rng.normal(size=(2, 3, 3))
    return pi.MixturePrior([0.3, 0.7], [[5, 0, 0], [-5, 1, 0]], roots @ roots.mT + 0.1 * np.eye(3))


def gradient(function, x, step=1e-5):
    moves = step * np.eye(x.shape[-1])
    return np.stack([function(x + move) - function(x - move) for move in moves], -1) / (2 * step)


def test_mixture_density_score_and_denoiser(rng):
    prior = two_clusters(rng)
    x = prior.sample(20, rng)

    def log_density(x, extra=0.0):
        parts = zip(prior.weights, prior.means, prior.covs + extra * np.eye(3), strict=True)
        return np.log(sum(w * scipy.stats.multivariate_normal(m, c).pdf(x) for w, m, c in parts))

    assert_close(prior.log_density(x), log_density(x))
    assert_close_normwise(prior.score(x), gradient(log_density, x), 1e-7)
    assert_close_normwise(
        prior.denoise(x, 2), x + 4 * gradient(lambda v: log_density(v, 4), x), 1e-7
    )


@pytest.mark.parametrize("units", [1e-8, 1, 1e8])
def test_mixture_fit_finds_the_clusters(rng, units):
    truth = two_clusters(rng)
    fitted, fresh = pi.MixturePrior.fit(units * truth.sample(4000, rng)), truth.sample(4000, rng)
    assert 2 <= len(fitted.weights) <= 5
    loss = np.mean(truth.log_density(fresh) - fitted.log_density(units * fresh)) - 3 * np.log(units)
    assert loss < 0.02
    assert len(pi.MixturePrior.fit(fresh, components=7).weights) == 7


def test_laplace_denoiser():
    grid, y = np.linspace(-30, 30, 600_001), np.array([-9, -0.3, 0, 2.0])
    weights = np.exp(-abs(grid) / 0.5 - (y[:, None] - grid) ** 2 / 2)
    mean, terms = (weights @ values / weights.sum(1) for values in (grid, abs(grid)))
    assert_close(pi.LaplacePrior(0.5).denoise(y, 1), mean, 1e-7, terms)


@pytest.mark.parametrize("activation", ["relu", "tanh", "silu"])
def test_network_and_its_jacobian(rng, activation):
    weights, biases = [rng.normal(size=s) for s in [(3, 6), (6, 3)]], [np.ones(6), np.ones(3)]
    act = {"relu": lambda v: v.clip(0), "tanh": np.tanh, "silu": lambda v: v / (1 + np.exp(-v))}
    network, (x, v) = pi.DAE(weights, biases, [activation], 0.1), rng.normal(size=(2, 4, 3))
    expected = act[activation](x @ weights[0] + 1) @ weights[1] + 1
    assert_close_normwise(network.denoise(x), expected)
    assert_close_normwise(network.score(x), (expected - x) / 0.01)
    assert_close_normwise(
        network.vjp(x, v), gradient(lambda p: (network.denoise(p) * v).sum(1), x), 1e-7
    )


@pytest.mark.parametrize("units", [1e-8, 1e8])
def test_training_comes_near_the_best_denoiser(rng, units):
    truth = pi.GaussianPrior(1000 * units, units**2 * np.diag([4, 1, 0.01, 1e-4]))
    X = truth.sample(4, 6000, rng)
    trained = pi.DAE.fit(X[:3000], hidden=32, max_steps=2000)
    assert trained.sigma == pytest.approx(0.1 * X[:3000].std(0).dot(X[:3000].std(0)) ** 0.5 / 2)
    noisy = X[3000:] + trained.sigma * rng.normal(size=(3000, 4))
    ours, best = (np.var(p.denoise(noisy, trained.sigma) - X[3000:]) for p in (trained, truth))
    assert ours < 1.08 * best


def test_training_stops_early_and_keeps_no_example(rng):
    X = rng.normal(size=(60, 4))
    trained = pi.DAE.fit(X, max_steps=100_000)
    assert len(trained.losses) < 100
    assert np.abs(trained.guide.means[:, None] - X).sum(axis=2).min() > 0.1


@pytest.mark.parametrize(("shape", "patch"), [((37,), (8,)), ((9, 14), (4, 4)), ((3, 2), (4, 4))])
def test_patchwise_puts_patches_back(rng, shape, patch):
    x = rng.normal(size=(2, *shape))
    halve = pi.DenoiserPrior(lambda v, sigma: v / 2, 1, batched=True)
    assert_close(pi.Patchwise(halve, patch).denoise(x), x / 2)


def test_patchwise_sees_whole_patches(rng):
    x = rng.normal(size=(8, 12))
    flatten = pi.DenoiserPrior(lambda v, s: 0 * v + v.mean((1, 2), keepdims=True), 1, batched=True)
    blocks = x.reshape(2, 4, 3, 4).mean(axis=(1, 3))
    assert_close_normwise(
        pi.Patchwise(flatten, (4, 4), shifts=1).denoise(x), np.kron(blocks, np.ones((4, 4)))
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pi.DAE([np.ones((2, 3))], [np.ones(3)], [], 1), "must have shapes"),
        (lambda: pi.DAE([np.ones((2, 2))] * 2, [np.ones(2)] * 2, ["gelu"], 1), "activations"),
        (lambda: pi.DAE.fit(np.ones((50, 3))), "all the same"),
        (lambda: pi.MixturePrior([1, 1], [[0]], [[[1]]]), "2 weights"),
        (lambda: pi.DenoiserPrior(lambda x, s: x[0], 1).denoise(np.ones((2, 3))), "must return"),
        (lambda: pi.Patchwise(pi.LaplacePrior(1)), "shape of a patch"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_image_denoiser_does_not_blend_signals(rng):
    x = rng.normal(size=(5, 30))
    smoother = pi.DenoiserPrior(lambda v, sigma: scipy.ndimage.gaussian_filter(v, 1), 0.1)
    assert_close_normwise(smoother.denoise(x), scipy.ndimage.gaussian_filter1d(x, 1))
    patches = pi.GaussianPrior.fit(x.reshape(-1, 2, 3), ndim=2)
    assert pi.Patchwise(patches).patch == (2, 3)
