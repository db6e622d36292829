"""Every public call on device arrays: its answer against the host's, and its traffic.

Without a GPU, the stand-in for CuPy counts each call's waits, downloads and launches. Those of an
iteration vary a little with rounding, so bounds above 100 launches leave a tenth to spare.
"""

import dataclasses
import functools
import importlib
import inspect
import warnings

import numpy as np
import pytest
from test_cuda import AR, REAL, WHITE, kernels, network_of
from test_linalg import definite

import pyinverse as pi
from pyinverse import linalg
from pyinverse.cli import device
from pyinverse.inference import tuning

import fake_cupy
from cli_runner import run
from fake_cupy import Traffic
from oracles import assert_close, assert_close_normwise
from structures import structures

RNG = np.random.default_rng(0)
KERNEL = [1, 2, 0.5]
A = pi.Convolution(KERNEL, 8)
X = AR.sample(8, 80, 0)
Y = A(X) + WHITE.sample(10, 80, 1)
S = AR.to_dense(8)
MATRICES = definite(RNG, 80, 8)
BLUR = np.ones((3, 3)) / 9
IMAGE = AR.sample((40, 44), rng=RNG).cumsum(axis=0)
GAPS = RNG.random(IMAGE.shape) < 0.9
COUNTS = RNG.poisson(20 + 10 * np.sin(np.arange(300) / 9)).astype(float)
GROUPS = np.arange(80) % 2
MIXTURE = pi.MixturePrior.fit(X, components=2)
DENOISER = pi.DenoiserPrior(MIXTURE.denoise, 0.2)
DENOISER.guide = MIXTURE  # Exploring for one would magnify rounding differences.
PATCHES = pi.Patchwise(pi.MixturePrior.fit(IMAGE.reshape(-1, 2, 2), components=2, ndim=2))
NETWORK = network_of(RNG, 20)
WIDE = network_of(RNG, 180, 180)
DENSITY = pi.DensityPrior(lambda x: -(x * x).sum(axis=-1) / 2, lambda x: -x)


def chains(y, prior, steps=20, A=None, **options):
    A = A or pi.Identity(y.shape[-1])
    return pi.mala(A, y, prior, WHITE, steps, warmup=0, start=0 * A.adjoint(y), **options)


def fitted(estimator):
    return lambda y, x: estimator(A).fit(y, x).predict(y)


def in_two_parts(y, x):
    return pi.LMMSE(A).partial_fit(y[:40], x[:40]).partial_fit(y[40:], x[40:]).predict(y)


def trained(x):
    """With tanh it has no linear shortcut, which on these data would leave nothing to learn."""
    network = pi.DAE.fit(x, hidden=8, activations=("tanh", "silu", "relu"), max_steps=200)
    assert network.losses[-1] < network.losses[0] / 2
    return network.denoise(x), network.losses


def restored(**options):
    return lambda y: pi.deconvolve(y, BLUR, **options)


def of_counts(**options):
    return lambda y: pi.deconvolve(y, [0.25, 0.5, 0.25], **options)


def streamed(y):
    stream = pi.deconvolve(COUNTS, KERNEL, AR, WHITE, 0).stream(hop=64)
    return stream.push(y), stream.flush()


def with_noise(method, prior, noise, **options):
    return lambda y: method(A, y, prior, noise, GROUPS, **options)


def large(A, cov, noise):
    return lambda y: pi.reconstruct(A, y, pi.GaussianPrior(1, cov), noise)


@dataclasses.dataclass
class Call:
    function: object
    arrays: tuple
    tolerance: float | None = None


