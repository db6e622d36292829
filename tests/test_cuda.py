"""The CUDA kernels, against the defining sums, dense solves and the host's kernels.

Without a GPU, they run as host loops, in both directions, under a stand-in for CuPy.
"""

import importlib
import itertools
import warnings

import numpy as np
import pytest
from test_linalg import definite, solve
from test_operators import REGISTRY
from test_periodic_kernels import EVERY_OPERATION, random_gains
from test_sampler import random_network

import pyinverse as pi
from pyinverse import linalg
from pyinverse.backends import BOUNDARIES, backend_for
from pyinverse.backends.contract import Shifted
from pyinverse.backends.deferred import deferred_checks
from pyinverse.backends.fourier import filtered, inverse_transform, mix, transform
from pyinverse.backends.random import philox_normals
from pyinverse.priors.blocks import denoise_blocks

import fake_cupy
from oracles import assert_close, assert_close_normwise, convolution_matrix, convolve

kernels = pytest.importorskip("_pyinverse_cuda", reason="built without nvcc")
REAL = pi.backend_info().cuda
WHITE, AR = pi.IsotropicCov(std=0.3), pi.AutoregressiveCov([0.8])
TILES = [
    pytest.param(dtype, kind, id=f"{name}-{tile.rows}x{tile.columns}")
    for name, dtype in (("f32", np.float32), ("f64", np.float64))
    for kind, tile in enumerate(getattr(kernels, dtype.__name__).tile_shapes())
]


@pytest.fixture(params=["gpu"] if REAL else [1, -1])
def cupy(request, monkeypatch):
    if REAL:
        return importlib.import_module("cupy")
    return fake_cupy.install(monkeypatch, kernels, request.param)


@pytest.fixture
def small_card(cupy, monkeypatch):
    """One that gives a block only as much shared memory as the oldest that is supported."""
    runtime = cupy.cuda.runtime
    ask = runtime.deviceGetAttribute

    def answer(attribute, device):
        is_shared = attribute == runtime.cudaDevAttrMaxSharedMemoryPerBlockOptin
        return fake_cupy.TURING_BYTES if is_shared else ask(attribute, device)

    monkeypatch.setattr(runtime, "deviceGetAttribute", answer)


def backend_module(name):
    """These import CuPy, so the stand-in must be in place first."""
    return importlib.import_module(f"pyinverse.backends.cuda.{name}")


@pytest.fixture
def only_method(cupy, monkeypatch):
    """Makes "fft" mean the compiled tile of that kind, or cuFFT for None."""
    correlate, tiles = backend_module("correlate"), backend_module("tiles")

    def choose(kind):
        def planned(problem, taps):
            if kind is None:
                return None
            tile = tiles.kernels_for(taps).tile_shapes()[kind]
            if tile.shared_bytes > tiles.shared_bytes():
                pytest.skip("this card has too little shared memory")
            return tiles.plan_tile(problem, kind, tile)

        monkeypatch.setattr(correlate, "best_tile", planned)
        monkeypatch.setattr(correlate, "whole_nanoseconds", lambda grid: np.inf)

    return choose


@pytest.fixture
def both(cupy):
    """Calls a function on host arrays and on device copies, and compares what it returns."""

    def check(function, *arrays, tolerance=None):
        with warnings.catch_warnings(action="ignore", category=pi.ConvergenceWarning):
            expected, found = function(*arrays), function(*map(cupy.asarray, arrays))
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
    both(lambda y: pi.deconvolve(y, kernel, origin=0).x, y, tolerance=1e-3)
    mask = np.arange(100) % 9 > 0
    both(lambda y: pi.deconvolve(y, kernel, AR, WHITE, 0, mask=mask).x, y, tolerance=1e-3)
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


def assert_convolves(cupy, rng, dtype, shape, taps, mode, boundary, method="fft"):
    """A bank of two kernels against the defining sum, and its adjoint against the host's."""
    bank = rng.normal(size=(2, *taps))
    A = pi.Convolution(bank, shape, mode, boundary, method=method)
    x, y = (rng.normal(size=(2, *s)).astype(dtype) for s in (A.in_shape, A.out_shape))
    expected = np.array([convolve(*pair, mode, boundary) for pair in zip(x, bank, strict=True)])
    found = A(cupy.asarray(x)).get()
    assert found.dtype == dtype
    assert_close_normwise(found, expected)
    back = A.adjoint(cupy.asarray(y)).get()
    assert_close_normwise(back, A.adjoint(y.astype(float)))


