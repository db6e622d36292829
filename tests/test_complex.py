"""Complex data and kernels, against dense complex matrices."""

import functools

import dask.array
import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import pyinverse as pi

from oracles import assert_close_normwise

WHITE = pi.IsotropicCov(std=0.3)
AR = pi.AutoregressiveCov([0.8])


def normal(rng, *shape):
    """Circular, of unit variance."""
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)


def operators_and_matrices():
    rng = np.random.default_rng(0)
    a, d, kernel, column, row = (normal(rng, *s) for s in [(5, 6), (6,), (3,), (5,), (6,)])
    real = rng.normal(size=(5, 6))
    blur = scipy.linalg.convolution_matrix(kernel, 6, "same")
    return {
        "matrix": (pi.Matrix(a), a),
        "real": (pi.Matrix(real), real),
        "diagonal": (pi.Diagonal(d), np.diag(d)),
        "toeplitz": (pi.Toeplitz(column, row), scipy.linalg.toeplitz(column, row)),
        "hermitian": (pi.Toeplitz(column), scipy.linalg.toeplitz(column)),
        "sparse": (pi.as_operator(scipy.sparse.csr_array(a)), a),
        "scipy": (pi.as_operator(aslinearoperator(a)), a),
        "product": (pi.Matrix(real) @ pi.Convolution(kernel, 6, "same"), real @ blur),
        "sum": (pi.Matrix(a) - 2j * pi.Matrix(real), a - 2j * real),
        "adjoint": (pi.Matrix(a).H, a.conj().T),
        "transpose": (pi.Matrix(a).T, a.T),
    }


@pytest.mark.parametrize("name", operators_and_matrices())
def test_an_operator_is_its_matrix(rng, tmp_path, name):
    A, matrix = operators_and_matrices()[name]
    x, y = normal(rng, 70, A.shape[1]), normal(rng, 3, A.shape[0])
    assert_close_normwise(A.to_dense(), matrix, 1e-13)
    assert_close_normwise(A(x), x @ matrix.T, 1e-13)
    assert_close_normwise(A(x.real), x.real @ matrix.T, 1e-13)
    assert_close_normwise(A.adjoint(y), y @ matrix.conj(), 1e-13)
    assert_close_normwise(A.T(y), y @ matrix, 1e-13)
    assert_close_normwise(y @ A, y @ matrix, 1e-13)
    assert_close_normwise(A.to_scipy().rmatvec(y[0]), y[0] @ matrix.conj(), 1e-13)
    assert_close_normwise(A(dask.array.from_array(x, 20)).compute(), x @ matrix.T, 1e-13)
    assert A(x.astype(np.complex64)).dtype == np.complex64
    if name != "scipy":
        pi.save(A, tmp_path / "A")
        assert_close_normwise(pi.load(tmp_path / "A").to_dense(), matrix, 1e-13)


@pytest.mark.parametrize("backend", ["native", "numba"])
@pytest.mark.parametrize(("dtype", "tol"), [(np.complex64, 1e-5), (np.complex128, 1e-13)])
@pytest.mark.parametrize(
    ("shape", "taps", "boundary"), [((700,), (91,), "reflect"), ((20, 17), (5, 3), "wrap")]
)
def test_a_convolution_and_its_adjoint(rng, backend, dtype, tol, shape, taps, boundary):
    kernels, x = normal(rng, 2, *taps), normal(rng, 2, *shape).astype(dtype)
    y = normal(rng, 2, *shape).astype(dtype)
    pairs = zip(x.astype(complex), kernels, strict=True)
    expected = [scipy.ndimage.convolve(signal, kernel, mode=boundary) for signal, kernel in pairs]
    with pi.configure(backend=backend):
        A = pi.Convolution(kernels, shape, "same", boundary)
        assert A(x).dtype == dtype
        assert_close_normwise(A(x), expected, tol)
        assert np.vdot(A.adjoint(y), x) == pytest.approx(np.vdot(y, expected), rel=100 * tol)


def test_bad_values_are_named():
    for A in (pi.Convolution([1, 1j], 3), pi.Convolution([1, 2], 3)):
        with pytest.raises(ValueError, match=r"x\[1\] is \(1\+infj\)"):
            A([1, complex(1, np.inf), 0])
    with pytest.raises(ValueError, match=r"Y\[2, 1\] is"):
        pi.deconvolve(np.where(np.eye(40, 2, -1, bool) & [False, True], np.nan, 1j), [1], axes=0)