# The first word of each name is the public name that it covers.
CALLS = {
    "Convolution": Call(pi.Convolution(np.ones(40), 300, "same", "mirror"), (COUNTS,)),
    "Convolution adjoint": Call(pi.Convolution(np.ones(40), 300, "same").adjoint, (COUNTS,)),
    "Convolution margins": Call(pi.Convolution(BLUR, (40, 44), "same", "mirror").adjoint, (IMAGE,)),
    "Diagonal": Call(pi.Diagonal(X[0]), (X,)),
    "Identity": Call(pi.Identity(8), (X,)),
    "Mask": Call(pi.Mask(X[0] > 0), (X,)),
    "Matrix": Call(pi.Matrix(S), (X,)),
    "Toeplitz": Call(pi.Toeplitz(S[0]).solve, (X,)),
    "as_operator": Call(lambda a, x: pi.as_operator(a)(x), (S, X)),
    "cg": Call(lambda a, b: linalg.cg(a, b).x, (MATRICES, X), 1e-8),
    "cg by an operator": Call(
        lambda b: linalg.cg(pi.Convolution([1, 3, 1], 300, "same"), b).x, (COUNTS,), 1e-8
    ),
    "cholesky": Call(lambda a, b: linalg.cholesky(a).solve(b), (MATRICES, X)),
    "cholesky_banded": Call(
        lambda ab, b: linalg.cholesky_banded(ab).solve(b), (np.tile([[3.0], [1]], 300), COUNTS)
    ),
    "solve_lyapunov": Call(linalg.solve_lyapunov, (MATRICES, MATRICES[::-1])),
    "solve_sylvester": Call(linalg.solve_sylvester, (S + np.tri(8), S, MATRICES)),
    "AutoregressiveCov": Call(lambda x: pi.AutoregressiveCov.fit(x).solve(x), (X,), 1e-9),
    "DiagonalCov": Call(lambda x: pi.DiagonalCov.fit(x).solve(x), (X,), 1e-9),
    "FullCov": Call(lambda x: pi.FullCov.fit(x).solve(x), (X,), 1e-9),
    "IsotropicCov": Call(lambda x: pi.IsotropicCov.fit(x).solve(x), (X,), 1e-9),
    "SpectralCov": Call(pi.SpectralCov([0, 0.5], [2, 1]).solve, (X,), 1e-9),
    "StationaryCov": Call(lambda x: pi.StationaryCov.fit(x).solve(x), (X,), 1e-9),
    "GroupedCov": Call(
        lambda y: pi.reconstruct(A, y, AR, pi.GroupedCov([WHITE, AR], GROUPS)), (Y,), 1e-9
    ),
    "LMMSE": Call(fitted(pi.LMMSE), (Y, X), 1e-9),
    "LMMSE in parts": Call(in_two_parts, (Y, X), 1e-9),
    "Lavrentiev": Call(
        lambda y, x: pi.Lavrentiev(pi.Identity(8)).fit(y, x).predict(y),
        (X + WHITE.sample(8, 80, 2), X),
        1e-9,
    ),
    "Quadratic": Call(fitted(pi.Quadratic), (Y, X), 1e-9),
    "Tikhonov": Call(lambda y, x: pi.Tikhonov(A, False).fit(y, x + 1e3).predict(y), (Y, X), 1e-9),
    "compare": Call(lambda y, x: list(pi.compare(A, y, x, y, x).test_risks.values()), (Y, X), 1e-6),
    "AdaptivePrior": Call(lambda x: pi.AdaptivePrior(ndim=2).denoise(x, 0.5), (IMAGE,)),
    "DAE": Call(lambda x: (NETWORK.denoise(x), NETWORK.vjp(x, x)), (X[:, :5],)),
    "DAE fit": Call(trained, (X,), 1e-2),
    "DenoiserPrior": Call(DENOISER.score, (X,), 1e-9),
    "DensityPrior": Call(lambda y: chains(y, DENSITY), (X[:3],), 1e-4),
    "GaussianPrior": Call(lambda x: pi.GaussianPrior.fit(x).denoise(x, 0.3), (X,), 1e-9),
    "LaplacePrior": Call(pi.LaplacePrior(1).denoise, (X,), 1e-9),
    "MixturePrior": Call(lambda x: pi.MixturePrior.fit(x, components=2).log_density(x), (X,), 1e-9),
    "Patchwise": Call(PATCHES.denoise, (IMAGE,), 1e-9),
    "PositivePrior": Call(of_counts(prior=pi.PositivePrior()), (COUNTS,), 0.02),
    "SparsePrior": Call(of_counts(prior=pi.SparsePrior()), (COUNTS,), 0.02),
    "TotalVariation": Call(restored(prior=pi.TotalVariation()), (IMAGE,), 0.02),
    "GaussianNoise": Call(
        lambda y: pi.reconstruct(A, y, AR, pi.GaussianNoise(WHITE, np.arange(10))), (Y,), 1e-6
    ),
    "PoissonNoise": Call(of_counts(prior="stationary", noise=pi.PoissonNoise()), (COUNTS,), 0.02),
    "StudentNoise": Call(lambda y: pi.reconstruct(A, y, AR, pi.StudentNoise(0.3)), (Y[:3],), 0.02),
    "Posterior": Call(pi.Posterior(A, MIXTURE, WHITE).mean, (Y,), 1e-9),
    "Posterior std": Call(pi.Posterior(A, MIXTURE, WHITE).std, (Y,), 1e-9),
    "Posterior sample": Call(lambda y: pi.Posterior(A, AR, WHITE).sample(y, 3, 0), (Y,), 1e-4),
    "mala gaussian": Call(lambda y: pi.mala(A, y, AR, WHITE, 200), (Y[:3],), 1e-4),
    "mala network": Call(lambda y: chains(y, NETWORK, 200), (X[:3, :5],), 1e-4),
    "mala wide": Call(lambda y: chains(y, WIDE, 100), (X[:1, :5],), 1e-4),
    "mala laplace": Call(lambda y: chains(y, pi.LaplacePrior(1), A=A), (Y[:3],), 1e-4),
    "agem on an image": Call(
        lambda y: pi.agem(
            pi.Convolution(BLUR, y.shape, "same"), y, PATCHES, iterations=1, steps=10
        ),
        (IMAGE,),
        0.05,
    ),
    "deconvolve": Call(restored(), (IMAGE,), 0.02),
    "deconvolve stationary": Call(restored(prior="stationary"), (IMAGE,), 0.02),
    "deconvolve gaps": Call(restored(mask=GAPS), (IMAGE,), 0.02),
    "deconvolve bounds": Call(restored(prior=AR, bounds=(0, None)), (IMAGE,), 0.02),
    "deconvolve patches": Call(restored(prior=PATCHES), (IMAGE,), 0.02),
    "deconvolve baseline": Call(of_counts(prior="stationary", baseline="linear"), (COUNTS,), 0.02),
    "deconvolve weights": Call(of_counts(prior="stationary", weights=1 / COUNTS), (COUNTS,), 0.02),
    "deconvolve each kernel": Call(
        lambda y: pi.deconvolve(y, [[1, 2, 1], [1, 3, 1]], axes=-1),
        (np.tile(COUNTS, (2, 2)),),
        0.02,
    ),
    "deconvolve complex": Call(
        lambda y: pi.deconvolve(y, [1, 0.5j], origin=0), (COUNTS + 1j * COUNTS[::-1],), 0.02
    ),
    "deconvolve complex gaps": Call(
        lambda y: pi.deconvolve(y, [1, 0.5j], origin=0, mask=np.arange(len(y)) % 7 > 0),
        (np.tile(COUNTS + 1j * COUNTS[::-1], 2),),
        0.02,
    ),
    "deconvolve complex image weights": Call(
        lambda y: pi.deconvolve(y, [[1, 0.5j]], "stationary", origin=0, weights=np.eye(26) + 0.5),
        (np.resize(COUNTS, (26, 26)) * np.exp(1j * np.arange(26)),),
        0.02,
    ),
    "deconvolve complex kernels": Call(
        lambda y: pi.deconvolve(y, [[1, 0.5j], [1, 0.3]], origin=0, axes=-1),
        (np.tile(COUNTS + 1j * COUNTS[::-1], (2, 2)),),
        0.02,
    ),
    "deconvolve complex spikes": Call(
        lambda y: pi.deconvolve(y, [[1, 0.5j], [1, 0.3]], "sparse", origin=0, axes=-1),
        (np.tile((COUNTS > 35) + 0.001j * COUNTS, (2, 2)),),
        0.02,
    ),
    "deconvolve each whole response": Call(
        lambda y: pi.deconvolve(y, [[1, 2, 1], [1, 0, -1]], "stationary", mode="full", axes=-1),
        (np.tile(COUNTS, (2, 1)),),
        0.02,
    ),
    "Stream": Call(streamed, (COUNTS,), 1e-9),
    "cholesky large": Call(lambda a: linalg.cholesky(a).logdet(), (definite(RNG, 9, 130),)),
    "reconstruct blind": Call(lambda y: pi.reconstruct(A, y), (Y,), 0.02),
}
SHORT_EM = {"iterations": 2, "steps": 20, "chains": 2}
for method, prior, options in [
    (pi.reconstruct, MIXTURE, {}),
    (pi.admm, DENOISER, {}),
    (pi.agem, DENOISER, SHORT_EM),
    (pi.agem_admm, DENOISER, SHORT_EM),
    (pi.dmsp, DENOISER, {"steps": 20}),
    (pi.daep, DENOISER, {"steps": 20}),
]:
    for noise in ("auto", "isotropic", "diagonal"):
        function = with_noise(method, prior, noise, **options)
        CALLS[f"{method.__name__} {noise}"] = Call(function, (Y,), 0.05)