@pytest.mark.parametrize(("dtype", "kind"), TILES)
def test_each_tile(cupy, only_method, rng, dtype, kind):
    tile = getattr(kernels, dtype.__name__).tile_shapes()[kind]
    only_method(kind)
    lengths = (tile.rows, tile.columns)[tile.rows == 1 :]
    taps = (5, 8)[-len(lengths) :]
    for boundary in BOUNDARIES:  # Some tiles lie wholly inside, and the last are cut short.
        shape = [2 * length + 9 for length in lengths]
        assert_convolves(cupy, rng, dtype, shape, taps, "same", boundary)
    # A lone tile that is exactly full, so that the padding wraps round.
    shape = [length - k + 1 for length, k in zip(lengths, taps, strict=True)]
    assert_convolves(cupy, rng, dtype, shape, taps, "full", "zero")
    assert_convolves(cupy, rng, dtype, lengths, taps, "valid", "zero")


@pytest.mark.parametrize(
    ("shape", "taps"), [((5000,), (9,)), ((20, 30), (4, 5)), ((9, 12, 10), (3, 4, 2))]
)
def test_whole_transforms(cupy, only_method, dtype, rng, shape, taps):
    only_method(None)
    for boundary in BOUNDARIES:
        assert_convolves(cupy, rng, dtype, shape, taps, "same", boundary)
    for mode, boundary in [("full", "zero"), ("full", "wrap"), ("valid", "wrap")]:
        assert_convolves(cupy, rng, dtype, shape, taps, mode, boundary)


@pytest.mark.parametrize(
    ("shape", "taps"),
    [((7,), (40,)), ((1,), (9,)), ((5, 6), (7, 9)), ((4, 90), (1, 9)), ((2, 13, 14), (1, 4, 3))],
)
@pytest.mark.parametrize("tiled", [True, False])
def test_short_signals_against_the_matrix(cupy, only_method, rng, shape, taps, tiled):
    """Kernels longer than the signal, and axes that a tile only steps along."""
    planar = any(k > 1 for k in taps[:-1])
    kinds = [k for k, t in enumerate(kernels.float64.tile_shapes()) if (t.rows > 1) == planar]
    only_method(kinds[0] if tiled else None)
    bank = rng.normal(size=(3, *taps))
    x, y = rng.normal(size=(2, 3, *shape))
    for boundary in BOUNDARIES:
        A = pi.Convolution(bank, shape, "same", boundary, method="fft")
        dense = np.array([convolution_matrix(kernel, shape, "same", boundary) for kernel in bank])
        for apply, matrices, v in [(A, dense, x), (A.adjoint, dense.swapaxes(1, 2), y)]:
            expected = matrices @ v.reshape(3, -1, 1)
            assert_close_normwise(apply(cupy.asarray(v)).get(), expected.reshape(v.shape))


@pytest.mark.parametrize(("shape", "taps"), [((20_000,), (3000,)), ((200, 200), (21, 21))])
def test_a_small_card_takes_smaller_tiles_or_cufft(both, small_card, dtype, rng, shape, taps):
    both(pi.Convolution(rng.normal(size=taps), shape), rng.normal(size=shape).astype(dtype))


@pytest.mark.parametrize("kind", [0, None])
def test_a_loud_signal_leaves_a_quiet_one_alone(cupy, only_method, rng, kind):
    only_method(kind)
    kernel, x = rng.normal(size=30), (rng.normal(size=(2, 200)) * [[1e8], [1]]).astype("f")
    found = pi.Convolution(kernel, 200, method="fft")(cupy.asarray(x)).get()
    assert_close_normwise(found[1], convolve(x[1], kernel))


@pytest.mark.parametrize("kind", [0, None])
def test_transforms_report_what_is_not_finite(cupy, only_method, kind):
    only_method(kind)
    A = pi.Convolution(np.ones(9), 900, method="fft")
    x = np.ones((2, 900), "f")
    with pytest.raises(OverflowError, match="overflows float32"):
        A(cupy.asarray(1e38 * x))
    x[1, 817] = np.nan
    with pytest.raises(ValueError, match=r"x\[1, 817\] is nan"):
        A(cupy.asarray(x))
    with pytest.raises(OverflowError, match="not finite"), deferred_checks():
        A(A.adjoint(A(cupy.asarray(x))))


