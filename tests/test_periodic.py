"""The periodic solver and `SpectralCov`, against matrices that share no code with them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

import pyinverse as pi

from oracles import assert_close_normwise, convolution_matrix
from recordings import BLUR, PSF, drifting, observed, rms, smooth

KNOTS, POWER = [0, 0.03, 0.1, 0.25, 0.5], [20, 12, 1, 0.05, 0.01]
HISS = [0, 0.2, 0.5], [0.002, 0.004, 0.02]
SKEWED = np.array([0.2, 1, 0.6, -0.3, 0.1])
SKEWED_PSF = np.array([[0.1, 0.3, 0], [0.2, 1, 0.4], [0, -0.2, 0.1], [0.1, 0, 0]])
WHITE = pi.IsotropicCov(std=0.1)


def matrix_of(cov, shape):
    """By summing the documented spectrum over a fine grid of frequencies."""
    size = int(np.prod(shape))
    if isinstance(cov, pi.IsotropicCov):
        return cov.std**2 * np.eye(size)
    grid = (1 << 15,) if len(shape) == 1 else (256, 256)
    radius = np.sqrt(sum(f**2 for f in np.meshgrid(*map(np.fft.fftfreq, grid), indexing="ij")))
    lags = np.fft.ifftn(np.exp(np.interp(radius, cov.frequencies, np.log(cov.power)))).real
    places = np.indices(shape).reshape(len(shape), size)
    return lags[tuple(places[:, :, None] - places[:, None])]


def dense_posterior(A, Sx, Se, y):
    gain = linalg.solve(A @ Sx @ A.T + Se, A @ Sx, assume_a="pos").T
    return gain @ y, np.sqrt(np.diag(Sx - gain @ A @ Sx))


def draw(rng, S):
    return np.linalg.cholesky(S) @ rng.normal(size=len(S))


def assert_same_mean(found, mean, std):
    """The grid's far edge is a stand-in for an endless signal. That may add 0.1% to the squared
    error, which is a gap of 3% of `std`, and no sample may be off by a quarter of its own."""
    gaps = (np.ravel(found) - mean) / std
    assert rms(gaps) < 0.03
    assert abs(gaps).max() < 0.25


@pytest.mark.parametrize("case", ["white", "coloured", "gaps", "weights", "gaps in colour"])
@pytest.mark.parametrize(
    ("kernel", "shape"),
    [(SKEWED, (400,)), (BLUR, (150,)), (SKEWED_PSF, (24, 27))],
    ids=["skewed", "blur", "2-D"],
)
def test_against_the_dense_posterior(rng, dtype, kernel, shape, case):
    prior = pi.SpectralCov(KNOTS, POWER, len(shape))
    A = pi.Convolution(kernel, shape, "valid")
    noise = pi.SpectralCov(*HISS, len(shape)) if "colour" in case else WHITE
    H, Sx, Se = (
        convolution_matrix(kernel, shape, "valid"),
        matrix_of(prior, shape),
        matrix_of(noise, A.out_shape),
    )
    options = {}
    seen = np.ones(len(H), bool)
    if case == "weights":
        weights = rng.uniform(0.1, 10, A.out_shape)
        Se, options = Se / weights.ravel(), {"weights": weights}
    elif "gaps" in case:
        seen = rng.random(len(H)) > 0.15
        options = {"weights": seen.reshape(A.out_shape)}
    y = H @ draw(rng, Sx) + draw(rng, Se)
    mean, std = dense_posterior(H[seen], Sx, Se[seen][:, seen], y[seen])
    result = pi.reconstruct(
        A,
        y.reshape(A.out_shape).astype(dtype),
        pi.GaussianPrior(0, prior),
        noise,
        method="periodic",
        **options,
    )
    assert (result.method, result.x.dtype, result.std.dtype) == ("periodic", dtype, dtype)
    assert_same_mean(result.x, mean, std)
    assert rms(result.std.ravel() / std - 1) < 0.1


def test_a_prior_mean_and_an_autoregressive_prior(rng):
    H, Sx = convolution_matrix(SKEWED, 300, "valid"), linalg.toeplitz(0.8 ** np.arange(300))
    centre = np.linspace(-3, 5, 300)
    y = H @ (centre + draw(rng, Sx)) + 0.1 * rng.normal(size=296)
    mean, std = dense_posterior(H, Sx, 0.01 * np.eye(296), y - H @ centre)
    prior = pi.GaussianPrior(centre, pi.AutoregressiveCov([0.8], 0.6))
    posterior = pi.Posterior(pi.Convolution(SKEWED, 300, "valid"), prior, WHITE, method="periodic")
    assert_same_mean(posterior.mean(y), centre + mean, std)


def test_draws_have_the_posteriors_mean_and_spread(rng):
    prior = pi.SpectralCov(KNOTS, POWER)
    H, y = convolution_matrix(BLUR, 100, "valid"), observed(rng, drifting(rng, 86), 0.1)
    mean, std = dense_posterior(H, matrix_of(prior, (100,)), 0.01 * np.eye(86), y)
    posterior = pi.Posterior(pi.Convolution(BLUR, 100, "valid"), prior, WHITE, method="periodic")
    standard = (posterior.sample(y, 2000, rng) - mean) / std
    assert abs(standard.mean(0)).max() < 4.5 / np.sqrt(2000)
    assert abs(standard.std(0) - 1).max() < 4.5 / np.sqrt(4000)


@pytest.mark.parametrize(
    ("kernel", "shape"), [(SKEWED, (40_000,)), (SKEWED_PSF, (300, 320))], ids=["1-D", "2-D"]
)
def test_the_corner_of_a_large_window(rng, kernel, shape):
    """The filter is short, so a corner's posterior depends only on the samples near it."""
    prior = pi.SpectralCov(KNOTS, POWER, len(shape))
    A = pi.Convolution(kernel, shape, "valid")
    y = A(prior.sample(shape, rng=rng)) + 0.1 * rng.normal(size=A.out_shape)
    found = pi.Posterior(A, prior, WHITE, method="periodic").mean(y)
    part = (300,) if len(shape) == 1 else (30, 30)
    H = convolution_matrix(kernel, part, "valid")
    seen = np.subtract(part, kernel.shape) + 1
    for near, inner in [
        (tuple(slice(n) for n in seen), tuple(slice(n // 2) for n in part)),
        (tuple(slice(-n, None) for n in seen), tuple(slice(-n // 2, None) for n in part)),
    ]:
        mean, std = dense_posterior(
            H, matrix_of(prior, part), 0.01 * np.eye(len(H)), y[near].ravel()
        )
        assert_same_mean(found[inner], *(v.reshape(part)[inner].ravel() for v in (mean, std)))


@pytest.mark.parametrize(
    ("mode", "ndim"), [("same", 1), ("valid", 1), ("full", 1), ("same", 2), ("full", 2)]
)
def test_stationary_is_the_posterior_of_what_it_fitted(rng, mode, ndim):
    kernel, shape = (BLUR, (400,)) if ndim == 1 else (PSF[1:-1, 1:-1], (26, 28))
    kind = "full" if mode == "full" else "valid"
    H = convolution_matrix(kernel, shape, kind)
    x = draw(rng, matrix_of(pi.SpectralCov(KNOTS, POWER, ndim), shape))
    y = H @ x + 0.05 * rng.normal(size=len(H))
    out_shape = pi.Convolution(kernel, shape, kind).out_shape
    result = pi.deconvolve(y.reshape(out_shape), kernel, "stationary", "isotropic", mode=mode)
    flat = H.sum(axis=1)
    level = flat @ y / (flat @ flat)
    Sx = matrix_of(result.prior.members[0].cov, shape)
    mean, std = dense_posterior(H, Sx, matrix_of(result.noise, out_shape), y - level * flat)
    kept = tuple(slice(k // 2, -(k // 2)) if mode == "same" else slice(None) for k in kernel.shape)
    assert_same_mean(result.x, *(v.reshape(shape)[kept].ravel() for v in (level + mean, std)))


@pytest.mark.parametrize("mode", ["same", "full"])
def test_periodic_refuses_what_is_no_window(mode):
    posterior = pi.Posterior(
        pi.Convolution(BLUR, 99, mode), pi.SpectralCov(KNOTS, POWER), WHITE, method="periodic"
    )
    with pytest.raises(ValueError, match='needs a "valid" convolution'):
        posterior.mean(np.zeros(posterior.A.out_shape))


# SpectralCov


@pytest.mark.parametrize("shape", [(60,), (5, 6)], ids=["1-D", "2-D"])
def test_spectral_cov_against_its_matrix(rng, shape):
    cov = pi.SpectralCov(KNOTS, POWER, len(shape))
    S = cov.to_dense(shape)
    assert_close_normwise(S, matrix_of(cov, shape), 0.01)
    assert cov.std**2 == pytest.approx(S[0, 0])
    b = rng.normal(size=(3, *shape))
    assert_close_normwise(cov.solve(b).reshape(3, -1), b.reshape(3, -1) @ np.linalg.inv(S), 1e-6)
    white = np.linalg.solve(np.linalg.cholesky(S), cov.sample(shape, 2000, rng).reshape(2000, -1).T)
    assert abs(white @ white.T / 2000 - np.eye(len(S))).max() < 5 * np.sqrt(2 / 2000)


@pytest.mark.parametrize("axis", [0, 1])
def test_stripes_are_constant_along_their_axis(axis):
    cov = pi.SpectralCov([0], [0.5], 2, 2 * np.eye(2)[axis])
    factors = [np.ones((n, n)) if k == axis else np.eye(n) for k, n in enumerate((5, 6))]
    assert_close_normwise(cov.to_dense((5, 6)), 0.5 * np.eye(30) + 2 * np.kron(*factors), 0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.2, 0.1], [1, 1]), "must rise"),
        (([0, 0.5], [1, 0]), "above 0"),
        (([0, 0.5], [1]), "at each"),
        (([0, 0.5], [1, np.nan]), "finite"),
        (([0], [1], 4), "at most 3"),
        (([0], [1], 2, [1]), "each of the 2 axes"),
        (([0], [1], 2, [1, -1]), "variance"),
    ],
)
def test_bad_spectra(arguments, message):
    with pytest.raises(ValueError, match=message):
        pi.SpectralCov(*arguments)


# Properties

quick = settings(max_examples=12)


@st.composite
def recordings(draw):
    """A batch of three, and its kernel."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    if draw(st.booleans()):
        return observed(rng, drifting(rng, 3, draw(st.integers(100, 3000)))), BLUR
    shape = draw(st.tuples(st.integers(24, 50), st.integers(24, 50)))
    return observed(
        rng, np.stack([smooth(rng, *shape, width=2) for _ in range(3)]), kernel=PSF
    ), PSF


def stationary(Y, kernel, **options):
    return pi.deconvolve(Y, kernel, "stationary", **options).x


@quick
@given(recordings(), st.sampled_from([-1, 1e-8, 3.7, -1e8]), st.floats(-1000, 1000))
def test_scale_and_offset_carry_through(recording, scale, offset):
    Y, kernel = recording
    moved = stationary(scale * (Y + offset), kernel) / scale - offset
    assert_close_normwise(moved, stationary(Y, kernel), 1e-4)


@quick
@given(recordings())
def test_float32_stays_and_the_input_is_left_alone(recording):
    Y, kernel = recording
    single = np.asfortranarray(Y, np.float32)
    found = stationary(single, kernel)
    assert found.dtype == np.float32
    assert np.array_equal(single, Y.astype(np.float32))
    assert_close_normwise(found, stationary(Y, kernel), 1e-3)


@quick
@given(recordings())
def test_a_posterior_treats_each_row_alone(recording):
    Y, kernel = recording
    result = pi.deconvolve(Y, kernel, "stationary", mode="valid", groups="all")
    for y, x in zip(Y, result.x, strict=True):
        assert_close_normwise(result.posterior.mean(y), x, 1e-9)


@quick
@given(recordings())
def test_separate_groups_are_fitted_as_if_alone(recording):
    Y, kernel = recording
    for y, x in zip(Y, stationary(Y, kernel, groups="each"), strict=True):
        assert_close_normwise(stationary(y, kernel), x, 1e-4)


@pytest.mark.parametrize("prior", [None, "stationary", "adaptive", "tv"])
def test_out_is_filled_and_read_only_data_will_do(rng, dtype, prior):
    A = pi.Convolution(BLUR, 314, "valid")
    Y = observed(rng, drifting(rng, 2, 300)).astype(dtype)
    Y.flags.writeable = False
    out = np.full((2, 314), np.nan, dtype)
    assert pi.reconstruct(A, Y, prior, out=out).x is out
    assert np.array_equal(out, pi.reconstruct(A, Y, prior).x)