for number, (method, operator, cov, noise) in enumerate(list(structures())[::2]):
    data = RNG.normal(size=(2, *operator.out_shape))
    CALLS[f"reconstruct {method} {number}"] = Call(large(operator, cov, noise), (data,), 1e-2)

# The most waits, downloads and launches, with those of making plans.
BOUNDS = {
    "Convolution": Traffic(1, 0, 5),
    "Convolution adjoint": Traffic(1, 0, 5),
    "Convolution margins": Traffic(5, 0, 33),
    "Diagonal": Traffic(1, 0, 4),
    "Identity": Traffic(1, 0, 3),
    "Mask": Traffic(1, 0, 5),
    "Matrix": Traffic(1, 0, 4),
    "Toeplitz": Traffic(2, 1, 4),
    "as_operator": Traffic(3, 1, 6),
    "cg": Traffic(10, 2, 341),
    "cg by an operator": Traffic(14, 2, 668),
    "cholesky": Traffic(2, 0, 7),
    "cholesky_banded": Traffic(2, 1, 5),
    "solve_lyapunov": Traffic(4, 0, 38),
    "solve_sylvester": Traffic(8, 3, 27),
    "AutoregressiveCov": Traffic(5, 1, 17),
    "DiagonalCov": Traffic(3, 1, 7),
    "FullCov": Traffic(3, 1, 8),
    "IsotropicCov": Traffic(3, 1, 7),
    "SpectralCov": Traffic(4, 1, 9),
    "StationaryCov": Traffic(5, 2, 9),
    "GroupedCov": Traffic(3, 0, 19),
    "LMMSE": Traffic(6, 4, 32),
    "LMMSE in parts": Traffic(11, 8, 58),
    "Lavrentiev": Traffic(6, 4, 32),
    "Quadratic": Traffic(6, 4, 32),
    "Tikhonov": Traffic(6, 4, 46),
    "compare": Traffic(10, 8, 52),
    "AdaptivePrior": Traffic(2, 0, 21),
    "DAE": Traffic(4, 0, 30),
    "DAE fit": Traffic(10, 5, 1928),
    "DenoiserPrior": Traffic(10, 0, 131),
    "DensityPrior": Traffic(14, 5, 1045),
    "GaussianPrior": Traffic(3, 1, 10),
    "LaplacePrior": Traffic(2, 0, 20),
    "MixturePrior": Traffic(2, 1, 33),
    "Patchwise": Traffic(3, 0, 147),
    "PositivePrior": Traffic(21, 10, 234),
    "SparsePrior": Traffic(52, 10, 2086),
    "TotalVariation": Traffic(97, 10, 5840),
    "GaussianNoise": Traffic(6, 0, 26),
    "PoissonNoise": Traffic(59, 17, 1322),
    "StudentNoise": Traffic(476, 126, 4499),
    "Posterior": Traffic(1, 0, 35),
    "Posterior std": Traffic(1, 0, 48),
    "Posterior sample": Traffic(2, 1, 61),
    "mala gaussian": Traffic(33, 29, 478),
    "mala network": Traffic(18, 11, 314),
    "mala wide": Traffic(14, 7, 366),
    "mala laplace": Traffic(14, 5, 1070),
    "agem on an image": Traffic(202, 53, 16485),
    "deconvolve": Traffic(52, 10, 943),
    "deconvolve stationary": Traffic(13, 5, 300),
    "deconvolve gaps": Traffic(273, 59, 10047),
    "deconvolve bounds": Traffic(3357, 163, 318590),
    "deconvolve patches": Traffic(51, 10, 2042),
    "deconvolve baseline": Traffic(11, 4, 93),
    "deconvolve weights": Traffic(8, 3, 50),
    "deconvolve each kernel": Traffic(44, 21, 335),
    "deconvolve complex": Traffic(5, 1, 26),
    "deconvolve complex gaps": Traffic(280, 28, 20700),
    "deconvolve complex image weights": Traffic(30, 3, 700),
    "deconvolve complex kernels": Traffic(42, 6, 2080),
    "deconvolve complex spikes": Traffic(250, 22, 24000),
    "deconvolve each whole response": Traffic(22, 4, 1142),
    "Stream": Traffic(9, 0, 41),
    "cholesky large": Traffic(2, 0, 314),
    "reconstruct blind": Traffic(6, 3, 43),
    "reconstruct auto": Traffic(123, 66, 1361),
    "reconstruct isotropic": Traffic(37, 9, 417),
    "reconstruct diagonal": Traffic(769, 498, 8556),
    "admm auto": Traffic(377, 114, 26674),
    "admm isotropic": Traffic(377, 114, 26672),
    "admm diagonal": Traffic(295, 114, 29267),
    "agem auto": Traffic(159, 75, 7193),
    "agem isotropic": Traffic(73, 18, 6250),
    "agem diagonal": Traffic(834, 513, 20220),
    "agem_admm auto": Traffic(271, 102, 11635),
    "agem_admm isotropic": Traffic(185, 44, 10691),
    "agem_admm diagonal": Traffic(941, 539, 24594),
    "dmsp auto": Traffic(86, 24, 2719),
    "dmsp isotropic": Traffic(86, 24, 2719),
    "dmsp diagonal": Traffic(80, 24, 3013),
    "daep auto": Traffic(325, 101, 28343),
    "daep isotropic": Traffic(325, 101, 28343),
    "daep diagonal": Traffic(244, 101, 30995),
    "reconstruct toeplitz 0": Traffic(12, 0, 73),
    "reconstruct banded 1": Traffic(7, 2, 306),
    "reconstruct banded 2": Traffic(11, 2, 571),
    "reconstruct cg 3": Traffic(20, 2, 1293),
    "reconstruct cg 4": Traffic(16, 2, 704),
    "reconstruct cg 5": Traffic(104, 2, 18882),
    "reconstruct cg 6": Traffic(16, 2, 670),
}