def test_tensors_stay_tensors_and_pass_no_gradient():
    torch = pytest.importorskip("torch")
    x = torch.tensor([1, 1j])
    assert torch.allclose(pi.Convolution([1, 1j], 2)(x.conj()), torch.tensor([1, 0, 1 + 0j]))
    assert pi.reconstruct(np.eye(2), x, WHITE, WHITE).std.dtype == torch.float32
    with pytest.raises(ValueError, match="only through real"):
        pi.Convolution([1, 1j], 2)(x.requires_grad_())


@pytest.mark.parametrize(("count", "n"), [(20, 5), (2, 70)])
def test_cholesky(rng, count, n):
    roots = normal(rng, count, n, 2 * n)
    a, b = roots @ roots.conj().mT, normal(rng, count, n)
    factor = pi.linalg.cholesky(a)
    assert_close_normwise(factor.L, np.linalg.cholesky(a), 1e-12)
    assert_close_normwise(factor.logdet(), np.linalg.slogdet(a).logabsdet, 1e-12)
    for matrices, right in ((a, b), (a, b.real), (a.real, b)):
        expected = np.linalg.solve(matrices, right[..., None])[..., 0]
        assert_close_normwise(pi.linalg.cholesky(matrices).solve(right), expected, 1e-12)
    assert factor.solve(b.astype(np.complex64)).dtype == np.complex64
    with pytest.raises(pi.linalg.LinAlgError, match=r"a\[0\] is not Hermitian"):
        pi.linalg.cholesky(a + 1j)


@pytest.mark.parametrize("n", [30, 400, 9000])
@pytest.mark.parametrize("is_hermitian", [True, False])
def test_toeplitz_solves(rng, n, is_hermitian):
    column, row = normal(rng, 2, n) / (1 + np.arange(n)) ** 1.5
    column[0] = 4
    row = column.conj() if is_hermitian else row
    x = normal(rng, 2, n)
    b = scipy.linalg.matmul_toeplitz((column, row), x.T).T
    assert_close_normwise(pi.Toeplitz(column, None if is_hermitian else row).solve(b), x, 1e-12)


def lmmse(a, Sx, Se):
    """The map, and the variance of its error."""
    W = Sx @ a.conj().T @ np.linalg.inv(a @ Sx @ a.conj().T + Se)
    return W, np.diag(Sx - W @ a @ Sx).real


def test_a_known_model_gives_the_dense_answer(rng):
    a, root, y = normal(rng, 7, 5), normal(rng, 7, 9), normal(rng, 3, 7)
    Se = root @ root.conj().T
    W, variance = lmmse(a, AR.to_dense(5), Se)
    prior = pi.GaussianPrior(2, pi.FullCov(AR.to_dense(5)))
    expected = 2 + (y - 2 * a.sum(axis=1)) @ W.T
    result = pi.reconstruct(a, y, prior, Se)
    assert_close_normwise(result.x, expected, 1e-12)
    assert_close_normwise(result.std[0] ** 2, variance, 1e-12)
    estimator = pi.LMMSE(a).fit_model(prior, Se)
    assert_close_normwise(estimator.coef_, W, 1e-12)
    assert_close_normwise(estimator.predict(y), expected, 1e-12)
    assert estimator.risk_ == pytest.approx(variance.sum())


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_large_window_gives_the_dense_answer(rng, has_gaps):
    kernel, y = normal(rng, 6), normal(rng, 600)
    keep = rng.random(600) > 0.1 * has_gaps
    a = scipy.linalg.convolution_matrix(kernel, 605, "valid")[keep]
    W, _ = lmmse(a, AR.to_dense(605), WHITE.to_dense(keep.sum()))
    masked = np.ma.array(np.where(keep, y, np.nan), mask=~keep)
    result = pi.deconvolve(masked, kernel, AR, WHITE, "causal", tol=1e-11)
    assert result.method == "cg"
    assert_close_normwise(result.x, (W @ y[keep])[5:], 1e-9)


def test_a_penalty_acts_on_the_modulus(rng):
    y = normal(rng, 30)
    # It minimises |x − y|² / σ² + weight |x|, as circular noise has it.
    x = pi.reconstruct(np.eye(30), y, pi.SparsePrior(8), WHITE, tol=1e-10).x
    assert_close_normwise(x, y * np.maximum(1 - 8 * 0.09 / 2 / abs(y), 0), 1e-7)
    real = pi.reconstruct(pi.Identity(30), y.real, pi.TotalVariation(4), WHITE, tol=1e-9).x
    turned = pi.reconstruct(
        pi.Identity(30), y.real * (0.6 + 0.8j), pi.TotalVariation(8), WHITE, tol=1e-9
    )
    assert_close_normwise(turned.x, real * (0.6 + 0.8j), 1e-6)


