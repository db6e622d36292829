"""Noise models, weights and penalties, against optima found on their exact objectives."""

import numpy as np
import pytest
import scipy.optimize
import scipy.stats

import pyinverse as pi
from pyinverse.priors.terms import Scale

from oracles import assert_close, assert_close_normwise

KERNEL = np.array([0.25, 0.5, 0.25])
N = 16
A = pi.Convolution(KERNEL, N, "valid")
MATRIX = A.to_dense()
AR = pi.AutoregressiveCov([0.8], 3)
PRIOR = pi.GaussianPrior(30, AR)
PRECISION = np.linalg.inv(AR.to_dense(N))
WHITE = pi.IsotropicCov(std=0.5)
TIGHT = {"tol": 1e-10, "iterations": 20_000}


def poisson_loss(y, mean, weights=1):
    """With gain 2, read noise 3 and offset 5."""
    counts, rate = ((values - 5) / 2 + 9 / 4 for values in (y, mean))
    return np.sum(weights * (rate - counts * np.log(rate)), axis=-1)


def student_loss(y, mean, weights=1):
    return -scipy.stats.t.logpdf(np.sqrt(weights) * (y - mean), 3, scale=1.5).sum(axis=-1)


MODELS = {
    "poisson": (pi.PoissonNoise(gain=2, read_std=3, offset=5), poisson_loss),
    "student": (pi.StudentNoise(1.5, dof=3), student_loss),
}


def observe(name, rng, count):
    clean = A(PRIOR.sample(N, count, rng))
    if name == "poisson":
        return 5 + 2 * rng.poisson((clean - 5) / 2) + 3 * rng.normal(size=clean.shape)
    return clean + 1.5 * rng.normal(size=clean.shape) + 60 * (np.arange(N - 2) == 6)


def mode(loss, y, weights):
    def objective(x):
        return loss(y, MATRIX @ x, weights) + (x - 30) @ PRECISION @ (x - 30) / 2

    return scipy.optimize.minimize(objective, np.full(N, 30.0), jac="3-point", tol=1e-10).x


@pytest.mark.parametrize("name", [*MODELS, "gaussian"])
def test_value_gradient_and_quadratic(rng, name):
    weights = rng.random((2, 5)) * [1, 0, 1, 1, 1]
    gaussian = pi.GaussianNoise(WHITE, weights), lambda y, m: (weights * (y - m) ** 2).sum(1) * 2
    noise, loss = MODELS.get(name, gaussian)
    y, here, there = rng.uniform(5, 30, (3, 2, 5))
    assert_close(
        noise.value(y, here) - noise.value(y, there), loss(y, here) - loss(y, there), 1e-12
    )
    slopes = [(loss(y, here + step) - loss(y, here - step)) / 2e-5 for step in 1e-5 * np.eye(5)]
    assert_close_normwise(noise.gradient(y, here), np.transpose(slopes), 1e-7)
    quadratic = noise.quadratic(y, here)
    assert_close(quadratic.weigh(here - quadratic.data), noise.gradient(y, here))
    assert_close(noise.for_rows(1, 1).gradient(y[1:], here[1:]), noise.gradient(y, here)[1:])