# Base classes, records and settings. A test below covers saving and loading.
TAKE_NO_SIGNALS = {
    "save", "load", "backend_info", "configure", "Covariance", "Likelihood", "Operator", "Prior",
    "BackendInfo", "BandedCholesky", "CGResult", "Cholesky", "Comparison", "Result", "SamplerState",
}  # fmt: skip


@pytest.fixture
def cupy(monkeypatch):
    """Backwards only: test_cuda.py runs each kernel in both directions."""
    return importlib.import_module("cupy") if REAL else fake_cupy.install(monkeypatch, kernels, -1)


@pytest.fixture(autouse=True)
def short_runs():
    with warnings.catch_warnings(action="ignore", category=pi.ConvergenceWarning):
        yield


def traffic_of(function, *arguments):
    with fake_cupy.counting() as traffic:
        function(*arguments)
    return traffic


def assert_same(cupy, found, expected, tolerance):
    if isinstance(expected, pi.Result):
        assert_close(np.asarray(found.noise.std), expected.noise.std, tolerance)
        for name in ("x", "std", "baseline"):
            assert_same(cupy, getattr(found, name), getattr(expected, name), tolerance)
    elif isinstance(expected, tuple):
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(cupy, ours, theirs, tolerance)
    elif isinstance(expected, list):
        assert_close(found, expected, tolerance)
    elif expected is None:
        assert found is None
    else:
        assert isinstance(found, cupy.ndarray)
        assert found.dtype == expected.dtype
        assert_close_normwise(found.get(), expected, tolerance)


