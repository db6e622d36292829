"""Accuracy on real data, which lies in ../shared/data, and memory at the largest sizes."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import skimage
import soundfile

import pyinverse as pi
from pyinverse.experiments import bayes, datasets

DATA = Path(__file__).parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="no real data beside the checkout")


def decibels(estimate, truth):
    return -10 * np.log10(np.mean((estimate - truth) ** 2))


@needs_data
@pytest.mark.parametrize(
    ("blur", "noise"),
    [("shake", 0.01), ("shake", 0.003), ("shake", 0.04), ("box", 0.01), ("gaussian", 0.01)],
)
def test_photographs(note, rng, blur, noise):
    shakes, bell = np.load(DATA / "camera_shake.npz"), scipy.signal.windows.gaussian(13, 2)
    others = {"box": np.ones((7, 7)), "gaussian": np.outer(bell, bell)}
    colour = (skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea())
    images, scores = [skimage.data.camera() / 255, *map(skimage.color.rgb2gray, colour)], []
    for k in range(8 if (blur, noise) == ("shake", 0.01) else 4):
        kernel = others.get(blur, shakes[f"k{k + 1}"])
        kernel, image, edge = kernel / kernel.sum(), images[k % 4], len(kernel) // 2
        y = scipy.signal.convolve(image, kernel, "valid")
        y += noise * rng.normal(size=y.shape)
        peer = skimage.restoration.unsupervised_wiener(y, kernel, clip=False, rng=0)[0]
        priors = (None, "stationary", "tv")
        ours = [pi.deconvolve(y.astype(np.float32), kernel, prior).x for prior in priors]
        scores.append([decibels(x, image[edge:-edge, edge:-edge]) for x in (peer, *ours)])
    peer, default, linear, sharp = np.mean(scores, axis=0)
    note(
        f"{blur}, noise {noise}: unsupervised_wiener {peer:.1f} dB, default {default:.1f}, "
        f"stationary {linear:.1f}, TV {sharp:.1f}"
    )
    assert default > peer


@needs_data
def test_sentences(note):
    room, wind = (soundfile.read(DATA / name)[0] for name in ("room.wav", "wind.wav"))
    train, test = (
        [soundfile.read(p)[0] for p in sorted(DATA.glob(f"harvard/{s}/*"))]
        for s in ("train", "test")
    )
    prior, gusts, gains = pi.GaussianPrior.fit(train[:60]), pi.StationaryCov.fit(wind[:60_000]), []
    response = np.fft.rfft(room, 1 << 16)
    for k, x in enumerate(test[:36]):
        clean = scipy.signal.fftconvolve(x, room)
        noise = wind[60_000 + 500 * k :][: len(clean)]
        level = clean.std() / noise.std() / 10**0.5
        y = clean + level * noise
        matched = np.fft.rfft(y, 1 << 16) * response.conj()
        weights = (room @ room) * np.geomspace(1e-3, 10, 30)
        ridge = max(
            decibels(np.fft.irfft(matched / (abs(response) ** 2 + w))[: len(x)], x) for w in weights
        )
        known = pi.StationaryCov(level**2 * gusts.autocovariance)
        gains.append(
            [
                decibels(pi.deconvolve(y, room, prior, n, mode="full").x, x) - ridge
                for n in (known, "auto")
            ]
        )
    fitted, blind = np.mean(gains, axis=0)
    note(
        f"Sentences, over the best ridge: {fitted:.1f} dB with a noise stretch, {blind:.1f} without"
    )
    assert min(fitted, blind) > 2


def test_time_series(note):
    X, grid, truth = (
        datasets.timeseries(4500, 0).X,
        bayes.latent_grid(10, 1),
        datasets.timeseries_noise().std,
    )
    test, network = datasets.timeseries(2000, 1), pi.DAE.fit(X)
    floor = bayes.rmse(bayes.bayes_estimate(test.A, test.Y, grid, truth), test.X).mean()
    methods = [(pi.reconstruct, pi.MixturePrior.fit(X))]
    methods += [(method, network) for method in (pi.agem, pi.agem_admm, pi.admm, pi.dmsp, pi.daep)]
    for method, prior in methods:
        result = method(test.A, test.Y.astype(np.float32), prior, "diagonal", np.arange(2000) // 25)
        ratio, off = (
            bayes.rmse(result.x, test.X).mean() / floor,
            abs(result.noise.std.mean(0) / truth - 1).max(),
        )
        note(
            f"Time series, {method.__name__}: {ratio:.3f} × the floor; noise stds within {off:.0%}"
        )
        assert ratio < 2


def test_largest_image(note, rng):
    kernel, scene = np.eye(15) / 15, np.tile(skimage.data.camera() / 255, (8, 8))
    y = pi.Convolution(kernel, scene.shape, "same", "wrap")(scene) + 0.01 * rng.normal(
        size=scene.shape
    )
    tracemalloc.start()
    result = pi.deconvolve(y, kernel, "stationary")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    note(f"stationary, 4096²: {peak / 1e9:.2f} GB, {decibels(result.x, scene):.1f} dB")
    assert peak < 3e9
