import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import scipy.signal

import pyinverse as pi

from oracles import assert_close, assert_close_normwise


def autoregressive_matrix(coefs, std, n):
    response = scipy.signal.lfilter([std], [1, *-np.array(coefs)], np.arange(5000) == 0)
    return scipy.linalg.toeplitz([response[k:] @ response[: 5000 - k] for k in range(n)])


def cases():
    rng = np.random.default_rng(1)
    std, root = rng.random((3, 4)) + 0.1, rng.normal(size=(6, 9))
    yield "isotropic", pi.IsotropicCov(std=0.3), (3, 4), 0.09 * np.eye(12)
    yield "diagonal", pi.DiagonalCov(std=std), (3, 4), np.diag(std.ravel() ** 2)
    yield "channels", pi.DiagonalCov(var=[[1], [4]]), (2, 3), np.diag([1.0, 1, 1, 4, 4, 4])
    yield "full", pi.FullCov(root @ root.T), (6,), root @ root.T
    yield "full-image", pi.FullCov(root @ root.T, (2, 3)), (2, 3), root @ root.T
    yield "stationary", pi.StationaryCov([2, 0.9]), (7,), scipy.linalg.toeplitz([2, 0.9] + [0] * 5)
    wave = np.cos(np.arange(9)) + 0.1 * (np.arange(9) == 0)
    yield "not-embeddable", pi.StationaryCov(wave), (9,), scipy.linalg.toeplitz(wave)
    blur = rng.normal(size=(2, 3))
    smear = pi.Convolution(blur, (5, 7), "valid").to_dense()
    yield "image", pi.StationaryCov(scipy.signal.correlate(blur, blur)), (4, 5), smear @ smear.T
    for n in (1, 3, 12):
        coefs = [1.2, -0.7, 0.2]
        yield (
            f"ar-{n}",
            pi.AutoregressiveCov(coefs, 0.5),
            (n,),
            autoregressive_matrix(coefs, 0.5, n),
        )
    yield "ar-white", pi.AutoregressiveCov([], 2), (3,), 4 * np.eye(3)
    lines = np.kron(np.eye(2), autoregressive_matrix([0.5], 1, 4))
    yield "ar-channels", pi.AutoregressiveCov([0.5]), (2, 4), lines


CASES = {name: rest for name, *rest in cases()}


@pytest.mark.parametrize("name", CASES)
def test_against_the_dense_matrix(name, backend, dtype, rng):
    cov, shape, dense = CASES[name]
    cov = pickle.loads(pickle.dumps(cov))
    r = rng.normal(size=(5, *shape)).astype(dtype)
    assert_close(cov.to_dense(shape), dense)
    assert_close(np.broadcast_to(cov.std, shape).ravel(), np.sqrt(np.diag(dense)))
    assert cov.logdet(shape) == pytest.approx(np.linalg.slogdet(dense).logabsdet, abs=1e-10)
    assert_close_normwise(cov(r), (r.reshape(5, -1) @ dense).reshape(r.shape))
    solved = cov.solve(r)
    assert solved.dtype == dtype
    expected = np.linalg.solve(dense, r.reshape(5, -1).T).T.reshape(r.shape)
    assert_close_normwise(solved, expected, 1e-4 if dtype == np.float32 else 1e-9)


@pytest.mark.parametrize("name", CASES)
def test_samples_have_the_covariance(name):
    cov, shape, dense = CASES[name]
    draws = cov.sample(shape, 40_000, rng=0).reshape(40_000, -1)
    error = np.sqrt((np.outer(np.diag(dense), np.diag(dense)) + dense**2) / 40_000)
    assert np.abs((draws.T @ draws / 40_000 - dense) / error).max() < 4.5
    assert cov.sample(shape, rng=0).shape == shape


@pytest.mark.parametrize("name", ["isotropic", "diagonal", "full-image", "stationary", "ar-12"])
@pytest.mark.parametrize("units", [1e-8, 1e8])
def test_fit_recovers_the_covariance(name, units):
    cov, shape, dense = CASES[name]
    draws = units * (cov.sample(shape, 40_000, rng=0) + 1000)
    assert_close_normwise(
        type(cov).fit(draws, ndim=len(shape)).to_dense(shape) / units**2, dense, 0.03
    )
    assert_close_normwise(type(cov).nearest(dense, shape, 1e9).to_dense(shape), dense, 1e-6)