def test_each_public_name_is_called():
    public = {name: getattr(m, name) for m in (pi, linalg) for name in m.__all__}
    errors = {n for n, v in public.items() if inspect.isclass(v) and issubclass(v, Exception)}
    callables = {name for name, value in public.items() if callable(value)} - errors
    assert callables - TAKE_NO_SIGNALS == {name.split()[0] for name in CALLS}


@pytest.mark.parametrize("name", CALLS)
def test_a_call(cupy, name):
    call = CALLS[name]
    on_device = [cupy.asarray(array) for array in call.arrays]
    with fake_cupy.counting() as traffic:
        found = call.function(*on_device)
    assert_same(cupy, found, call.function(*call.arrays), call.tolerance)
    for count, most in dataclasses.asdict(BOUNDS[name]).items():
        assert getattr(traffic, count) <= most, traffic


@pytest.mark.parametrize(
    ("y", "kernel"),
    [
        (COUNTS + np.convolve(np.arange(300) % 41 == 9, [50, 100, 50], "same"), [0.25, 0.5, 0.25]),
        (np.sign(IMAGE) + 0.1 * np.cos(1e4 * IMAGE), BLUR),
    ],
    ids=["peaks", "edges"],
)
def test_a_contest_on_the_device_agrees_with_the_hosts(cupy, monkeypatch, y, kernel):
    monkeypatch.setattr(tuning, "LEAST_DEVICE_EXCERPT", 0)
    options = {"mask": np.arange(y.size).reshape(y.shape) % 29 > 0, "bounds": (-2, None)}
    found, expected = (pi.deconvolve(own, kernel, **options) for own in (cupy.asarray(y), y))
    assert len(expected.diagnostics["risks"]) > 2
    assert found.diagnostics["risks"] == pytest.approx(expected.diagnostics["risks"], abs=0.01)
    assert_close_normwise(found.x.get(), expected.x, 0.02)