def test_lmmse_learns_the_complex_regression(rng, tmp_path):
    a = normal(rng, 4, 3)
    X = normal(rng, 300, 3) @ normal(rng, 3, 3) + 1j
    Y = X @ a.T + 0.5 * normal(rng, 300, 4)
    fitted = np.linalg.lstsq(np.column_stack([Y, np.ones(300)]), X)[0]
    estimator = pi.LMMSE(a, "empirical", 0).fit(Y, X)
    assert_close_normwise(estimator.coef_, fitted[:4].T, 1e-10)
    assert_close_normwise(estimator.intercept_, fitted[4], 1e-10)
    pi.save(pi.LMMSE(a).partial_fit(Y[:150], X[:150]), tmp_path / "estimator")
    resumed = pi.load(tmp_path / "estimator").partial_fit(Y[150:], X[150:])
    assert resumed.score(Y, X) == pytest.approx(estimator.score(Y, X), abs=0.005)


def one_sided(rng, n, pole, kernel, noise):
    """A signal about a carrier, its observation, and the estimate that knows its spectrum."""
    x = scipy.signal.lfilter([1], [1, -pole], normal(rng, n))
    transfer = np.fft.fft(kernel, n)
    y = np.fft.ifft(transfer * np.fft.fft(x)) + noise * normal(rng, n)
    power = abs(np.fft.fft([1, -pole], n)) ** -2
    gains = power * transfer.conj() / (power * abs(transfer) ** 2 + noise**2)
    return x, y, np.fft.ifft(gains * np.fft.fft(y))


@pytest.mark.parametrize("pole", [0.97j, 0.9 * np.exp(-0.4j), 0.99])
@pytest.mark.parametrize("is_kernel_complex", [True, False])
def test_the_default_comes_close_to_the_true_spectrums_filter(rng, pole, is_kernel_complex):
    kernel = np.hanning(7)[1:-1] * (np.exp(1j * np.arange(5)) if is_kernel_complex else 1)
    x, y, ideal = one_sided(rng, 6000, pole, kernel, 1)
    result = pi.deconvolve(y, kernel, origin="causal")
    assert np.std(result.x - x) < 10 ** (0.5 / 20) * np.std(ideal - x)
    assert result.noise.std == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("spoiling", ["gaps", "block", "weights"])
def test_gaps_and_weights_cost_a_carrier_little(rng, spoiling):
    """The kernel has a stop band. Without one, even a whole record leaves the noise in doubt."""
    kernel = np.hanning(7)[1:-1] * np.exp(1.5j * np.arange(5))
    prior_pole = 0.97 * np.exp(2j)
    x = scipy.signal.lfilter([1], [1, -prior_pole], normal(rng, 1204))[200:]
    weights = {
        "gaps": 1.0 * (rng.random(1000) > 0.1),
        "block": 1.0 * (abs(np.arange(1000) - 300) > 10),
        "weights": np.exp(rng.normal(size=1000)),
    }[spoiling]
    keep = weights > 0
    y = np.convolve(x, kernel, "valid") + normal(rng, 1000) / np.sqrt(weights + ~keep)
    result = pi.deconvolve(y, kernel, origin="causal", weights=weights)

    a = scipy.linalg.convolution_matrix(kernel, 1004, "valid")[keep]
    prior = scipy.linalg.toeplitz(prior_pole ** np.arange(1004)) / (1 - abs(prior_pole) ** 2)
    ideal = lmmse(a, prior, np.diag(1 / weights[keep]))[0] @ y[keep]
    assert np.std(result.x - x[4:]) < 10 ** (0.5 / 20) * np.std(ideal - x)
    assert result.noise.std == pytest.approx(1, rel=0.15)
    assert np.mean(abs(result.x - x[4:]) < 1.73 * result.std) > 0.9


