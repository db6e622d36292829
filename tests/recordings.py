"""Made-up signals and blurs, whose truth the tests of the default call know."""

import numpy as np
from scipy import ndimage, signal


def gaussian(taps, width):
    kernel = np.exp(-0.5 * ((np.arange(taps) - taps // 2) / width) ** 2)
    return kernel / kernel.sum()


BLUR = gaussian(15, 2)
PSF = np.outer(gaussian(7, 1.2), gaussian(7, 1.2))
ROOM = np.zeros(90)  # Its ripples tell the signal from coloured noise.
ROOM[[0, 17, 41, 89]] = 1, -0.5, 0.35, 0.2


def rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def coverage(result, truth):
    """The share of the truth inside the 95% band."""
    return float(np.mean(abs(result.x - truth) <= 1.96 * result.std))


def blurred(x, kernel=BLUR):
    """A window on a signal that goes on past its ends. The kernel's middle is at lag 0."""
    return ndimage.convolve(x, kernel[(None,) * (x.ndim - kernel.ndim)], mode="reflect")


def observed(rng, x, std=0.03, kernel=BLUR):
    return blurred(x, kernel) + std * rng.normal(size=x.shape)


def drifting(rng, *shape, pole=0.95):
    """A first-order autoregression of variance one."""
    white = rng.normal(size=(*shape[:-1], shape[-1] + 300))
    return signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], white)[..., 300:]


def smooth(rng, *shape, width=3):
    x = ndimage.gaussian_filter(rng.normal(size=shape), width, mode="wrap")
    return x / x.std()


def band_limited(rng, n, low, high):
    """Of variance one, with power only between these turns a sample."""
    frequencies = np.fft.rfftfreq(2 * n)
    passed = (frequencies > low) & (frequencies < high)
    x = np.fft.irfft(np.fft.rfft(rng.normal(size=2 * n)) * passed)[:n]
    return x / x.std()


def spikes(rng, n):
    return (rng.random(n) < 0.015) * rng.uniform(2, 6, n)


def staircase(rng, n):
    return rng.normal(size=n)[np.cumsum(rng.random(n) < 0.015)]


def bursts(rng, n):
    """Short notes of different pitch, with silence between."""
    t = np.arange(n)
    centres = np.arange(200, n - 100, 400)
    pitches = rng.uniform(0.2, 0.9, len(centres))
    return (np.exp(-0.5 * ((t - centres[:, None]) / 30) ** 2) * np.sin(pitches[:, None] * t)).sum(0)
