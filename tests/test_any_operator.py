"""Fits and choices under operators that declare no structure, with no matrix."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import minimize_scalar

import pyinverse as pi

from oracles import assert_close_normwise

AR = pi.AutoregressiveCov([0.95])
EXAMPLES = Path(__file__).parents[1] / "examples"


def local_mixing(rng, m, n):
    """Each observation is a random mix of five neighbours."""
    columns = rng.integers(n - 4, size=(m, 1)) + np.arange(5)
    entries = rng.random(5 * m), (np.repeat(np.arange(m), 5), columns.ravel())
    return scipy.sparse.csr_array(entries, shape=(m, n))


def test_the_fit_is_the_dense_likelihoods_maximum_and_the_solve_is_exact(rng):
    a = local_mixing(rng, 1300, 600)
    y = a @ AR.sample(600, rng=rng) + 0.5 * rng.normal(size=1300)
    result = pi.reconstruct(a, y, "stationary")
    cov = result.prior.members[0].cov
    cross = a @ cov.to_dense(600)
    gains, axes = np.linalg.eigh(a @ cross.T)
    squares = (y @ axes) ** 2
    variance = result.noise.std**2

    def cost(signal, noise):
        return np.sum(np.log(signal * gains + noise) + squares / (signal * gains + noise))

    options = {"bounds": (0.2, 5), "method": "bounded"}
    assert minimize_scalar(lambda s: cost(s, variance), **options).x == pytest.approx(1, rel=0.1)
    assert minimize_scalar(lambda s: cost(1, s * variance), **options).x == pytest.approx(
        1, rel=0.1
    )
    exact = (y @ axes / (gains + variance)) @ axes.T @ cross
    assert_close_normwise(pi.reconstruct(a, y, cov, result.noise).x, exact, 1e-6)


def test_a_large_batch_gets_a_fit_for_each_scale(rng, tmp_path):
    a = local_mixing(rng, 9000, 5000)
    scales = np.array([[1], [1], [1e6]])
    X = (AR.sample(5000, 3, rng) + 40) * scales
    Y = X @ a.T + 0.5 * scales * rng.normal(size=(3, 9000))
    result = pi.reconstruct(a, Y.astype(np.float32), "stationary")
    assert result.x.dtype == np.float32
    assert list(result.noise.labels) == [0, 0, 1]
    assert result.noise.std.ravel() == pytest.approx([0.5, 5e5], rel=0.05)
    ideal = pi.reconstruct(a, Y / scales, pi.GaussianPrior(40, AR), pi.IsotropicCov(std=0.5)).x
    assert np.std((result.x - X) / scales) < 1.02 * np.std(ideal - X / scales)
    pi.save(result.prior, tmp_path / "prior")
    again = pi.reconstruct(a, Y, pi.load(tmp_path / "prior"), result.noise)
    assert_close_normwise(again.x, result.x, 1e-5)


@pytest.mark.parametrize("name", ["stationary", "tv", "sparse"])
def test_held_out_samples_choose_the_prior(rng, name):
    signal = {
        "stationary": AR.sample(1500, rng=rng),
        "tv": np.repeat(3 * rng.normal(size=30), 50),
        "sparse": 9 * rng.normal(size=1500) * (rng.random(1500) < 0.02),
    }[name]
    a = local_mixing(rng, 2000, 1500)
    y = a @ signal + 0.3 * rng.normal(size=2000)
    result = pi.reconstruct(a, y)
    assert result.prior.name == name
    assert result.std_source is not None
    linear = pi.reconstruct(a, y, "stationary").x
    assert np.std(result.x - signal) <= (1 if name == "stationary" else 0.8) * np.std(
        linear - signal
    )


def test_each_group_of_a_batch_gets_its_own_weight_and_can_be_passed_back(rng):
    scales = np.array([[1], [1000]])
    X = np.repeat(3 * rng.normal(size=(2, 22)), 50, axis=1)
    a = local_mixing(rng, 1500, 1100)
    Y = scales * (X @ a.T + 0.3 * rng.normal(size=(2, 1500)))
    result = pi.reconstruct(a, Y, "tv")
    assert np.std(result.x / scales - X, axis=1).max() < 0.3
    again = pi.reconstruct(a, Y, result.prior, result.noise, tol=2e-5, iterations=3000).x
    # Total variation leaves a sample open where none observes it, but not the prediction.
    assert_close_normwise(again @ a.T / scales, result.x @ a.T / scales, 0.02)


def test_with_no_noise_the_prior_still_fills_what_is_unobserved(rng):
    a = local_mixing(rng, 1600, 1200)
    signal = AR.sample(1200, rng=rng)
    cross = a @ AR.to_dense(1200)
    ideal = np.linalg.solve(a @ cross.T + 1e-8 * np.eye(1600), a @ signal) @ cross
    assert np.std(pi.reconstruct(a, a @ signal).x - signal) < 1.3 * np.std(ideal - signal)


def test_a_matrix_that_seems_to_act_on_images_asks_for_their_shape(rng):
    image = np.kron(rng.normal(size=(4, 5)), np.ones((6, 6)))
    a = rng.normal(size=(500, image.size))
    arguments = pi.TotalVariation(1), pi.IsotropicCov(std=1)
    with pytest.raises(ValueError, match=r"as_operator\(A, shape=\(24, 30\)\)"):
        pi.reconstruct(a, a @ image.ravel(), *arguments)
    for shape in (image.shape, image.size):
        x = pi.reconstruct(pi.as_operator(a, shape), a @ image.ravel(), *arguments).x
        assert_close_normwise(x.ravel(), image.ravel(), 0.05)
    line = np.repeat(rng.normal(size=12), 60)
    assert_close_normwise(pi.reconstruct(a, a @ line, *arguments).x, line, 0.05)
    with pytest.raises(ValueError, match=r"shape=\(height, width\)"):
        pi.reconstruct(a, a @ line, pi.TotalVariation(1, ndim=2), arguments[1])


@pytest.mark.parametrize(
    ("name", "margin"), [("few_angle_tomography", 3), ("undersampled_mri", 10)]
)
def test_the_examples_beat_the_usual_methods(tmp_path, monkeypatch, name, margin):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(EXAMPLES / f"{name}.py")
    usual, default = map(names["snr"], names["images"].values())
    assert default >= usual + margin