@pytest.mark.parametrize("shape", [(700,), (40, 40)])
def test_an_offset_carries_across_a_wide_gap(rng, shape):
    kernel = 1 + 0.3 * normal(rng, *[3] * len(shape))
    x = scipy.signal.lfilter([1], [1, -0.9], normal(rng, *np.add(shape, 2)))
    y = scipy.signal.convolve(x, kernel, "valid") + 0.3 * normal(rng, *shape)
    mask = np.ones(shape, bool)
    mask[(slice(10, 30),) * len(shape)] = False
    errors = []
    for offset in (0, 3e4 - 1e4j):
        found = pi.deconvolve(
            y + offset * kernel.sum(), kernel, "stationary", origin=0, mask=mask
        ).x
        errors.append(np.linalg.norm(found - offset - x[(slice(2, None),) * len(shape)]))
    assert errors[1] < 1.1 * errors[0]


@pytest.mark.parametrize("kind", [np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(700,), (30, 30)])
def test_a_constant_with_gaps(rng, shape, kind):
    kernel = 1 + 0.3 * normal(rng, *[2] * len(shape))
    x = pi.deconvolve(
        np.full(shape, 3 + 1j, kind), kernel, origin=0, mask=rng.random(shape) > 0.1
    ).x
    assert abs(x - (3 + 1j) / kernel.sum()).max() < 1e-5


@pytest.mark.parametrize("prior", [None, "sparse"])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_dead_channel_stays_zero(rng, prior, has_gaps):
    Y = normal(rng, 2, 700) * [[1], [0]]
    mask = rng.random(700) >= 0.1 * has_gaps
    x = pi.deconvolve(Y, [1, 0.5j], prior, origin=0, mask=mask, groups=np.arange(2)).x
    assert x[0].any()
    assert not x[1].any()


@pytest.mark.parametrize("shape", [(700,), (26, 24)])
def test_a_fitted_prior_across_gaps_gives_the_dense_answer(rng, shape):
    kernel = normal(rng, *[3] * len(shape))
    x = scipy.signal.lfilter([1], [1, -0.6j], normal(rng, *np.add(shape, 2)))
    y = scipy.signal.convolve(x, kernel, "valid") + 0.3 * normal(rng, *shape)
    weights = (rng.random(shape) > 0.2) * rng.uniform(0.2, 3, shape)
    call = functools.partial(pi.deconvolve, y, kernel, origin=0, weights=weights)
    fitted = call("stationary")
    assert fitted.method == "cg"
    assert_close_normwise(fitted.x, call(fitted.prior, fitted.noise, method="dense").x, 5e-3)


@pytest.mark.parametrize("prior", [pi.SparsePrior(3), pi.TotalVariation(2)], ids=["sparse", "tv"])
@pytest.mark.parametrize("shape", [(600,), (24, 26)])
def test_a_windows_mode_is_that_under_its_matrix(rng, prior, shape):
    A = pi.Convolution(normal(rng, *[3] * len(shape)), tuple(np.add(shape, 2)), "valid")
    y = A(3 * normal(rng, *A.in_shape) * (rng.random(A.in_shape) < 0.1)) + 0.3 * normal(rng, *shape)
    weights = (rng.random(shape) > 0.1) * rng.uniform(0.5, 2, shape)
    options = {"weights": weights, "tol": 1e-6, "iterations": 20_000}
    unstructured = A + 0 * A
    found, expected = (pi.reconstruct(B, y, prior, WHITE, **options).x for B in (A, unstructured))
    assert_close_normwise(found, expected, 2e-3)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_spikes_in_a_volume(rng, has_gaps):
    kernel = normal(rng, 3, 3, 3)
    x = 3 * normal(rng, 14, 14, 14) * (rng.random((14, 14, 14)) < 0.02)
    y = scipy.signal.convolve(x, kernel, "valid") + 0.1 * normal(rng, 12, 12, 12)
    options = {"origin": 0, "mask": rng.random(y.shape) >= 0.1 * has_gaps}
    errors = [
        np.std(pi.deconvolve(y, kernel, prior, **options).x - x[2:, 2:, 2:])
        for prior in (None, "stationary")
    ]
    assert errors[0] < 0.7 * errors[1]


def test_white_symbols_are_equalised_as_well_as_if_the_noise_were_known(rng):
    for _ in range(12):
        kernel = normal(rng, 12) * 0.7 ** np.arange(12)
        x, y, ideal = one_sided(rng, 8000, 0, kernel, 0.056 * np.linalg.norm(kernel))
        found = pi.deconvolve(y, kernel, origin="causal").x
        assert np.std(found - x) < 10 ** (1 / 20) * np.std(ideal - x)


