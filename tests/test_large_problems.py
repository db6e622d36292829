import numpy as np
import pytest
import scipy.optimize
import scipy.signal
import skimage
import soundfile

import pyinverse as pi

from oracles import assert_close, assert_close_normwise
from structures import AR, BUMP, WHITE, structures


@pytest.mark.parametrize(("method", "A", "cov", "noise"), list(structures()))
def test_structured_solves_match_the_dense_posterior(rng, method, A, cov, noise):
    prior, a, S = pi.GaussianPrior(3, cov), A.to_dense(), cov.to_dense(A.in_shape)
    Y = A(prior.sample(A.in_shape, 2, rng)) + noise.sample(A.out_shape, 2, rng)
    gain = np.linalg.solve(a @ S @ a.T + noise.to_dense(A.out_shape), a @ S)
    mean, std = 3 + (Y.reshape(2, -1) - 3 * a.sum(1)) @ gain, np.sqrt(np.diag(S - S @ a.T @ gain))
    result = pi.reconstruct(A, Y, prior, noise)
    assert result.method == method
    assert np.abs((result.x.reshape(2, -1) - mean) / std).max() < (0.02 if method == "cg" else 1e-7)
    assert np.sqrt(np.mean((result.std[1].ravel() / std - 1) ** 2)) < 0.11  # It states 0.09.
    assert_close_normwise(result.posterior.mean(Y[1].astype(np.float32)), result.x[1], 1e-3)
    draws = result.posterior.sample(Y[0], 30, rng).reshape(30, -1)
    assert np.mean(((draws - mean[0]) / std) ** 2) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("case", ["line", "blind line", "gaps", "image"])
def test_intervals_cover(rng, case):
    shape, kernel, cov = (30_000,), BUMP, pi.AutoregressiveCov([0.95])
    if case == "image":
        shape, kernel = (150, 160), np.outer(BUMP, BUMP[2:])
        cov = pi.StationaryCov(np.outer(*[0.8 ** abs(np.arange(-60, 61))] * 2))
    x = cov.sample(shape, rng=rng)
    y = scipy.signal.convolve(x, kernel, "valid")
    y += WHITE.sample(y.shape, rng=rng)
    mask = rng.random(y.shape) < 0.6 if case == "gaps" else None
    known = () if case == "blind line" else (cov, WHITE)
    result = pi.deconvolve(y, kernel, *known, mode="valid", mask=mask)
    assert 0.93 < np.mean(abs(result.x - x) < 1.96 * result.std) < 0.97


@pytest.mark.parametrize(
    ("kernel", "origin", "lag"),
    [([1, 4, 2, 1], "auto", 1), (0.7 ** np.arange(20), "auto", 0), ([1, 4, 2, 1], 3, 3)],
)
@pytest.mark.parametrize("n", [300, 3000])
def test_results_line_up_with_the_signal(rng, kernel, origin, lag, n):
    x = AR.sample(n + 100, rng=rng)
    y = np.convolve(x, kernel)[50 + lag :][:n] + 1e-3 * rng.normal(size=n)
    result = pi.deconvolve(y, kernel, origin=origin)
    assert_close_normwise(result.x[30:-30], x[80 : n + 20], 0.05)
    assert (result.diagnostics["origin"] == "causal") == (lag == 0)
    assert_close_normwise(pi.deconvolve(np.convolve(x, kernel), kernel, mode="full").x, x, 0.05)


@pytest.mark.parametrize("criterion", ["likelihood", "gcv", "discrepancy"])
@pytest.mark.parametrize("n", [25, 5000])
def test_blind_results_do_not_depend_on_units_or_offset(rng, criterion, n):
    x = pi.AutoregressiveCov([0.95]).sample(n + 8, rng=rng)
    y = np.convolve(x, BUMP, "valid") + 0.5 * rng.normal(size=n)
    result = pi.deconvolve(y, BUMP, criterion=criterion)
    best = pi.deconvolve(y, BUMP, pi.AutoregressiveCov([0.95]), pi.IsotropicCov(std=0.5))
    if n > 25:
        assert result.noise.std == pytest.approx(0.5, rel=0.06)
    if n > 25 and criterion == "discrepancy":  # It oversmooths by design, so test its definition.
        residual = y[4:-4] - np.convolve(result.x, BUMP, "valid")
        assert residual.std() == pytest.approx(result.noise.std, rel=0.01)
    elif n > 25:
        assert np.std(result.x - x[4:-4]) < 1.15 * np.std(best.x - x[4:-4])
    for units in (1e-8, 1e8):
        scaled = pi.deconvolve(units * (y + 1e4 * BUMP.sum()), BUMP, criterion=criterion)
        assert_close_normwise(scaled.x / units - 1e4, result.x, 1e-3)