def assert_factors(cupy, rng, dtype, shape):
    a = definite(rng, *shape).astype(dtype)
    factor = linalg.cholesky(cupy.asarray(a))
    assert_close_normwise(factor.L.get(), np.linalg.cholesky(a.astype(float)))
    assert_close(factor.logdet().get(), np.linalg.slogdet(a.astype(float)).logabsdet)
    b = rng.normal(size=(3, *shape)).astype(dtype)
    assert_close_normwise(factor.solve(cupy.asarray(b)).get(), solve(a, b))


@pytest.mark.parametrize("shape", [(5,), (33, 1), (17, 3), (37, 10), (9, 32), (19, 45), (2, 150)])
def test_cholesky(cupy, dtype, rng, shape):
    assert_factors(cupy, rng, dtype, shape)


@pytest.mark.parametrize("shape", [(19, 45), (5, 120), (4, 128)])
def test_a_small_card_factors_fewer_matrices_at_once(cupy, small_card, dtype, rng, shape):
    assert_factors(cupy, rng, dtype, shape)


@pytest.mark.parametrize("n", [2, 9])
def test_cholesky_names_the_bad_matrix(cupy, rng, n):
    for spoil, message in [
        (lambda a: a.fill(0.1), r"a\[17\] is not positive definite"),
        (lambda a: a[-1, -1:].fill(-1), r"a\[17\] is not positive definite"),
        (lambda a: a[0, 1:].fill(5), r"a\[17\] is not symmetric"),
        (lambda a: a[1, 1:2].fill(np.inf), r"a\[17, 1, 1\] is inf"),
    ]:
        a = definite(rng, 20, n)
        spoil(a[17])
        with pytest.raises(ValueError, match=message):
            linalg.cholesky(cupy.asarray(a))


@pytest.mark.parametrize(
    ("count", "bands", "n"),
    [(1, 1, 40), (1, 2, 33), (1, 33, 128), (1, 75, 203), (3, 5, 200), (70, 4, 50), (70, 3, 9)],
)
def test_banded(cupy, dtype, rng, count, bands, n):
    ab = rng.uniform(-1, 1, size=(count, bands, n)).astype(dtype)
    ab[:, 0] = 2 * bands
    dense = np.zeros((count, n, n))
    for k in range(bands):
        j = np.arange(n - k)
        dense[:, j + k, j] = dense[:, j, j + k] = ab[:, k, j]
    b = rng.normal(size=(2, count, n)).astype(dtype)
    factor = linalg.cholesky_banded(cupy.asarray(ab))
    assert_close_normwise(factor.solve(cupy.asarray(b)).get(), solve(dense, b))
    assert_close(factor.logdet().get(), np.linalg.slogdet(dense).logabsdet)
    b[1, 0, 7] = np.nan
    with pytest.raises(ValueError, match=r"b\[1, 0, 7\] is nan"):
        factor.solve(cupy.asarray(b))


def test_conjugate_gradients_stop_where_the_hosts_do(cupy, rng):
    a, b = definite(rng, 30), rng.normal(size=(3, 30))
    for rtol in 10.0 ** -np.arange(1, 9):
        expected = linalg.cg(a, b, rtol=rtol)
        found = linalg.cg(cupy.asarray(a), cupy.asarray(b), rtol=rtol)
        assert (found.iterations, found.converged) == (expected.iterations, True)
        assert_close_normwise(found.x.get(), expected.x)
    with pytest.raises(linalg.LinAlgError, match=r"broke down on b\[1\]"):
        linalg.cg(cupy.asarray(np.diag([1.0, -1])), cupy.asarray(np.eye(2)))


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 1, 1), (33, 150, 70), (64, 64, 5), (17, 600, 20)]
)
def test_the_product_within_graphs(cupy, dtype, rng, rows, depth, columns):
    multiply = backend_module("graph").multiply
    left, right = (rng.normal(size=s).astype(dtype) for s in ((rows, depth), (depth, columns)))
    expected, terms = left.astype(float) @ right, abs(left) @ abs(right)
    for orders in ("CC", "CF", "FC", "FF"):
        factors = (cupy.asarray(m, order=o) for m, o in zip((left, right), orders, strict=True))
        assert_close(multiply(*factors).get(), expected, terms=terms)


