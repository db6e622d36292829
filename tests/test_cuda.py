"""Every part of the library on device arrays, against the same call on the host.

Without a GPU, the kernels run as host loops, in both directions, under a stand-in for CuPy.
"""

import functools
import importlib.util
import sys
import warnings

import numpy as np
import pytest
from test_linalg import definite
from test_operators import REGISTRY
from test_sampler import random_network

import pyinverse as pi
from pyinverse import linalg
from pyinverse.backends.random import philox_normals
from pyinverse.priors.blocks import denoise_blocks

import fake_cupy
from oracles import assert_close, assert_close_normwise
from structures import structures

kernels = pytest.importorskip("_pyinverse_cuda", reason="built without nvcc")
REAL = pi.backend_info().cuda
WHITE, AR = pi.IsotropicCov(std=0.3), pi.AutoregressiveCov([0.8])


@pytest.fixture(params=["gpu"] if REAL else [1, -1])
def cupy(request, monkeypatch):
    if not REAL:
        for name, module in fake_cupy.modules().items():
            monkeypatch.setitem(sys.modules, name, module)
        monkeypatch.setattr(
            kernels, "Launch", lambda stream, _, real=kernels.Launch: real(0, request.param)
        )
    return importlib.import_module("cupy")


@pytest.fixture
def both(cupy):
    """Calls a function on host arrays and on device copies, and compares what it returns."""

    def check(function, *arrays, tolerance=None):
        with warnings.catch_warnings(action="ignore", category=pi.ConvergenceWarning):
            expected, found = function(*arrays), function(*map(cupy.asarray, arrays))
        if isinstance(found, pi.Result):
            assert_close(np.asarray(found.noise.std), expected.noise.std, tolerance)
            expected, found = ((r.x,) if r.std is None else (r.x, r.std) for r in (expected, found))
        for ours, theirs in zip(
            *(v if isinstance(v, tuple) else (v,) for v in (found, expected)), strict=True
        ):
            assert isinstance(ours, cupy.ndarray)
            assert ours.dtype == theirs.dtype
            assert_close_normwise(ours.get(), theirs, tolerance)

    return check


def test_complex_data_and_streams(both, rng):
    kernel = np.array([1, 0.8j, -0.3])
    y = rng.normal(size=(100, 2)) @ [1, 1j]
    both(pi.Convolution(kernel, 100, "same", "reflect").adjoint, y, tolerance=1e-9)
    both(lambda a, b: linalg.cholesky(a).solve(b), np.array([[4, 1j], [-1j, 2]]), y[:2])
    both(lambda y: pi.deconvolve(y, kernel, origin=0), y, tolerance=1e-3)
    mask = np.arange(100) % 9 > 0
    both(lambda y: pi.deconvolve(y, kernel, AR, WHITE, 0, mask=mask), y, tolerance=1e-3)
    stream = pi.deconvolve(y.real, kernel.real, AR, WHITE, 0).stream(hop=64)
    both(lambda y: (stream.push(y), stream.flush()), np.tile(y.real, 2), tolerance=1e-9)


def test_operators(both, dtype, rng, subtests):
    for name, (A, _) in REGISTRY.items():
        if name not in ("sparse", "scipy", "pylops"):
            with subtests.test(name):
                both(A, rng.normal(size=(2, 3, *A.in_shape)).astype(dtype))
                both(A.adjoint, rng.normal(size=(3, *A.out_shape)).astype(dtype))


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize(
    ("shape", "taps"),
    [
        ((30_011,), (31,)),
        ((9000,), (1000,)),
        ((9000,), (13_000,)),
        ((150, 210), (9, 6)),
        ((30, 40, 50), (3, 4, 5)),
    ],
)
def test_many_tiles_and_kernels(both, dtype, rng, shape, taps, method):
    for boundary in ("zero", "mirror"):
        A = pi.Convolution(rng.normal(size=(2, *taps)), shape, "same", boundary, method=method)
        both(A, rng.normal(size=(2, *shape)).astype(dtype))


