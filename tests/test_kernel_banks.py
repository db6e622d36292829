"""A kernel for each signal, against dense posteriors and against each signal solved alone."""

import numpy as np
import pytest
from scipy import signal, stats
from test_periodic import assert_same_mean, dense_posterior, matrix_of

import pyinverse as pi

from oracles import assert_close_normwise, convolution_matrix
from recordings import coverage, drifting, gaussian, rms, smooth, spikes


def bells(rng, count, ndim=1, taps=15):
    lines = [[gaussian(taps, rng.uniform(0.8, 2.2)) for _ in range(ndim)] for _ in range(count)]
    return np.array([own[0] if ndim == 1 else np.outer(*own) for own in lines])


def echoes(rng, count):
    kernels = rng.normal(size=(count, 21)) * 0.8 ** np.arange(21)
    return kernels / np.linalg.norm(kernels, axis=1, keepdims=True)


def windows(X, kernels):
    return np.array([signal.convolve(x, k, "valid") for x, k in zip(X, kernels, strict=True)])


def observe(rng, X, kernels, std=0.05):
    Y = windows(X, kernels)
    return Y + std * rng.normal(size=Y.shape)


def together(Y, kernels, *model, **options):
    axes = tuple(range(1 - Y.ndim, 0))
    return pi.deconvolve(Y, kernels, *model, axes=axes, mode="valid", **options)


def apart(Y, kernels, *model, **options):
    pairs = zip(Y, kernels, strict=True)
    return np.array([pi.deconvolve(y, k, *model, mode="valid", **options).x for y, k in pairs])


@pytest.mark.parametrize("gaps", [False, True], ids=["whole", "gaps"])
@pytest.mark.parametrize("shape", [(520,), (28, 30)], ids=["1-D", "2-D"])
def test_stationary_is_each_signals_dense_posterior(backend, rng, dtype, shape, gaps):
    kernels = bells(rng, 3, len(shape), taps=5) * rng.uniform(0.5, 1.5, (3,) + (5,) * len(shape))
    X = np.stack([smooth(rng, *shape, width=1.5) for _ in kernels])
    Y = observe(rng, X, kernels).astype(dtype)
    seen = rng.random(Y.shape[1:]) > 0.1 * gaps
    result = together(Y, kernels, "stationary", "isotropic", groups="all", mask=seen)
    assert (result.method, result.x.dtype, result.std.dtype) == ("periodic", dtype, dtype)
    Sx = matrix_of(result.prior.members[0].cov, shape)
    Se = result.noise.std**2 * np.eye(seen.sum())
    for kernel, y, x, std in zip(kernels, Y, result.x, result.std, strict=True):
        level = y[seen].mean() / kernel.sum()
        H = convolution_matrix(kernel, shape, "valid")[seen.ravel()]
        mean, spread = dense_posterior(H, Sx, Se, y[seen] - level * kernel.sum())
        assert_same_mean(x, level + mean, spread)
        assert rms(std.ravel() / np.sqrt(spread**2 + result.calibration.doubts[0]) - 1) < 0.1


def test_many_short_signals_share_a_fit(rng):
    kernels = echoes(rng, 300)
    X = drifting(rng, 300, 220, pole=0.8)
    Y = observe(rng, X, kernels)
    result = together(Y, kernels)
    assert len(result.prior.members) < 10
    assert np.mean(result.noise.std) == pytest.approx(0.05, rel=0.1)
    assert rms(result.x[:20] - X[:20]) < rms(apart(Y[:20], kernels[:20]) - X[:20])
    assert coverage(result, X) > 0.9


def test_signals_do_not_spoil_each_other(rng):
    kernels = bells(rng, 6)
    X = drifting(rng, 6, 2000) * [[1], [1], [1], [1e4], [1], [1]]
    Y = observe(rng, X, kernels, np.array([[0.05], [0.05], [1], [50], [0.002], [0.05]]))
    for x, ours, alone in zip(X, together(Y, kernels).x, apart(Y, kernels), strict=True):
        assert rms(ours - x) < 1.05 * rms(alone - x)