def test_each_recording_gets_its_own_noise_and_gaps(rng):
    kernel = np.hanning(9)  # Its deep nulls show even a weak noise.
    levels, x = np.array([0.05, 2]), AR.sample(4008, 2, rng)
    Y = scipy.signal.convolve(x, kernel[None], "valid") + levels[:, None] * rng.normal(
        size=(2, 4000)
    )
    result = pi.deconvolve(Y.T, kernel, axes=0)
    assert result.noise.std[:, 0] == pytest.approx(levels, rel=0.15)
    assert_close_normwise(result.x[:, 0], pi.deconvolve(Y[0], kernel).x, 1e-6)
    keep = rng.random(Y.shape) < 0.9
    gappy = pi.deconvolve(np.where(keep, Y, np.nan), kernel, mask=keep)
    assert gappy.noise.std[:, 0] == pytest.approx(levels, rel=0.3)
    assert (
        np.std(gappy.x - x[:, 4:-4], axis=1) < 1.3 * np.std(result.x.T - x[:, 4:-4], axis=1)
    ).all()


@pytest.mark.parametrize("family", ["auto", "autoregressive"])
def test_coloured_noise_from_the_observations_alone(rng, family):
    noise = pi.AutoregressiveCov([-0.9, -0.5], 0.5)
    y = np.convolve(AR.sample(40_008, rng=rng), BUMP, "valid") + noise.sample(40_000, rng=rng)
    found = pi.deconvolve(y, BUMP, AR, family).noise
    assert_close(found.coefs, noise.coefs, 0.05)
    assert found.std == pytest.approx(noise.std, rel=0.05)


def test_total_variation_and_bounds_reach_their_optima(rng):
    A = pi.Convolution([1, 2, 1], 15)
    a, y = A.to_dense(), A(np.repeat([0, 1, 0.3], 5)) + 0.3 * rng.normal(size=17)
    steps = np.tri(15)  # In terms of its jumps, the problem is a lasso.
    split = scipy.optimize.minimize(
        lambda u: (
            np.sum((a @ steps @ (u[:15] - u[15:]) - y) ** 2) / 0.18
            + 4 * (u[1:15].sum() + u[16:].sum())
        ),
        np.zeros(30),
        bounds=[(0, None)] * 30,
        method="SLSQP",
        tol=1e-14,
        options={"maxiter": 999},
    ).x
    tight = {"tol": 1e-10, "iterations": 20_000}
    assert_close_normwise(
        pi.admm(A, y, pi.TotalVariation(4), WHITE, **tight).x,
        steps @ (split[:15] - split[15:]),
        1e-4,
    )
    stacked = np.vstack([a / 0.3, np.eye(15)])
    expected = scipy.optimize.nnls(stacked, np.append(y / 0.3, np.zeros(15)))[0]
    assert_close_normwise(
        pi.admm(A, y, pi.IsotropicCov(std=1), WHITE, bounds=(0, None), **tight).x, expected, 1e-6
    )


def psnr(estimate, truth):
    return -10 * np.log10(np.mean((estimate - truth) ** 2))


def photograph(image, kernel, rng, noise=0.01):
    y = scipy.signal.convolve(image, kernel, "valid")
    top, left = np.array(kernel.shape) // 2
    return y + noise * rng.normal(size=y.shape), image[top:, left:][: y.shape[0], : y.shape[1]]


def test_camera_shake(data, rng):
    kernels, gray = np.load(data / "camera_shake.npz"), skimage.color.rgb2gray
    scores = []
    for image, name in [
        (skimage.data.camera() / 255, "k1"),
        (gray(skimage.data.astronaut()), "k6"),
    ]:
        kernel = kernels[name]
        y, x = photograph(image[50:350, 100:400], kernel, rng)
        peer = skimage.restoration.unsupervised_wiener(y, kernel, clip=False, rng=0)[0]
        ours = [pi.deconvolve(y, kernel, prior).x for prior in ("stationary", "tv", None)]
        scores.append([psnr(estimate, x) for estimate in (peer, *ours)])
    assert (np.diff(np.mean(scores, axis=0)) > [5, 1, 0.5]).all()


def test_patch_priors_beat_the_gaussian_one(rng):
    training = skimage.color.rgb2gray(skimage.data.astronaut())
    windows = np.lib.stride_tricks.sliding_window_view(training, (6, 6))
    patches = windows[tuple(rng.integers(500, size=(2, 20_000)))]
    prior = pi.Patchwise(pi.MixturePrior.fit(patches, components=12, ndim=2))
    kernel = np.eye(7) / 7
    y, x = photograph(skimage.data.camera()[80:170, 200:290] / 255, kernel, rng, noise=0.02)
    baseline = psnr(pi.deconvolve(y, kernel, "stationary").x, x)
    assert psnr(pi.deconvolve(y, kernel, prior).x, x) > baseline + 1
    blind = pi.agem(pi.Convolution(kernel, (90, 90), "valid"), y.astype(np.float32), prior)
    assert blind.noise.std == pytest.approx(0.02, rel=0.15)
    assert psnr(blind.x[3:-3, 3:-3], x) > baseline + 0.5