@pytest.mark.parametrize("shape", [(5,), (37, 10), (19, 45), (2, 150)])
def test_cholesky(both, dtype, rng, shape):
    def solve(a, b):
        factor = linalg.cholesky(a)
        return factor.solve(b), factor.logdet(), factor.L

    both(solve, definite(rng, *shape).astype(dtype), rng.normal(size=(3, *shape)).astype(dtype))


def test_other_solvers(both, dtype, rng):
    ab, b = rng.random((3, 5, 200)).astype(dtype), rng.normal(size=(3, 200)).astype(dtype)
    ab[:, 0] = 12
    both(lambda ab, b: linalg.cholesky_banded(ab).solve(b), ab, b)
    both(pi.Toeplitz(0.5 ** np.arange(200)).solve, b)
    both(lambda b: linalg.cg(AR, b).x, b, tolerance=1e-3)
    a, q = definite(rng, 2, 9, 6).astype(dtype)
    both(linalg.solve_lyapunov, a, q)
    both(linalg.solve_sylvester, a + np.tri(6, dtype=dtype), a, q)
    for cov in (AR, pi.FullCov(definite(rng, 200)), pi.DiagonalCov(std=ab[0, 1] + 1)):
        both(cov.solve, b)


@pytest.mark.parametrize(
    ("shape", "block", "stride", "windowed"),
    [
        ((2, 1301), 256, 32, True),
        ((3, 11), 16, 2, True),
        ((2, 37, 45), 6, 2, False),
        ((1, 30, 3), 5, 1, False),
        ((1, 9, 14, 17), 4, 2, False),
    ],
)
def test_block_denoising(both, dtype, rng, shape, block, stride, windowed):
    variances = rng.uniform(0.1, 1, block) if windowed else 0.3
    both(
        lambda x: denoise_blocks(x, variances, block, stride, windowed, keep_mean=not windowed),
        rng.normal(size=shape).astype(dtype),
    )


def test_errors(cupy, rng):
    spoiled, matrices = (
        np.where(np.arange(200) == 117, np.nan, 1).reshape(2, 100),
        definite(rng, 20, 4),
    )
    for method in ("direct", "fft"):
        with pytest.raises(ValueError, match=r"x\[1, 17\] is nan"):
            pi.Convolution(np.ones(9), 100, method=method)(cupy.asarray(spoiled))
    matrices[17] = 1
    with pytest.raises(linalg.LinAlgError, match=r"a\[17\] is not positive definite"):
        linalg.cholesky(cupy.asarray(matrices))
    with pytest.raises(ValueError, match="different devices"):
        pi.LMMSE(np.eye(4)).fit(cupy.asarray(matrices), matrices)
    with pytest.raises(ValueError, match="different devices"):
        pi.Identity(4)(cupy.asarray(matrices), out=matrices)


def test_the_random_stream_is_the_hosts(both, dtype):
    both(lambda like: philox_normals(like, 2**61 + 5, 7), np.empty((70, 33), dtype), tolerance=1e-6)


@pytest.mark.parametrize("prior", ["gaussian", "network", "paper", "wide", "laplace", "mixture"])
def test_sampler(both, rng, prior):
    wide = pi.DAE(
        [rng.normal(size=(5, 1100)), rng.normal(size=(1100, 5)) / 1e3],
        [np.zeros(1100), np.zeros(5)],
        "tanh",
        1,
    )
    mixture = pi.MixturePrior([1, 2], rng.normal(size=(2, 5)), [AR, WHITE])
    priors = {"gaussian": AR, "wide": wide, "laplace": pi.LaplacePrior(1), "mixture": mixture}
    model, A = priors.get(prior) or random_network(rng), rng.normal(size=(7, 5))
    options = {"paper": {"rule": "paper", "step_size": 0.1}, "wide": {"step_size": 0.1}}.get(
        prior, {}
    )

    def sample(Y):
        first = pi.mala(
            A, Y, model, WHITE, 20, warmup=100 * (prior == "gaussian"), keep_draws=True, **options
        )
        result = pi.mala(A, Y, model, WHITE, 20, resume=first, keep_draws=True)
        return result.x, result.std, result.draws

    both(sample, rng.normal(size=(3, 7)), tolerance=1e-4)