def test_other_solvers(both, dtype, rng):
    b = rng.normal(size=(3, 200)).astype(dtype)
    both(pi.Toeplitz(0.5 ** np.arange(200)).solve, b)
    both(lambda b: linalg.cg(AR, b).x, b, tolerance=1e-3)
    a, q = definite(rng, 2, 9, 6).astype(dtype)
    both(linalg.solve_lyapunov, a, q)
    both(linalg.solve_sylvester, a + np.tri(6, dtype=dtype), a, q)
    for cov in (AR, pi.FullCov(definite(rng, 200)), pi.DiagonalCov(std=rng.random(200) + 1)):
        both(cov.solve, b)


@pytest.mark.parametrize(
    ("shape", "block", "stride", "windowed"),
    [
        ((2, 1301), 256, 32, True),
        ((3, 11), 16, 2, True),
        ((2, 37, 45), 6, 2, False),
        ((1, 30, 3), 5, 1, False),
        ((1, 9, 14, 17), 4, 2, False),
        ((2, 61, 33), 5, 1, False),
        ((1, 31, 58), 5, 3, False),
        ((1, 17, 15, 31), 4, 3, False),
        ((1, 7, 11, 13), 3, 1, False),
        ((1, 2, 300), 7, 7, False),
        ((1, 2101), 512, 64, True),
        ((1, 50, 53), 48, 20, False),
    ],
)
def test_block_denoising(both, dtype, rng, shape, block, stride, windowed):
    variances = rng.uniform(0.1, 1, block) if windowed else 0.3
    both(
        lambda x: denoise_blocks(x, variances, block, stride, windowed, keep_mean=not windowed),
        rng.normal(size=shape).astype(dtype),
    )


@pytest.mark.parametrize(
    "shape",
    [(1,), (70, 3), (2, 9001), (1, 300_001), (2, 70, 3), (3, 17, 30), (2, 3, 4, 64)],
    ids=str,
)
def test_formulas(both, dtype, rng, shape):
    a, b = rng.normal(size=(2, *shape)).astype(dtype)
    column = rng.normal(size=(shape[0], *[1] * (len(shape) - 1)))
    arrays = a, b, column, rng.random(shape[-1]) < 0.8
    rounding = 100 * np.finfo(dtype).eps
    both(EVERY_OPERATION, *arrays, tolerance=rounding)
    for axis, shift in itertools.product(range(a.ndim), (1, -1)):

        def shifted(a, b, *others, axis=axis, shift=shift):
            return EVERY_OPERATION(a, Shifted(b, axis, shift), *others)

        both(shifted, *arrays, tolerance=rounding)


@pytest.mark.parametrize("grid", [(70,), (1,), (20, 42), (9, 1), (1, 15), (5, 6, 18)], ids=str)
def test_filters(both, dtype, rng, grid):
    signals = rng.normal(size=(3, *(max(n - 1, 1) for n in grid))).astype(dtype)
    both(lambda x: inverse_transform(transform(x, grid), grid), signals)
    both(lambda x, gains: filtered(x, gains, grid), signals, random_gains(rng, grid, dtype, (3,)))

    def mixed(whole, gains):
        """In place, on rows that start off a complex number's alignment if their size is odd."""
        first, second = whole.copy()[1:].reshape(2, 3, *grid)
        mix(grid, [first, second], [gains, gains[0].real, gains.real, gains[1]], [second, first])
        return first, second

    both(mixed, rng.normal(size=(7, *grid)).astype(dtype), random_gains(rng, grid, dtype, (3,)))


@pytest.mark.parametrize(
    ("rows", "width", "systems"), [(1, 1, 1), (2, 17, 9), (11, 6, 300), (1, 300, 3), (1, 2500, 2)]
)
def test_levinson(both, dtype, rng, rows, width, systems):
    columns = np.fft.ifft(rng.uniform(0.5, 2, (3 * width, systems)), axis=0)[:width].copy()
    sides = (rng.normal(size=(rows, width, systems, 2)) @ [1, 1j]).astype(np.result_type(dtype, 1j))

    def solved(columns, sides):
        sides = sides.copy()
        backend_for(sides).levinson(columns, sides)
        return sides

    both(solved, columns, sides)


def test_errors(cupy, rng):
    spoiled, matrices = (
        np.where(np.arange(200) == 117, np.nan, 1).reshape(2, 100),
        definite(rng, 20, 4),
    )
    for method in ("direct", "fft"):
        with pytest.raises(ValueError, match=r"x\[1, 17\] is nan"):
            pi.Convolution(np.ones(9), 100, method=method)(cupy.asarray(spoiled))
    with pytest.raises(ValueError, match="different devices"):
        pi.LMMSE(np.eye(4)).fit(cupy.asarray(matrices), matrices)
    with pytest.raises(ValueError, match="different devices"):
        pi.Identity(4)(cupy.asarray(matrices), out=matrices)