def test_colour_images_need_axes(rng):
    image = skimage.data.astronaut()[100:160, 200:270] / 255
    kernel = np.ones((3, 3)) / 9
    y = scipy.signal.convolve(image, kernel[..., None], "valid") + 0.003 * rng.normal(
        size=(58, 68, 3)
    )
    with pytest.raises(ValueError, match=r"axes=\(0, 1\)"):
        pi.deconvolve(y, kernel)
    result = pi.deconvolve(y, kernel, axes=(0, 1), bounds=(0, 1))
    assert 0 <= result.x.min() <= result.x.max() <= 1
    assert psnr(result.x, image[1:-1, 1:-1]) > psnr(y, image[1:-1, 1:-1]) + 3


def test_speech_in_a_room_under_wind(data):
    room, wind = (soundfile.read(data / name)[0] for name in ("room.wav", "wind.wav"))
    train, test = (sorted((data / "harvard" / split).iterdir()) for split in ("train", "test"))
    prior, gains = pi.GaussianPrior.fit([soundfile.read(path)[0] for path in train[:30]]), []
    for k, path in enumerate(test[:8]):
        x = soundfile.read(path)[0]
        clean = scipy.signal.fftconvolve(x, room)
        gusts = wind[60_000 + 3000 * k :][: len(clean)]
        level = clean.std() / gusts.std() / 10**0.5
        y, response = clean + level * gusts, np.fft.rfft(room, 1 << 16)
        matched = np.fft.rfft(y, 1 << 16) * response.conj()
        ridges = (
            np.fft.irfft(matched / (abs(response) ** 2 + w))
            for w in (room @ room) * np.geomspace(1e-3, 10, 20)
        )
        noise = pi.AutoregressiveCov.fit(level * wind[:60_000])
        ours = pi.deconvolve(y, room, prior, noise, mode="full").x
        gains.append(psnr(ours, x) - max(psnr(ridge[: len(x)], x) for ridge in ridges))
        if k < 3:  # Formants must not be taken for coloured noise.
            hiss = 0.03 * clean.std() * np.random.default_rng(k).normal(size=len(clean))
            assert isinstance(
                pi.deconvolve(clean + hiss, room, prior, mode="full").noise, pi.IsotropicCov
            )
    assert np.mean(gains) > 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "autoregressive"}, "only their sum is seen"),
        ({"noise": "pink"}, "must be one of"),
        ({"mask": np.ones(7, bool)}, "mask must have the shape"),
        ({"bounds": (1, 0)}, "bounds must be"),
        ({"groups": [1, 2]}, "a label for each observation"),
        ({"mode": "full", "kernel": np.ones(200)}, "at least as long"),
        ({"kernel": np.zeros(3)}, "not be zero"),
        ({"Y": [1, 2, np.nan]}, r"Y\[2\] is nan"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        pi.deconvolve(**{"Y": np.sin(np.arange(100)), "kernel": BUMP} | options)


def test_bounds_of_the_windows_own_size(rng):
    Y = pi.Convolution(BUMP, 30, "same")(AR.sample(30, 5, rng)) + WHITE.sample(30, 5, rng)
    floor = np.linspace(-1, 1, 30)
    assert (pi.deconvolve(Y, BUMP, bounds=(floor, None)).x >= floor).all()


@pytest.mark.parametrize("shared_gaps", [True, False])
def test_known_group_noises_under_gaps(rng, shared_gaps):
    members = [pi.AutoregressiveCov([0.8]), pi.DiagonalCov(std=np.linspace(1, 2, 40))]
    noise, Y = pi.GroupedCov(members, np.array([1, 0])), rng.normal(size=(2, 40))
    keep = np.broadcast_to(rng.random(40 if shared_gaps else (2, 40)) < 0.7, (2, 40))
    result = pi.deconvolve(Y, BUMP, AR, noise, mask=keep, mode="valid")
    assert result.noise is noise
    for y, x, own, cov in zip(Y, result.x, keep, members[::-1], strict=True):
        a, S = pi.Convolution(BUMP, 48, "valid").to_dense()[own], AR.to_dense(48)
        Cy = a @ S @ a.T + cov.to_dense(40)[own][:, own]
        assert_close_normwise(x, S @ a.T @ np.linalg.solve(Cy, y[own]), 1e-9)


def test_a_known_noise_with_unused_groups_is_reported_as_given(rng):
    noise = pi.GroupedCov(np.array([1, 2, 3.0]), np.array([2, 0]))
    Y = AR.sample(2000, 2, rng)
    result = pi.reconstruct(pi.Identity(2000), Y, noise=noise)
    assert result.noise is noise
    assert_close_normwise(
        result.x[0], pi.reconstruct(pi.Identity(2000), Y[0], noise=noise[2]).x, 1e-6
    )
