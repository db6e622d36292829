"""What every public call promises, on both CPU back ends."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyinverse as pi
from pyinverse import linalg

from oracles import assert_close, assert_close_normwise

pytestmark = pytest.mark.filterwarnings("ignore::pyinverse.ConvergenceWarning")

N, KERNEL = 12, np.array([1, 2, 0.5])
A = pi.Convolution(KERNEL, N, "same")
X = pi.AutoregressiveCov([0.8]).sample(N, 300, 0)
DATA = A(X) + pi.IsotropicCov(std=0.3).sample(N, 300, 1)
S = pi.AutoregressiveCov([0.8]).to_dense(N)
NETWORK = pi.DAE.fit(X, hidden=4, max_steps=200)


def mixture(u):
    return pi.MixturePrior([1, 2], u * X[:2], [u**2 * S, u**2 * S / 2])


def network(u):
    weights, biases = list(NETWORK.weights), list(NETWORK.biases)
    weights[0], weights[-1], biases[-1] = weights[0] / u, weights[-1] * u, biases[-1] * u
    return pi.DAE(weights, biases, "relu", NETWORK.sigma * u, guide=mixture(u))


def white(u):
    return pi.IsotropicCov(std=0.3 * u)


def estimator(family, u, **options):
    return family(A, **options).fit(u * DATA, u * X).predict


def inference(method, *arguments, **options):
    return lambda y: method(A, y, *arguments, **options).x


# Each makes, for data in the units u, a function from signals to signals in those units.
LINEAR = {
    "convolution": lambda u: A,
    "adjoint": lambda u: pi.Convolution(np.ones(40), N, "same", "mirror", method="fft").adjoint,
    "product": lambda u: pi.Matrix(S) @ pi.Diagonal(X[0]) @ pi.Identity(N),
    "toeplitz": lambda u: pi.Toeplitz(S[0]).solve,
    "cholesky": lambda u: linalg.cholesky(S).solve,
    "banded": lambda u: linalg.cholesky_banded([[3] * N, [1] * N]).solve,
    "cg": lambda u: lambda b: linalg.cg(S, b).x,
    "isotropic": lambda u: white(1).solve,
    "full": lambda u: pi.FullCov(S).solve,
    "stationary": lambda u: pi.StationaryCov([2, 0.5]).solve,
    "autoregressive": lambda u: pi.AutoregressiveCov([0.5]).solve,
    "lmmse": lambda u: estimator(pi.LMMSE, u),
    "tikhonov": lambda u: estimator(pi.Tikhonov, u, noise_weight=False),
    "gaussian": lambda u: pi.GaussianPrior.fit(u * X).denoise,
    "mixture": lambda u: mixture(u).denoise,
    "laplace": lambda u: pi.LaplacePrior(u).denoise,
    "network": lambda u: network(u).denoise,
    "patchwise": lambda u: pi.Patchwise(pi.LaplacePrior(u), 4).denoise,
    "posterior": lambda u: pi.Posterior(A, mixture(u), white(u)).mean,
    "posterior std": lambda u: pi.Posterior(A, mixture(u), white(u)).std,
}
TAKE_COMPLEX = {
    *("convolution", "adjoint", "product", "toeplitz", "cholesky", "banded", "blind", "deconvolve"),
}
INFERENCE = {
    "blind": lambda u: inference(pi.reconstruct),
    "exact": lambda u: inference(pi.reconstruct, mixture(u)),
    "deconvolve": lambda u: lambda y: pi.deconvolve(y, KERNEL, axes=-1).x,
    "mala": lambda u: inference(pi.mala, network(u), white(u), 20, warmup=20),
    "mala, laplace": lambda u: inference(pi.mala, pi.LaplacePrior(u), white(u), 20, warmup=20),
    "agem": lambda u: inference(pi.agem, network(u), iterations=2, steps=20),
    "agem_admm": lambda u: inference(pi.agem_admm, network(u), white(u), iterations=1, steps=20),
    "admm": lambda u: inference(pi.admm, pi.TotalVariation(), bounds=(-2 * u, None)),
    "student": lambda u: inference(pi.reconstruct, pi.GaussianPrior(0, u**2 * S), "student"),
    "dmsp": lambda u: inference(pi.dmsp, network(u), steps=20),
    "daep": lambda u: inference(pi.daep, network(u), white(u), steps=20),
}
CALLS = LINEAR | INFERENCE
Y = DATA[:6].reshape(2, 3, N)
every_call = pytest.mark.parametrize("name", CALLS)


@every_call
def test_types_and_layouts(backend, name, tmp_path):
    call, frozen = CALLS[name](1), Y.copy()
    frozen.flags.writeable = False
    expected = call(frozen)
    np.save(tmp_path / "y.npy", Y)
    for layout in [
        Y.astype(">f8"),
        np.asfortranarray(Y),
        Y.tolist(),
        np.load(tmp_path / "y.npy", "r"),
    ]:
        assert np.array_equal(call(layout), expected)
    assert call(Y.astype(np.float32)).dtype == np.float32
    whole = np.round(10 * Y)
    for other in (np.int16, np.float16):
        assert np.array_equal(call(whole.astype(other)), call(whole))
    changed = Y.copy()
    assert not np.shares_memory(call(changed), changed)
    assert np.array_equal(changed, Y)


@every_call
def test_units(backend, dtype, name):
    expected = CALLS[name](1)(Y.astype(dtype))
    # In float32, rounding can flip a chain's accept test. Powers of two round nothing.
    chaotic = dtype == np.float32 and name.startswith(("mala", "agem"))
    for units in (2.0**-26, 2.0**26) if chaotic else (1e-8, 1e8):
        scaled = CALLS[name](units)((units * Y).astype(dtype)) / dtype(units)
        assert_close_normwise(
            scaled, expected, 2e-3 if dtype == np.float32 and not chaotic else 1e-5
        )


@every_call
def test_the_largest_and_the_smallest_units(dtype, name):
    y = Y.astype(dtype)
    expected = CALLS[name](1)(y)
    largest, tolerance = (2.0**100, 2e-3) if dtype == np.float32 else (2.0**233, 1e-5)
    for units in (1 / largest, largest):
        scaled = CALLS[name](units)(y * dtype(units))
        assert scaled.dtype == dtype
        assert_close_normwise(scaled / dtype(units), expected, tolerance)


@every_call
def test_bad_data_is_named(backend, name):
    call = CALLS[name](1)
    for value in (np.nan, -np.inf):
        spoiled = Y.copy()
        spoiled[1, 0, 5] = spoiled[1, 2, 1] = value
        with pytest.raises(ValueError, match=rf"must be finite, but \w\[1, 0, 5\] is {value}"):
            call(spoiled)
    if name in TAKE_COMPLEX:
        assert call(Y + 0j).dtype == np.complex128
    else:
        with pytest.raises(TypeError, match="is complex"):
            call(Y + 0j)
    with pytest.raises(TypeError, match="real numbers"):
        call(None)


@every_call
def test_workers_and_threads_change_nothing(backend, name):
    call = CALLS[name](1)

    def with_workers(count):
        with pi.configure(backend.name, workers=count):
            return call(DATA[:40])

    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(with_workers, [1, 2, 3, 5] * 2)
    assert all(np.array_equal(first, other) for other in others)


@every_call
def test_torch_comes_back_as_torch(name):
    torch = pytest.importorskip("torch")
    result = CALLS[name](1)(torch.tensor(Y))
    assert isinstance(result, torch.Tensor)
    assert np.array_equal(result, CALLS[name](1)(Y))


@pytest.mark.parametrize("name", [name for name in LINEAR if name != "cg"])
def test_used_objects_pickle_and_take_empty_batches(backend, name):
    call = LINEAR[name](1)
    expected = call(Y)
    assert_close(pickle.loads(pickle.dumps(call))(Y), expected)
    assert call(Y[:0]).shape == (0, 3, N)


@pytest.mark.parametrize("name", INFERENCE)
@pytest.mark.parametrize("level", [0, 5])
def test_constant_signals(name, level):
    """Under a prior that expects variety, the answer need only be finite."""
    result = INFERENCE[name](1)(np.full((2, N), level * KERNEL.sum()))
    assert np.isfinite(result).all()
    if name == "deconvolve":
        assert_close(result, np.full((2, N), level), 1e-9)


@pytest.mark.parametrize("n", [40, 5000, (50, 60)])
def test_noise_free_and_constant_recordings(rng, dtype, n):
    x = pi.AutoregressiveCov([0.9]).sample(n, rng=rng)
    kernel = np.array([1, 0.4]) if x.ndim == 1 else np.array([[1, 0.2], [0.2, 0.1]])
    y = pi.Convolution(kernel, n)(x).astype(dtype)
    known = pi.deconvolve(y, kernel, noise=pi.IsotropicCov(std=0), mode="full")
    assert_close_normwise(known.x, x, 1e-3)
    assert_close(pi.deconvolve(0 * y + 3, kernel).x, np.full(y.shape, 3 / kernel.sum()), 1e-5)
    assert not pi.deconvolve(0 * y, kernel).x.any()


@settings(max_examples=25)
@given(
    st.sampled_from([1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 67]),
    st.integers(1, 9),
    st.integers(1, 18),
)
def test_any_small_shape(backend, n, taps, batch):
    rng = np.random.default_rng([n, taps, batch])
    blur, prior = pi.Convolution(rng.normal(size=taps), n), pi.AutoregressiveCov([0.7])
    y, a = rng.normal(size=(batch, n + taps - 1)), blur.to_dense()
    covariance = np.linalg.inv(a.T @ a / 0.09 + np.linalg.inv(prior.to_dense(n)))
    expected, std = y @ a @ covariance / 0.09, np.sqrt(np.diag(covariance))
    assert_close_normwise(pi.reconstruct(blur, y, prior, white(1)).x, expected, 1e-10)
    assert_close_normwise(pi.LMMSE(blur).fit_model(prior, white(1)).predict(y), expected, 1e-10)
    assert np.abs((pi.mala(blur, y, prior, white(1), 500).x - expected) / std).max() < 0.6
    assert np.isfinite(pi.deconvolve(y, blur.kernel, origin=0, axes=1).std).all()
    assert np.isfinite(pi.reconstruct(blur, y, prior).x).all()