def test_the_random_stream_is_the_hosts(both, dtype):
    both(lambda like: philox_normals(like, 2**61 + 5, 7), np.empty((70, 33), dtype), tolerance=1e-6)


def assert_same_chains(both, rng, prior, observations=3, n=5, dtype=np.float64, **options):
    A = rng.normal(size=(n + 2, n))
    options = {"warmup": 0} | options

    def sample(Y):
        first = pi.mala(A, Y, prior, WHITE, 12, keep_draws=True, start=Y[:, :n], **options)
        thin = options.get("thin", 1)
        result = pi.mala(A, Y, prior, WHITE, 12, resume=first, keep_draws=True, thin=thin)
        return result.x, result.std, result.draws

    both(sample, rng.normal(size=(observations, n + 2)).astype(dtype), tolerance=1e-4)


def network_of(rng, *hidden):
    shapes = list(itertools.pairwise([5, *hidden, 5]))
    weights = [rng.normal(size=shape) / shape[0] for shape in shapes]
    return pi.DAE(weights, [rng.normal(size=width) for _, width in shapes], "tanh", 1)


RULES = [
    {"rule": "simpson", "thin": 3},
    {"rule": "trapezoid"},
    {"rule": "paper", "step_size": 0.1, "precondition": False},
]


@pytest.mark.parametrize("prior", ["gaussian", "paper", "laplace", "mixture"])
def test_sampler(both, rng, prior):
    priors = {
        "gaussian": AR,
        "laplace": pi.LaplacePrior(1),
        "mixture": pi.MixturePrior([1, 2], rng.normal(size=(2, 5)), [AR, WHITE]),
        "paper": random_network(rng),
    }
    options = {"gaussian": {"warmup": 100}, "paper": {"rule": "paper", "step_size": 0.1}}
    assert_same_chains(both, rng, priors[prior], **options.get(prior, {}))


@pytest.mark.parametrize("options", RULES, ids=lambda options: options["rule"])
@pytest.mark.parametrize(("observations", "chains"), [(1, 3), (173, 3)], ids=["few", "many"])
def test_fused_sweeps(both, rng, observations, chains, options):
    """Neither count fills its last block."""
    for network in (random_network(rng), network_of(rng, 133)):
        assert_same_chains(both, rng, network, observations, chains=chains, **options)


@pytest.mark.parametrize(("observations", "n"), [(1, 150), (130, 21)])
def test_fused_sweeps_of_longer_gaussian_chains(both, rng, observations, n):
    assert_same_chains(both, rng, AR, observations, n)


def test_gaussian_chains_too_long_for_a_small_card(both, small_card, rng):
    assert kernels.float64.sweep_bytes([316]) > fake_cupy.TURING_BYTES
    assert_same_chains(both, rng, AR, observations=1, n=316)


@pytest.mark.parametrize("options", RULES, ids=lambda options: options["rule"])
@pytest.mark.parametrize("graph", [True, False], ids=["graph", "cublas"])
def test_wide_sweeps(both, small_card, monkeypatch, rng, graph, options):
    if not graph:
        monkeypatch.setattr(backend_module("sweep"), "MOST_GRAPH_PRODUCTS", 0)
    assert kernels.float64.sweep_bytes([5, 90, 100, 5]) > fake_cupy.TURING_BYTES
    assert_same_chains(both, rng, network_of(rng, 90, 100), **options)


@pytest.mark.parametrize(("hidden", "observations"), [(20, 3), (20, 130), (140, 3)])
def test_sweeps_in_float32(both, small_card, rng, hidden, observations):
    network = network_of(rng, hidden, hidden)
    assert_same_chains(both, rng, network, observations, dtype=np.float32)


@pytest.mark.skipif(not REAL, reason="needs a GPU")
def test_torch_tensors_stay_on_the_device():
    torch = pytest.importorskip("torch")
    A, X = pi.Convolution([1, 2, 0.5], 8), AR.sample(8, 80, 0)
    with torch.cuda.stream(torch.cuda.Stream()):
        result = A(torch.tensor(X, device="cuda") * 2)
        assert result.is_cuda
        assert_close_normwise(result.cpu(), A(2 * X))