def test_autoregressive_fit_takes_any_lengths_and_finds_the_order():
    truth = pi.AutoregressiveCov([1.9, -0.95], 1e-3)
    fitted = pi.AutoregressiveCov.fit([truth.sample(n, rng=n) for n in (30_000, 500, 3)])
    assert_close(fitted.coefs, truth.coefs, 0.01)
    assert fitted.innovation_std == pytest.approx(1e-3, rel=0.02)


def test_stationary_fit_of_images():
    cov, _, _ = CASES["image"]
    fitted = pi.StationaryCov.fit(cov.sample((300, 300), 4, rng=0), ndim=2)
    assert_close_normwise(fitted.to_dense((4, 5)), cov.to_dense((4, 5)), 0.04)


@pytest.mark.parametrize(
    "cov", [pi.AutoregressiveCov([0.9]), pi.StationaryCov(0.9 ** np.arange(400))]
)
def test_long_signals_take_linear_memory(cov):
    n = 200_000
    tracemalloc.start()
    draw = cov.sample(n, rng=0)
    assert_close_normwise(cov(cov.solve(draw)), draw, 1e-10)
    expected = n * np.log(0.19 * cov.std**2) - np.log(0.19)
    assert cov.logdet(n) == pytest.approx(expected, abs=1e-6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * 8 * n


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: pi.IsotropicCov(0.1), TypeError, "positional"),
        (lambda: pi.IsotropicCov(std=1, var=1), TypeError, "exactly one"),
        (lambda: pi.IsotropicCov(std=[1, 2]), ValueError, "one number"),
        (lambda: pi.DiagonalCov(std=[1, -2]), ValueError, "negative"),
        (lambda: pi.DiagonalCov(std=[1, 2]).solve(np.ones(3)), ValueError, "does not fit"),
        (lambda: pi.DiagonalCov(std=[1, 0]).solve([1, 1]), ValueError, "singular"),
        (lambda: pi.FullCov([[1, 2], [2, 1]]), ValueError, "negative eigenvalue"),
        (lambda: pi.FullCov([[1, 0.5], [0, 1]]), ValueError, "not symmetric"),
        (lambda: pi.FullCov(np.ones((2, 2))).solve([1, 0]), ValueError, "singular"),
        (lambda: pi.StationaryCov([1, 2, 1]), ValueError, "largest at lag 0"),
        (lambda: pi.StationaryCov([1, 0.9]).solve(np.ones(9)), ValueError, "not positive semi"),
        (lambda: pi.AutoregressiveCov([1.1]), ValueError, "unstable"),
        (lambda: pi.FullCov.fit([[1, np.nan], [1, 2]]), ValueError, r"samples\[0, 1\] is nan"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make()


def band_passed(order, band):
    design = scipy.signal.butter(order, band, "band", fs=360, output="sos")
    return scipy.signal.sosfiltfilt(design, np.random.default_rng(0).normal(size=20_000))


CLEAN = {
    "wide band": lambda: band_passed(8, [0.5, 40]),
    "narrow band": lambda: band_passed(6, [5, 15]),
    "very narrow band": lambda: band_passed(2, [100, 101]),
    "tones": lambda: np.sin(np.outer(np.arange(20_000), [0.01, 0.013, 0.5])).sum(axis=1),
    "ramp": lambda: np.arange(20_000.0),
}


@pytest.mark.parametrize("family", [pi.StationaryCov, pi.AutoregressiveCov])
@pytest.mark.parametrize("name", CLEAN)
def test_clean_signals_can_be_fitted(family, name):
    x = CLEAN[name]()
    x -= x.mean()
    matrix = family.fit([x]).to_dense(200)
    lags = np.array([np.mean(x[lag:] * x[: len(x) - lag]) for lag in range(20)])
    assert matrix[0, :20] == pytest.approx(lags, abs=0.05 * lags[0])
    assert np.linalg.eigvalsh(matrix)[0] > -1e-9 * lags[0]