@pytest.mark.parametrize("case", ["spikes", "counts", "pictures", "clicks", "cut off"])
def test_the_default_does_as_well_as_alone(rng, case):
    kernels = bells(rng, 5, 2 if case == "pictures" else 1)
    options = {}
    X = drifting(rng, 5, 900)
    if case in ("spikes", "counts"):
        X = np.stack([spikes(rng, 900) for _ in kernels])
    elif case == "pictures":
        X = np.stack([np.sign(smooth(rng, 70, 74, width=5)) for _ in kernels])
    elif case == "cut off":
        X = np.pad(X + 20, [(0, 0), (7, 7)])
    Y = observe(rng, X, kernels, 0.02)
    if case == "counts":
        X, options = 300 * X + 1, {"bounds": (0, None)}
        Y = rng.poisson(windows(X, kernels)).astype(float)
    elif case == "clicks":
        Y[[1, 3], [200, 650]] += 15
    inside = (slice(None), *[slice(7, -7)] * (X.ndim - 1))
    result = together(Y, kernels, **options)
    ratios = []
    # A near tie between two priors may go either way, so each signal alone is told the winner.
    for row, (y, kernel) in enumerate(zip(Y, kernels, strict=True)):
        chosen = result.prior.for_rows(row, 1).name
        alone = pi.deconvolve(
            y, kernel, None if chosen == "stationary" else chosen, mode="valid", **options
        )
        ratios.append(rms((result.x - X)[inside][row]) / rms((alone.x - X)[inside][row]))
    assert stats.gmean(ratios) < 1.15
    assert np.mean((abs(result.x - X) < 1.96 * result.std)[inside]) > 0.85


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
def test_a_given_model_is_the_dense_posterior(rng, mode):
    kernels = echoes(rng, 3)
    A = pi.Convolution(kernels, 60, mode)
    Y = A(rng.normal(size=(3, 60)))
    result = pi.reconstruct(A, Y, pi.IsotropicCov(std=1), pi.IsotropicCov(std=0.1))
    for kernel, y, x, std in zip(kernels, Y, result.x, result.std, strict=True):
        H = convolution_matrix(kernel, 60, mode)
        mean, spread = dense_posterior(H, np.eye(60), 0.01 * np.eye(len(H)), y)
        assert_close_normwise(x, mean, 1e-9)
        assert_close_normwise(std, spread, 1e-9)


@pytest.fixture
def at_once(monkeypatch):
    """Makes it an error to solve the signals one by one."""
    monkeypatch.setattr("pyinverse.inference.run.solve_each", None)


def solved_both_ways(rng, kind, length, *geometry):
    """A bank's result under a given model, and the means and deviations that matrices give."""
    kernels = echoes(rng, 10) + (1j * echoes(rng, 10) if kind is complex else 0)
    A = pi.Convolution(kernels, length, *geometry)
    Y = A(drifting(rng, 10, length))
    signals, noise = pi.AutoregressiveCov([0.8]), pi.AutoregressiveCov([-0.5], 0.1)
    H, Sx, Se = A.to_dense(), signals.to_dense(length), noise.to_dense(A.out_shape)
    gains = np.linalg.solve(H @ Sx @ H.conj().mT + Se, H @ Sx).conj().mT
    stds = np.sqrt(np.diagonal(Sx - gains @ H @ Sx, 0, 1, 2).real)
    return pi.reconstruct(A, Y, signals, noise, tol=1e-12), np.matvec(gains, Y), stds


@pytest.mark.parametrize("boundary", ["zero", "reflect"])
@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize("kind", [float, complex])
def test_a_given_model_is_solved_at_once(at_once, backend, rng, kind, mode, boundary):
    result, means, stds = solved_both_ways(rng, kind, 60, mode, boundary)
    for x, mean in zip(result.x, means, strict=True):
        assert_close_normwise(x, mean, 1e-8)
    assert_close_normwise(result.std, stds, 1e-8)
    assert result.posterior is None


@pytest.mark.parametrize(
    ("kind", "length", "mode", "boundary"),
    [
        (float, 320, "full", "zero"),
        (float, 320, "same", "reflect"),
        (complex, 160, "valid", "zero"),
    ],
)
def test_the_std_of_longer_signals_is_drawn(at_once, rng, kind, length, mode, boundary):
    result, _, stds = solved_both_ways(rng, kind, length, mode, boundary)
    assert max(map(rms, result.std / stds - 1)) < 0.15


def test_the_noise_is_fitted_under_a_given_prior(at_once, rng):
    kernels = echoes(rng, 30)
    signals = pi.AutoregressiveCov([0.8])
    X = signals.sample(500, 30, rng)
    result = together(observe(rng, X, kernels, 0.3), kernels, signals)
    assert np.mean(result.noise.std) == pytest.approx(0.3, rel=0.1)
    assert coverage(result, X) > 0.9