A = pi.Convolution([1, 2, 0.5], 8)
X = AR.sample(8, 80, 0)
Y = A(X) + WHITE.sample(10, 80, 1)


def test_estimators_and_training(both):
    both(lambda Y, X: pi.Tikhonov(A, False).fit(Y, X + 1e3).predict(Y), Y, X, tolerance=1e-9)
    both(lambda X: pi.DAE.fit(X, hidden=8, max_steps=200).denoise(X), X, tolerance=1e-2)


@pytest.mark.parametrize("noise", ["auto", "isotropic", "diagonal"])
@pytest.mark.parametrize(
    "method", [pi.reconstruct, pi.agem, pi.agem_admm, pi.dmsp, pi.daep, pi.admm]
)
def test_inference(both, method, noise):
    mixture = pi.MixturePrior.fit(X, components=2)
    prior = mixture if method is pi.reconstruct else pi.DenoiserPrior(mixture.denoise, 0.2)
    prior.guide = mixture  # Exploring for one would magnify rounding differences.
    options = {
        pi.agem: {"iterations": 2, "steps": 20, "chains": 2},
        pi.dmsp: {"steps": 20},
        pi.daep: {"steps": 20},
    }
    run = functools.partial(method, A, prior=prior, noise=noise, groups=np.arange(80) % 2)
    both(
        lambda Y: run(Y, **options.get(pi.agem if method is pi.agem_admm else method, {})),
        Y,
        tolerance=0.05,
    )


@pytest.mark.parametrize(("method", "A", "cov", "noise"), list(structures())[::2])
def test_large_problems(both, rng, method, A, cov, noise):
    both(
        lambda Y: pi.reconstruct(A, Y, pi.GaussianPrior(1, cov), noise),
        rng.normal(size=(2, *A.out_shape)),
        tolerance=1e-2,
    )


@pytest.mark.parametrize("case", ["blind", "gaps", "variation", "bounds", "patches", "sampled"])
def test_images(both, rng, case):
    kernel, image = np.ones((3, 3)) / 9, AR.sample((40, 44), rng=rng).cumsum(axis=0)
    patches = pi.Patchwise(pi.MixturePrior.fit(image.reshape(-1, 2, 2), components=2, ndim=2))
    options = {
        "gaps": {"mask": rng.random(image.shape) < 0.9},
        "variation": {"prior": pi.TotalVariation()},
        "bounds": {"bounds": (0, None), "prior": AR},
        "patches": {"prior": patches},
    }
    if case == "sampled":
        blur = pi.Convolution(kernel, image.shape, "same")
        both(lambda y: pi.agem(blur, y, patches, iterations=1, steps=10), image, tolerance=0.05)
    else:
        both(lambda y: pi.deconvolve(y, kernel, **options.get(case, {})), image, tolerance=0.02)


@pytest.mark.skipif(REAL, reason="only the stand-in counts copies")
def test_steps_copy_nothing_to_the_host(cupy):
    def downloads(steps):
        before = cupy.ndarray.downloads
        with warnings.catch_warnings(action="ignore"):
            pi.mala(A, cupy.asarray(Y[:2]), pi.LaplacePrior(1), WHITE, steps, warmup=0)
        return cupy.ndarray.downloads - before

    # Sums are fetched for each batch of steps, and both runs have the most batches.
    assert downloads(400) == downloads(1000)


@pytest.mark.skipif(not REAL, reason="needs a GPU")
def test_torch_tensors_stay_on_the_device():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        result = A(torch.tensor(X, device="cuda") * 2)
        assert result.is_cuda
        assert_close_normwise(result.cpu(), A(2 * X))