def test_a_fitted_result_has_a_band_and_can_be_saved_streamed_and_passed_back(rng, tmp_path):
    kernel = np.array([1, 0.8j, -0.3])
    x, y, _ = one_sided(rng, 1500, 0.9j, kernel, 1)
    result = pi.deconvolve(y.astype(np.complex64), kernel, origin="causal")
    assert (result.x.dtype, result.std.dtype) == (np.complex64, np.float32)
    error = np.std(result.x - x)
    assert np.mean(result.std) == pytest.approx(error, rel=0.3)
    pi.save(result, tmp_path / "result")
    loaded = pi.load(tmp_path / "result")
    assert np.array_equal(loaded.x, result.x)
    stream = loaded.stream(hop=512)
    again = pi.deconvolve(y, kernel, loaded.prior, loaded.noise, "causal").x
    lazy = pi.deconvolve(dask.array.from_array(y, 500), kernel, origin="causal").x
    scaled = 1e8 * pi.deconvolve(1e-8 * y, kernel, origin="causal").x
    for other in (np.concatenate([stream.push(y), stream.flush()]), again, lazy.compute(), scaled):
        assert np.std(other - result.x) < 0.05 * error


def test_the_default_finds_complex_spikes(rng):
    x = 5 * normal(rng, 1500) * (rng.random(1500) < 0.02)
    kernel = np.hanning(9) * np.exp(0.7j * np.arange(9))
    y = np.convolve(x, kernel, "same") + 0.1 * normal(rng, 1500)
    result = pi.deconvolve(y, kernel)
    assert isinstance(result.prior, pi.SparsePrior)
    assert np.std(result.x - x) < 0.5 * np.std(pi.deconvolve(y, kernel, "stationary").x - x)
    for units in (1e-25, 1e25):  # Their squares do not fit float32.
        scaled = pi.deconvolve((units * y).astype(np.complex64), kernel).x
        assert scaled.dtype == np.complex64
        assert np.std(scaled.astype(complex) / units - result.x) < 0.01 * np.std(result.x)


def test_a_signal_with_coloured_noise_does_not_follow_the_majority(rng):
    row = 1  # It is not among those that hold a contest.
    kernel = np.zeros(12, complex)
    kernel[[0, 7, 11]] = 1, 0.8j, 0.5
    X = 5 * normal(rng, 6, 3011) * (rng.random((6, 3011)) < 0.03)
    noise = 0.05 * normal(rng, 6, 3000)
    noise[row] = scipy.signal.lfilter([12], [1, -0.97], noise[row])
    Y = scipy.signal.fftconvolve(X, kernel[None], "valid", axes=-1) + noise
    result = pi.deconvolve(Y, kernel, groups=np.arange(6), origin=0)
    assert not result.noise[row].is_independent
    assert_close_normwise(result.x[row], pi.deconvolve(Y[row], kernel, origin=0).x, 0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (0, None)}, "bounds= works only on real"),
        ({"baseline": "linear"}, "baseline= works only on real"),
        ({"noise": "poisson"}, "complex, so its noise"),
        ({"prior": "adaptive"}, "AdaptivePrior describes only real"),
    ],
)
def test_what_has_no_complex_meaning_is_refused(rng, options, message):
    with pytest.raises(TypeError, match=message):
        pi.deconvolve(normal(rng, 100), [1, 0.5], **options)


def test_other_calls_refuse_a_complex_operator():
    for call in (pi.mala, pi.admm):
        with pytest.raises(TypeError, match="A is complex"):
            call([[1j]], [1], WHITE, WHITE)
    with pytest.raises(TypeError, match="A is complex"):
        pi.Tikhonov([[1j]]).fit_model(WHITE, WHITE)


def test_the_std_of_a_long_record_is_that_of_a_dense_posterior(rng):
    kernel = np.array([1, 0.7j, -0.4])
    H = pi.Convolution(kernel, 300, "valid").to_dense()
    exact = np.sqrt(np.diag(np.linalg.inv(H.conj().T @ H / 0.04 + np.eye(300))).real)
    y = rng.normal(size=(50_000, 2)) @ [1, 1j]
    std = pi.deconvolve(
        y, kernel, pi.IsotropicCov(std=1), pi.IsotropicCov(std=0.2), mode="valid"
    ).std
    for found, expected in [(std[:100], exact[:100]), (std[-100:], exact[-100:])]:
        assert_close_normwise(found, expected, 0.01)
    assert std[25_000] == pytest.approx(exact[150], rel=0.01)