@pytest.mark.parametrize("prior", [None, "stationary"])
@pytest.mark.parametrize("case", ["baseline", "complex", "weights", "short with gaps"])
def test_other_settings_do_as_well_as_alone(at_once, rng, case, prior):
    kernels = bells(rng, 9) * (np.exp(0.3j * np.arange(15)) if case == "complex" else 1)
    X = drifting(rng, 9, 200 if case == "short with gaps" else 700)
    X = X + 1j * drifting(rng, 9, 700) if case == "complex" else X
    Y = observe(rng, X, kernels)
    options = {
        "baseline": {"baseline": "linear"},
        "weights": {"weights": rng.uniform(2, 4, Y.shape[1])},
        "short with gaps": {"mask": rng.random(Y.shape[1]) > 0.1},
    }.get(case, {})
    result = together(Y, kernels, prior, **options)
    alone = apart(Y, kernels, prior, **options)
    assert rms(abs(result.x - X)) < 1.05 * rms(abs(alone - X))
    assert case == "baseline" or np.mean(abs(result.x - X) < 1.96 * result.std) > 0.9
    if case == "baseline":
        last = pi.deconvolve(Y[-1], kernels[-1], mode="valid", **options)
        assert_close_normwise(result.baseline[-1], last.baseline, 1e-9)


def test_complex_spikes_do_as_well_as_alone(at_once, rng):
    kernels = echoes(rng, 4) + 1j * echoes(rng, 4)
    X = np.stack([spikes(rng, 600) for _ in kernels]) * np.exp(6j * rng.random((4, 600)))
    Y = observe(rng, X, kernels) + 0.05j * rng.normal(size=(4, 580))
    result = together(Y, kernels)
    assert {member.name for member in result.prior.members} == {"sparse"}
    assert rms(abs(result.x - X)[:, 20:-20]) < 1.2 * rms(abs(apart(Y, kernels) - X)[:, 20:-20])


@pytest.mark.parametrize("taps", [300, 2100], ids=["by recursion", "by iteration"])
def test_each_channel_has_its_own_room(at_once, rng, taps):
    rooms = 0.1 * rng.normal(size=(3, taps)) * np.exp(-6 * np.arange(taps) / taps)
    rooms[:, 0] = 1
    X = drifting(rng, 3, 3 * taps)
    Y = observe(rng, X, rooms)
    result = together(Y, rooms, "stationary", "isotropic", groups="all")
    for room, y, x, truth in zip(rooms, Y, result.x, X, strict=True):
        exact = pi.deconvolve(y, room, result.prior, result.noise, mode="valid", method="toeplitz")
        assert rms((x - exact.x)[taps:]) < 0.05 * rms((exact.x - truth)[taps:])


@pytest.mark.parametrize("prior", [None, "stationary"])
@pytest.mark.parametrize("boundary", ["zero", "reflect"])
def test_pictures_with_a_known_outside_do_as_well_as_alone(at_once, rng, boundary, prior):
    kernels = bells(rng, 4, 2, taps=7)
    X = np.stack([np.sign(smooth(rng, 48, 50, width=4)) + 5 for _ in kernels])
    Y = pi.Convolution(kernels, (48, 50), "same", boundary)(X) + 0.02 * rng.normal(size=X.shape)

    def solved(kernel, y):
        return pi.reconstruct(pi.Convolution(kernel, (48, 50), "same", boundary), y, prior).x

    alone = np.array([solved(kernel, y) for kernel, y in zip(kernels, Y, strict=True)])
    assert rms(solved(kernels, Y) - X) < 1.1 * rms(alone - X)


def test_one_misaligned_kernel_among_many_is_noticed(rng):
    kernels = rng.uniform(0.5, 0.7, (500, 1)) ** np.arange(15)
    kernels[333] = gaussian(15, 1)
    with pytest.raises(ValueError, match="lag 0 at different taps"):
        pi.deconvolve(rng.normal(size=(500, 100)), kernels, axes=-1)


