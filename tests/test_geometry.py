"""The origin, the axes and the outside of the record are right, or are asked for."""

import numpy as np
import pytest
from scipy import ndimage, signal, special
from scipy.io import wavfile

import pyinverse as pi
from pyinverse.inference.geometry import choose_axes, choose_origin
from pyinverse.operators.convolution import resolve_origin
from pyinverse.priors.continuation import continued

SPEECH = pi.AutoregressiveCov([1.6, -0.7])


def bell(shape, width, centre):
    grids = np.ogrid[tuple(map(slice, shape))]
    taps = np.exp(-sum((g - c) ** 2 for g, c in zip(grids, centre, strict=True)) / (2 * width**2))
    return taps / taps.sum()


def airy(size):
    radius = 0.9 * np.hypot(*(np.indices((size, size)) - size // 2)) + 1e-9
    return (special.j1(radius) / radius) ** 2


def response(design, length):
    return signal.lfilter(*design, np.eye(length)[0])


def reverberation(delay, length):
    noise = np.random.default_rng(0).normal(size=length)
    return np.r_[np.zeros(delay), np.exp(-np.arange(length) / 200) * noise]


def origin_of(kernel):
    taps = np.asarray(kernel, float)
    return resolve_origin(choose_origin(taps, "auto", "same"), taps.shape)


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth - truth.mean())


CLEAR = {
    "one tap": ([2], 0),
    "pair": ([1, 0.3], 0),
    "pre-emphasis": ([1, -0.97], 0),
    "three taps": ([1, 2, 0.5], 1),
    "four taps": ([1, 4, 2, 1], 1),
    "even box": (np.ones(6), 2),
    "difference": ([1, 0, -1], 1),
    "slope": (np.arange(-3, 4), 3),
    "tilted Hann": (np.hanning(9) + 0.1 * np.arange(9), 4),
    "even tilted Hann": (np.hanning(8) + 0.1 * np.arange(8), 3),
    "bell at half": (bell((16,), 2, [8]), 8),
    "bell before half": (bell((16,), 2, [7]), 7),
    "wide bell at half": (bell((16,), 6, [8]), 8),
    "low-pass": (signal.firwin(40, 0.2), 19),
    "one-sided motion": (np.r_[np.zeros(10), np.ones(8), np.zeros(3)], 10),
    "decay": (0.7 ** np.arange(20), 0),
    "slow decay": (0.95 ** np.arange(20), 0),
    "strong echo": (np.r_[1, np.zeros(398), 0.9], 0),
    "late echo": (np.r_[np.zeros(20), 1, np.zeros(300), 0.4], 0),
    "room": (reverberation(60, 2000), 0),
    "first order": (response(signal.butter(1, 0.05), 100), 0),
    "fourth order": (response(signal.butter(4, 0.05), 200), 0),
    "band-pass": (response(signal.butter(2, (0.03, 0.6), "band"), 400), 0),
    "rise and fall": (np.arange(100) * np.exp(-np.arange(100) / 8), 0),
    "even square": (np.ones((4, 4)), (1, 1)),
    "Airy": (airy(32), (16, 16)),
    "Gaussian at half": (bell((16, 15), 1.5, (8, 7)), (8, 7)),
    "coma": (airy(16) + bell((16, 16), 2, (10, 9)), (8, 8)),
    "stack": (bell((8, 16, 16), 1.5, (4, 8, 8)), (4, 8, 8)),
    "streak": (np.pad(np.eye(8), ((10, 3), (10, 3))), (10, 10)),
    "level streak": (np.pad(np.ones((1, 9)), ((10, 10), (2, 10))), (10, 10)),
}
OPEN = {
    "equal echo": np.r_[1, np.zeros(50), 1],
    "louder echo": np.r_[0.5, np.zeros(50), 1],
    "delayed room": reverberation(1000, 2000),
    "room delayed to the middle": reverberation(1000, 1000),
    "cropped bell": bell((76,), 2, [15]),
    "bell between taps": bell((76,), 2, [20.3]),
    "late bell": bell((76,), 2, [50]),
    "short Bessel": response(signal.bessel(4, 20, fs=360), 30),
    "padded low-pass": np.pad(signal.firwin(31, 0.2), (0, 100)),
    "shifted for an FFT": np.fft.ifftshift(bell((33,), 2, [16])),
    "image shifted for an FFT": np.fft.ifftshift(airy(16)),
    "spot off centre": bell((31, 31), 3, (9, 15)),
    "padded spot": np.pad(airy(9), (0, 20)),
}


@pytest.mark.parametrize("name", CLEAR)
def test_a_clear_origin_is_found(name):
    kernel, origin = CLEAR[name]
    for units in (1, -1e-200):
        assert origin_of(units * np.asarray(kernel)) == tuple(np.atleast_1d(origin))


@pytest.mark.parametrize("name", OPEN)
def test_an_open_origin_is_asked_for_only_where_it_matters(name):
    with pytest.raises(ValueError, match=r'origin="causal".*origin="center".*origin=[\d(]'):
        origin_of(OPEN[name])
    for mode in ("valid", "full"):
        assert choose_origin(OPEN[name], "auto", mode) == "center"


def test_measured_kernels(data):
    for kernel in np.load(data / "camera_shake.npz").values():
        assert origin_of(kernel) == (len(kernel) // 2,) * 2
    assert origin_of(wavfile.read(data / "room.wav")[1]) == (0,)


def test_random_walks_from_the_middle(rng):
    for _ in range(200):
        velocity = signal.lfilter([0.15], [1, -0.9], rng.normal(size=(2, 60)))
        path = np.cumsum(np.pad(velocity, ((0, 0), (1, 0))), axis=1)
        path *= 11 / abs(path).max()
        kernel = np.histogram2d(*path, 25, [(-12.5, 12.5)] * 2)[0]
        assert origin_of(kernel) == (12, 12)


def test_a_star_stays_in_place_under_an_even_psf(rng):
    sky = np.zeros((48, 48))
    sky[20, 25] = 1
    psf = bell((16, 16), 1.5, (8, 8))
    result = pi.deconvolve(ndimage.convolve(sky, psf) + 1e-5 * rng.normal(size=sky.shape), psf)
    assert np.unravel_index(result.x.argmax(), sky.shape) == (20, 25)
    assert result.diagnostics["origin"] == (8, 8)


@pytest.mark.parametrize(
    ("shape", "axes", "taps"),
    [
        ((8000, 2), (0,), (3,)),
        ((8000, 6), (0,), (52,)),
        ((8000, 6), (0,), (3,)),
        ((5000, 128), (0,), (9,)),
        ((300, 100), (0,), (9,)),
        ((10, 2000, 8), (1,), (5,)),
        ((2000, 10, 8), (0,), (5,)),
        ((64, 64, 3), (0, 1), (5, 5)),
        ((64, 64, 10), (0, 1), (5, 5)),
        ((5, 64, 64, 8), (1, 2), (5, 5)),
    ],
)
def test_channels_last_are_asked_about(rng, shape, axes, taps):
    Y = ndimage.gaussian_filter(rng.normal(size=shape), 2, axes=axes)
    with pytest.raises(ValueError, match="axes=") as refusal:
        choose_axes(Y, taps, None)
    assert f"axes={axes} if" in str(refusal.value)
    assert choose_axes(Y, taps, axes) == axes


@pytest.mark.parametrize(
    ("shape", "ndim"),
    [((1000, 500), 1), ((200, 500), 1), ((40, 12), 1), ((5000, 16), 1), ((16, 512, 512), 2)],
)
def test_ordinary_batches_are_not(rng, shape, ndim):
    last = tuple(range(len(shape) - ndim, len(shape)))
    Y = ndimage.gaussian_filter(rng.normal(size=shape), 1, axes=last) + 10 * np.arange(shape[-1])
    assert choose_axes(Y, (3,) * ndim, None) == last


@pytest.mark.parametrize("kind", ["full", "diagonal", "mixture", "denoiser"])
def test_a_prior_of_the_records_size_leaves_the_outside_unknown(rng, kind):
    kernel = bell((7,), 1.5, [3])
    examples = SPEECH.sample(30, 2000, rng) + 50
    x = SPEECH.sample(36, 40, rng) + 50
    Y = signal.fftconvolve(x, kernel[None], "valid", axes=1) + 0.05 * rng.normal(size=(40, 30))
    noise = pi.IsotropicCov(std=0.05)
    if kind == "mixture":
        prior = pi.MixturePrior.fit(examples, components=2)
    elif kind == "denoiser":
        gaussian = pi.GaussianPrior.fit(examples)
        prior = pi.DenoiserPrior(lambda x: gaussian.denoise(x, 0.3), 0.3)
        prior.shape = (30,)
    else:
        prior = pi.GaussianPrior.fit(examples, family=kind)
    method = "admm" if kind == "denoiser" else "auto"
    result = pi.deconvolve(Y, kernel, prior, noise, method=method)
    best = pi.deconvolve(Y, kernel, pi.GaussianPrior(50, SPEECH), noise)
    assert result.prior is prior
    if kind in ("full", "mixture"):
        assert error(result.x, x[:, 3:-3]) < 1.2 * error(best.x, x[:, 3:-3])
        assert np.mean(abs(result.x - x[:, 3:-3]) < 1.96 * result.std) > 0.92
    else:  # Taking the outside as zero gives errors larger than the signal.
        assert error(result.x, x[:, 3:-3]) < 0.4


def test_a_continued_image_prior_keeps_its_marginal(rng):
    prior = pi.GaussianPrior.fit(rng.normal(size=(500, 5, 6)).cumsum(1), ndim=2)
    wider = continued(prior, (5, 6), [(1, 2), (0, 3)])
    assert wider.mean[1:6, :6] == pytest.approx(prior.mean)
    inside = wider.cov.matrix.reshape(8, 9, 8, 9)[1:6, :6, 1:6, :6]
    assert inside.reshape(30, 30) == pytest.approx(prior.cov.matrix)