def test_poisson_goes_on_smoothly_past_zero():
    noise = pi.PoissonNoise()
    rates = np.linspace(-0.5, 0.5, 20_001)[:, None]
    for count in (0, 2):
        y = np.full_like(rates, count)
        slopes = np.gradient(noise.value(y, rates), rates[:, 0])
        assert_close_normwise(slopes, noise.gradient(y, rates)[:, 0], 1e-3)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("method", ["dense", "banded", "admm"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_mode(rng, name, method, weighted):
    noise, loss = MODELS[name]
    Y = observe(name, rng, 2)
    weights = rng.uniform(0.3, 2, Y.shape) * (rng.random(Y.shape) < 0.8) if weighted else 0 * Y + 1
    given = np.where(weights > 0, Y, np.nan)
    result = pi.reconstruct(A, given, PRIOR, noise, weights=weights, method=method, **TIGHT)
    assert result.method == method
    assert type(result.noise) is type(noise)
    assert_close_normwise(
        result.x, [mode(loss, y, w) for y, w in zip(Y, weights, strict=True)], 1e-6
    )


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
def test_sampling_against_the_posterior_on_a_grid(name, prior):
    noise, loss = MODELS[name]
    grid = np.linspace(1, 120, 50_001)
    Y = np.array([[12.0, 20, 14], [40, 31, 70]])
    model, log_prior = {
        "gaussian": (pi.GaussianPrior(25, pi.IsotropicCov(std=6)), -((grid - 25) ** 2) / 72),
        "laplace": (pi.LaplacePrior(5, 25), -abs(grid - 25) / 5),
    }[prior]
    first = pi.mala(np.ones((3, 1)), Y, model, noise, 500, 64, keep_draws=True)
    draws = pi.mala(np.ones((3, 1)), Y, model, noise, 500, resume=first).draws[..., 0]
    for row, y in enumerate(Y):
        log_density = log_prior - loss(y, grid[:, None])
        density = np.exp(log_density - log_density.max())
        mean = np.average(grid, weights=density)
        for power in (1, 2):
            by_chain = ((draws[:, :, row] - mean) ** power).mean(axis=1)
            expected = np.average((grid - mean) ** power, weights=density)
            assert by_chain.mean() == pytest.approx(expected, abs=4 * by_chain.std() / 64**0.5)


def test_counts_in_a_long_record(rng, dtype):
    signal = pi.GaussianPrior(40, pi.AutoregressiveCov([0.99], 1.5))
    x = signal.sample(5002, rng=rng).clip(0)
    y = rng.poisson(np.convolve(x, KERNEL, "valid")).astype(dtype)
    result = pi.deconvolve(y, KERNEL, noise=pi.PoissonNoise(), mode="valid")
    assert result.x.dtype == result.std.dtype == dtype
    assert result.noise.std == pytest.approx(y.mean() ** 0.5)
    # The best linear estimate, which knows the signal's spectrum but takes the noise as even.
    linear = pi.deconvolve(y, KERNEL, signal, pi.IsotropicCov(var=y.mean()), mode="valid")
    assert np.std(result.x - x) < 1.05 * np.std(linear.x - x)
    assert np.mean(abs(result.x - x) < 1.96 * result.std) > 0.85


@pytest.mark.parametrize("shape", [(4000,), (60, 70)])
@pytest.mark.parametrize("prior", [None, pi.TotalVariation()])
def test_outliers_do_next_to_no_harm(rng, shape, prior):
    kernel = KERNEL if len(shape) == 1 else np.outer(KERNEL, KERNEL)
    blur = pi.Convolution(kernel, shape, "valid")
    x = pi.AutoregressiveCov([0.95]).sample(shape, rng=rng)
    clean = blur(x) + WHITE.sample(blur.out_shape, rng=rng)
    y = clean + 100 * rng.normal(size=clean.shape) * (rng.random(clean.shape) < 0.02)
    result = pi.reconstruct(blur, y, prior, pi.StudentNoise())
    assert result.noise.scale == pytest.approx(0.83 * 0.5, rel=0.2)
    assert np.std(result.x - x) < 1.15 * np.std(pi.reconstruct(blur, clean, prior).x - x)
    scaled = pi.reconstruct(blur, 1e-8 * y, prior, pi.StudentNoise())
    assert_close_normwise(1e8 * scaled.x, result.x, 1e-3)


@pytest.mark.parametrize("n", [30, 1100])
@pytest.mark.parametrize("per_signal", [False, True])
@pytest.mark.parametrize("noise", [WHITE, pi.AutoregressiveCov([0.5], 0.4)])
def test_weights_give_the_dense_answer(rng, n, per_signal, noise):
    blur = pi.Convolution(KERNEL, n + 2, "valid")
    Y = rng.normal(size=(2, n))
    shape = Y.shape if per_signal else n
    weights = np.exp(rng.normal(size=shape)) * (rng.random(shape) < 0.8)
    given = np.where(weights > 0, Y, np.nan)
    result = pi.deconvolve(
        given.T, KERNEL, AR, noise, axes=0, mode="valid", weights=weights.T, tol=1e-12
    )
    for y, x, w in zip(Y, result.x.T, np.broadcast_to(weights, Y.shape), strict=True):
        keep = w > 0
        a = blur.to_dense()[keep]
        cross = a @ AR.to_dense(n + 2)
        Se = noise.to_dense(n)[keep][:, keep] / np.sqrt(np.outer(w[keep], w[keep]))
        assert_close_normwise(x, np.linalg.solve(cross @ a.T + Se, y[keep]) @ cross, 1e-8)
    as_noise = pi.reconstruct(blur, given, AR, pi.GaussianNoise(noise, weights), tol=1e-12)
    assert_close_normwise(as_noise.x, result.x.T)


@pytest.mark.parametrize("n", [900, 6000])
@pytest.mark.parametrize("prior", [None, AR])
def test_the_level_of_weighted_noise_is_found(rng, n, prior):
    weights = np.exp(rng.uniform(-5, 2, n))
    x = AR.sample(n + 2, rng=rng)
    y = np.convolve(x, KERNEL, "valid") + rng.normal(size=n) / np.sqrt(weights)
    options = {"noise": "isotropic", "mode": "valid"}
    result = pi.deconvolve(y, KERNEL, prior, weights=weights, **options)
    assert result.noise.std == pytest.approx(1, rel=0.1)
    assert np.std(result.x - x) < 0.85 * np.std(pi.deconvolve(y, KERNEL, prior, **options).x - x)


@pytest.mark.parametrize("per_signal", [False, True])
def test_sampling_under_weights(rng, per_signal):
    Y = observe("poisson", rng, 2)
    weights = rng.choice([0, 0.01, 0.1], Y.shape if per_signal else N - 2)
    noise = pi.GaussianNoise(WHITE, weights)
    given = np.where(weights > 0, Y, np.nan)
    exact = pi.reconstruct(A, given, PRIOR, noise)
    result = pi.mala(A, given, PRIOR, noise, chains=16)
    assert (abs(result.x - exact.x) / exact.std * np.sqrt(result.diagnostics["ess"])).max() < 4.5
    assert result.std == pytest.approx(exact.std, rel=0.06)


def test_a_masked_array_is_a_mask(rng):
    keep = rng.random((2, N - 2)) < 0.8
    Y = np.where(keep, observe("poisson", rng, 2), -999)
    masked = np.ma.masked_array(Y, ~keep)
    expected = pi.deconvolve(Y, KERNEL, mask=keep, mode="valid").x
    assert_close_normwise(pi.deconvolve(masked, KERNEL, mode="valid").x, expected)
    assert_close_normwise(pi.reconstruct(A, masked).x, expected)


def lasso(matrix, y, weight, limits=((0, None), (0, None))):
    """The x that minimises ‖matrix x − y‖² / 2 + Σ weight |x|.

    `limits` are those of its positive part and of its negative part.
    """
    both = np.hstack([matrix, -matrix])
    weights = np.tile(np.broadcast_to(weight, matrix.shape[1]), 2)

    def objective(u):
        residual = both @ u - y
        return residual @ residual / 2 + weights @ u, both.T @ residual + weights

    options = {"ftol": 0, "gtol": 1e-12, "maxcor": 50}
    limits = [part for part in limits for _ in range(matrix.shape[1])]
    u = scipy.optimize.minimize(objective, 0 * weights, jac=True, bounds=limits, options=options).x
    return np.subtract(*np.split(u, 2))


@pytest.mark.parametrize(
    ("prior", "weight"),
    [
        (pi.SparsePrior(3), 3.0),
        (pi.SparsePrior(), np.linalg.norm(KERNEL) / 0.5),
        (pi.LaplacePrior(0.5), 2.0),
    ],
)
def test_sparse_estimates(rng, prior, weight):
    y = A(10 * np.isin(np.arange(N), (3, 9))) + WHITE.sample(N - 2, rng=rng)
    expected = lasso(MATRIX / 0.5, y / 0.5, weight)
    x = pi.admm(A, y, prior, WHITE, **TIGHT).x
    assert_close_normwise(x, expected, 1e-6)
    assert np.array_equal(x == 0, expected == 0)
    bounded = pi.admm(A, y, prior, WHITE, bounds=(0, 2), **TIGHT).x
    assert_close_normwise(bounded, lasso(MATRIX / 0.5, y / 0.5, weight, [(0, 2), (0, 0)]), 1e-6)


def test_total_variation_denoises(rng):
    x = np.repeat([0, 3, 1.0], 10)
    noisy = x + 0.5 * rng.normal(size=30)
    steps = np.tri(30)  # In terms of its jumps, the problem is a lasso.
    expected = steps @ lasso(steps / 0.5, noisy / 0.5, 4.0 * (np.arange(30) > 0))
    assert_close_normwise(pi.TotalVariation(4).denoise(noisy, 0.5), expected, 1e-3)
    image = np.add.outer(x, x)
    denoised = pi.TotalVariation(ndim=2).denoise(image + 0.5 * rng.normal(size=(30, 30)), 0.5)
    assert np.std(denoised - image) < 0.25
    with pytest.raises(TypeError, match="Give sigma"):
        pi.TotalVariation().denoise(noisy)


def test_a_terms_power_gain_is_that_of_its_map(rng):
    (term,) = pi.TotalVariation(1).terms(Scale(precision=np.ones((1, 1, 1))))
    x = np.pad(rng.normal(size=(1, 4, 5)), [(0, 0), (1, 1), (1, 1)])  # No edge comes into play.
    gain = term.power_gain([np.fft.fftfreq(6), np.fft.rfftfreq(7)])
    assert_close_normwise(
        term.adjoint(term.forward(x)), np.fft.irfft2(gain * np.fft.rfft2(x), (6, 7))
    )


@pytest.mark.parametrize(
    "model",
    [
        pi.PoissonNoise(2, 3, -5),
        pi.StudentNoise(),
        pi.StudentNoise([1, 2], 3),
        pi.GaussianNoise(WHITE, [1, 0, 2]),
        pi.SparsePrior(2),
    ],
    ids=repr,
)
def test_saving(model, tmp_path):
    pi.save(model, tmp_path / "model")
    assert repr(pi.load(tmp_path / "model")) == repr(model)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pi.PoissonNoise(gain=0), "gain must be"),
        (lambda: pi.StudentNoise(-1), "scale must be"),
        (lambda: pi.reconstruct(A, np.ones(14), noise=pi.StudentNoise([1, 2])), "describes 2"),
        (lambda: pi.reconstruct(A, np.ones(14), weights=-np.ones(14)), "not be negative"),
        (lambda: pi.reconstruct(A, np.ones(14), weights=np.ones(3)), "weights must have the shape"),
        (lambda: pi.reconstruct(A, np.ones(14), weights=np.zeros(14)), "at least one sample"),
        (lambda: pi.reconstruct(A, np.full(14, np.nan), weights=range(14)), r"Y\[1\] is nan"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()