def test_kernels_broadcast_against_the_batch_on_any_axes(rng, tmp_path):
    kernels = bells(rng, 3)
    Y = np.stack([observe(rng, drifting(rng, 3, 400), kernels) for _ in range(2)])
    expected = pi.deconvolve(Y.reshape(6, -1), np.tile(kernels, (2, 1)), axes=-1)
    result = pi.deconvolve(Y.transpose(0, 2, 1), kernels, axes=1)
    assert_close_normwise(result.x.transpose(0, 2, 1).reshape(6, -1), expected.x, 1e-9)
    pi.save(result, tmp_path / "result.pyinv")
    assert np.array_equal(pi.load(tmp_path / "result.pyinv").std, result.std)
    with pytest.raises(ValueError, match="with one kernel"):
        result.stream()


@pytest.mark.parametrize(
    ("kernels", "message"),
    [
        (np.ones((3, 5)), r"\(3,\) kernels, which do not broadcast"),
        ([[1, 2, 1], [0, 0, 0]], "observation 1 is zero"),
        ([gaussian(9, 1), 0.5 ** np.arange(9)], "lag 0 at different taps"),
    ],
)
def test_bad_kernels(rng, kernels, message):
    with pytest.raises(ValueError, match=message):
        pi.deconvolve(rng.normal(size=(2, 100)), kernels, axes=-1)


def test_only_a_convolution_may_differ_by_signal(rng):
    A = pi.Mask(np.arange(50) % 2 == 0) @ pi.Convolution(bells(rng, 2), 50, "same")
    with pytest.raises(ValueError, match="only a Convolution"):
        pi.reconstruct(A, np.zeros((2, 25)))


@pytest.mark.parametrize("mode", ["same", "full"])
@pytest.mark.parametrize("level", [0, 30])
@pytest.mark.parametrize("n", [500, 3000])
def test_signals_that_end_in_zeros_do_as_well_as_alone(at_once, rng, n, mode, level):
    kernels = bells(rng, 12)
    A = pi.Convolution(kernels, n, mode)
    X = drifting(rng, 12, n) + level
    Y = A(X) + 0.05 * rng.normal(size=(12, *A.out_shape))
    result = pi.reconstruct(A, Y)
    alone = [
        pi.reconstruct(pi.Convolution(k, n, mode), y).x for k, y in zip(kernels, Y, strict=True)
    ]
    assert rms(result.x - X) < 1.1 * rms(alone - X)
    assert coverage(result, X) > 0.9


def test_noise_that_scales_with_the_kernel_is_not_taken_for_signal(rng):
    kernels = rng.uniform(0.5, 0.9, (60, 1)) ** np.arange(25)
    X = drifting(rng, 60, 600)
    Y = observe(rng, X, kernels, 0.5)
    scales = 10 ** rng.uniform(-3, 3, (60, 1))
    scaled = together(scales * Y, scales * kernels)
    assert rms(scaled.x - X) < 1.1 * rms(apart(Y, kernels) - X)


def test_a_kernel_with_as_many_rows_as_the_data_needs_axes(rng):
    with pytest.raises(ValueError, match="axes=-1 if each row has its own"):
        pi.deconvolve(rng.normal(size=(2, 500)), bells(rng, 2))


def test_complex_noise_that_scales_with_the_kernel_is_not_taken_for_signal(rng):
    kernels = (rng.uniform(0.5, 0.9, (20, 1)) * np.exp(0.4j)) ** np.arange(25)
    X = drifting(rng, 20, 600) + 1j * drifting(rng, 20, 600)
    Y = observe(rng, X, kernels, 0.5) + 0.5j * rng.normal(size=(20, 576))
    scales = 10 ** rng.uniform(-3, 3, (20, 1))
    scaled = together(scales * Y, scales * kernels)
    assert rms(abs(scaled.x - X)) < 1.1 * rms(abs(apart(Y, kernels) - X))


@pytest.mark.parametrize("gaps", [False, True], ids=["whole", "gaps"])
def test_channels_with_their_own_gains_share_a_fit(rng, dtype, gaps):
    kernels = echoes(rng, 200)
    X = drifting(rng, 200, 600)
    Y = observe(rng, X, kernels, 0.3).astype(dtype)
    gains = (10 ** rng.uniform(-1, 1, (200, 1))).astype(dtype)
    mask = rng.random(580) > 0.05 * gaps
    result = together(gains * Y, gains * kernels, mask=mask)
    assert len(result.prior.members) < 30
    assert np.ravel(result.noise.std)[result.noise.labels] == pytest.approx(0.3 * gains[:, 0], 0.3)
    assert rms(result.x - X) < 1.03 * rms(together(Y, kernels, mask=mask).x - X)
    assert coverage(result, X) > 0.9