@pytest.mark.skipif(REAL, reason="only the stand-in counts")
class TestLongerLoops:
    @pytest.mark.parametrize("prior", [pi.LaplacePrior(1), NETWORK], ids=["stepwise", "fused"])
    def test_steps_of_mala_add_no_wait(self, cupy, prior):
        short, long = (traffic_of(chains, cupy.asarray(X[:1, :5]), prior, n) for n in (400, 800))
        assert (long.waits, long.downloads) == (short.waits, short.downloads)

    def test_a_step_of_wide_mala_is_one_launch(self, cupy):
        sample = functools.partial(chains, cupy.asarray(X[:1, :5]), WIDE, chains=1)
        sample(2)  # Uploads the weights.
        short, long = (traffic_of(sample, steps) for steps in (400, 500))
        assert long == dataclasses.replace(short, launches=short.launches + 100)

    def test_a_step_of_training_is_a_few_launches(self, cupy):
        def train(steps):
            pi.DAE.fit(cupy.asarray(X), hidden=8, max_steps=steps)

        short, long = (traffic_of(train, steps) for steps in (200, 400))
        assert long.waits - short.waits == 1  # The round's held-out loss.
        assert long.launches - short.launches < 9 * 200

    def test_conjugate_gradients_wait_on_every_fourth_step(self, cupy):
        def solve(steps):
            laplacian = pi.Convolution([-1, 2, -1], 300, "same")
            assert (
                linalg.cg(laplacian, cupy.asarray(COUNTS), max_iterations=steps).iterations == steps
            )

        short, long = (traffic_of(solve, steps) for steps in (40, 80))
        assert long.waits - short.waits == 10


def test_results_from_the_device_are_saved_and_drawn(cupy, tmp_path):
    result = chains(cupy.asarray(X[:3]), AR, keep_draws=True)
    pi.save(result, tmp_path / "result.pyinv")
    assert_close(pi.load(tmp_path / "result.pyinv").x, result.x.get(), 0)
    for figure in (pi.plot.estimate(result, 0), pi.plot.overview(result, cupy.asarray(X[:3]), -1)):
        drawn = [line.get_ydata() for axes in figure.axes for line in axes.lines]
        assert any(np.array_equal(values, result.x.get()[0]) for values in drawn)


def test_the_command_lines_device(cupy, monkeypatch):
    info = pi.backend_info()
    monkeypatch.setattr(device, "backend_info", lambda: dataclasses.replace(info, cuda=False))
    with pytest.raises(RuntimeError, match="needs an NVIDIA GPU"):
        device.Device("cuda")
    monkeypatch.setattr(device, "backend_info", lambda: dataclasses.replace(info, cuda=True))

    def solve(Y):
        assert isinstance(Y, cupy.ndarray)
        return pi.deconvolve(Y, **options)

    options = {"kernel": [0.25, 0.5, 0.25], "prior": "stationary", "baseline": "linear"}
    stored = COUNTS.astype(">i2")
    found = device.Device("cuda").run(solve, stored)
    expected = device.Device("cpu").run(pi.deconvolve, stored, **options)
    for name in ("x", "std", "baseline"):
        assert_close_normwise(getattr(found, name), getattr(expected, name), 0.02)


def test_commands_on_the_device(cupy, monkeypatch, tmp_path):
    info = dataclasses.replace(pi.backend_info(), cuda=True)
    monkeypatch.setattr(device, "backend_info", lambda: info)
    monkeypatch.chdir(tmp_path)
    spoiled = np.where(np.arange(300) == 9, np.nan, COUNTS)
    for name, array in {"x": X, "y": Y, "k": KERNEL, "gaps": spoiled, "w": 1 / COUNTS}.items():
        np.save(name, array)
    printed = []
    for place in ("cpu", "cuda"):
        for line in [
            "fit -x x.npy --model gaussian -o prior.pyinv",
            "fit -y y.npy -x x.npy -k k.npy -o model.pyinv",
            f"apply model.pyinv y.npy -o applied-{place}.npy",
            "deconvolve gaps.npy -k k.npy --origin 1 --gaps --weights w.npy --prior stationary "
            f"-o restored-{place}.npy --std std-{place}.npy",
            "compare -y y.npy -x x.npy -k k.npy --test y.npy x.npy",
        ]:
            said = run(f"{line} --device {place}")
        printed.append([line for line in said.splitlines() if "LMMSE" in line])
    assert printed[0] == printed[1] != []
    for name in ("applied", "restored", "std"):
        assert_close_normwise(np.load(f"{name}-cuda.npy"), np.load(f"{name}-cpu.npy"), 0.02)
