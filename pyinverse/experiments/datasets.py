"""The data of the two papers. docs/experiments.md says which settings are ours."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ..arrays import Array, RandomLike, as_generator
from ..covariances import DiagonalCov
from ..extras import require_extra
from ..operators import Convolution, Identity, Operator

__all__ = ["Pairs", "manifold", "plateau", "speech", "speech_frames", "timeseries"]

SPEECH_RATE = 8000
SPEECH_FRAME = 500


@dataclass(frozen=True)
class Pairs:
    """Signals and their observations, ``Y = A(X) + noise``.

    Attributes:
        A: The operator.
        Y: The observations, as rows.
        X: The signals, as rows.

    Example:
        >>> from pyinverse.experiments import datasets
        >>> pairs = datasets.timeseries(100, rng=0)
        >>> pi.LMMSE(pairs.A).fit(pairs.Y, pairs.X).coef_.shape
        (10, 8)
    """

    A: Operator
    Y: Array
    X: Array


def plateau_operator() -> Convolution:
    ramp = np.arange(1, 31)
    return Convolution(np.append(ramp, ramp[::-1]) / (2 * ramp.sum()), 200)


def plateau_noise() -> DiagonalCov:
    return DiagonalCov(std=np.linspace(1e-2**0.5, 5e-4**0.5, 259))


def plateau(count: int, rng: RandomLike = None) -> Pairs:
    """Draw sums of one to four plateaus on 200 points, blurred, under noise that fades.

    Args:
        count: How many signals to draw.
        rng: A seed or a `numpy.random.Generator`.

    Returns:
        The signals, their observations and the operator.

    Example:
        >>> from pyinverse.experiments import datasets
        >>> datasets.plateau(3, rng=0).Y.shape
        (3, 259)
    """
    generator, t = as_generator(rng), np.linspace(0, 1, 200)
    X, plateaus = np.zeros((count, 200)), generator.integers(1, 5, (count, 1))
    for k in range(4):
        height = (generator.standard_normal((count, 1)) ** 2 + 0.01) * (k < plateaus)
        reach, centre = generator.uniform(0, 0.15, (count, 1)), generator.random((count, 1))
        X += height * (abs(t - centre) <= reach)
    A = plateau_operator()
    return Pairs(A, A(X) + plateau_noise().sample(A.out_shape, count, generator), X)


def speech_frames(folder: str | PathLike[str]) -> Array:
    """Read recordings, scale each to peak 1, and cut them into frames of 500 samples.

    Args:
        folder: A folder of mono WAV or FLAC files at 8 kHz.

    Returns:
        The frames, as rows.

    Example:
        >>> import soundfile
        >>> from pyinverse.experiments import datasets
        >>> soundfile.write("tone.wav", np.sin(np.arange(8000)), 8000)
        >>> datasets.speech_frames(".").shape
        (16, 500)
    """
    soundfile = require_extra("soundfile", "files")
    paths = sorted(p for p in Path(folder).iterdir() if p.suffix.lower() in (".flac", ".wav"))
    if not paths:
        raise ValueError(f"{folder} holds no WAV or FLAC file.")
    frames = []
    for path in paths:
        audio, rate = soundfile.read(path)
        if rate != SPEECH_RATE or audio.ndim != 1 or not audio.any():
            raise ValueError(f"{path} must be mono at {SPEECH_RATE} Hz, and not silent.")
        whole = len(audio) // SPEECH_FRAME * SPEECH_FRAME
        frames.append(audio[:whole].reshape(-1, SPEECH_FRAME) / abs(audio).max())
    return np.concatenate(frames)


def speech_operator() -> Convolution:
    echoes = np.zeros(SPEECH_FRAME)
    echoes[::50] = 0.8 ** np.arange(10)
    return Convolution(echoes, SPEECH_FRAME)


def wind(count: int, length: int = 2 * SPEECH_FRAME - 1, rng: RandomLike = None) -> Array:
    """Gusts of low-passed Brownian noise at peak 1, plus a little white noise."""
    from scipy.signal import butter, sosfilt

    generator = as_generator(rng)
    drift = np.cumsum(generator.standard_normal((count, length)), axis=1)
    gusts = sosfilt(butter(4, 500, fs=SPEECH_RATE, output="sos"), drift)
    frequency, phase = generator.uniform([0.5, 0], [4, 2 * np.pi], (count, 2)).T[..., None]
    gusts *= 1 + 0.5 * np.sin(2 * np.pi * frequency * np.arange(length) / SPEECH_RATE + phase)
    gusts /= abs(gusts).max(axis=1, keepdims=True)
    return gusts + 0.05 * generator.standard_normal((count, length))


def speech(frames: Array, level: float, rng: RandomLike = None) -> Pairs:
    """Pass frames of speech through ten echoes, and add wind.

    Args:
        frames: Rows of 500 samples, such as `speech_frames` gives.
        level: The peak of the wind's gusts: the paper's η.
        rng: A seed or a `numpy.random.Generator`.

    Returns:
        The frames, their observations and the operator.

    Example:
        >>> from pyinverse.experiments import datasets
        >>> datasets.speech(np.zeros((3, 500)), level=0.3, rng=0).Y.shape
        (3, 999)
    """
    A = speech_operator()
    return Pairs(A, A(frames) + level * wind(len(frames), rng=rng), frames)


def manifold_signals(alpha: Array, beta: Array | float, length: int) -> Array:
    """Equation (S26) of the AGEM supplement; (S27) is its slice at ``beta = 0``."""
    k = np.e * np.arange(1, length + 1)
    a, b = np.asarray(alpha)[..., None], np.asarray(beta)[..., None]
    return 0.01 * (a + b) ** 2 * np.sin(a * np.sin(k) + b * np.sin(k + 1) + (a + b) / 2)


def timeseries_noise() -> DiagonalCov:
    return DiagonalCov(std=0.01 * np.array([1, 2, 3, 4, 1, 2, 3, 4]))


def timeseries(count: int, rng: RandomLike = None) -> Pairs:
    """Draw signals of 10 samples that lie on a curve, high-passed, under uneven noise.

    Args:
        count: How many signals to draw.
        rng: A seed or a `numpy.random.Generator`.

    Returns:
        The signals, their observations and the operator.

    Example:
        >>> from pyinverse.experiments import datasets
        >>> datasets.timeseries(3, rng=0).Y.shape
        (3, 8)
    """
    generator, A = as_generator(rng), Convolution([-0.33, 1, -0.33], 10, "valid")
    X = manifold_signals(generator.uniform(2, 5, count), 0, 10)
    return Pairs(A, A(X) + timeseries_noise().sample(8, count, generator), X)


def manifold(count: int, noise_std: float, rng: RandomLike = None) -> Pairs:
    """Draw signals of 50 samples that lie on a surface, under white noise.

    Args:
        count: How many signals to draw.
        noise_std: The noise's standard deviation.
        rng: A seed or a `numpy.random.Generator`.

    Returns:
        The signals, their observations and the operator, which is the identity.

    Example:
        >>> from pyinverse.experiments import datasets
        >>> datasets.manifold(3, noise_std=0.01, rng=0).Y.shape
        (3, 50)
    """
    generator = as_generator(rng)
    alpha, beta = generator.uniform(2, 5, (2, count))
    X = manifold_signals(alpha, beta, 50)
    return Pairs(Identity(50), X + noise_std * generator.standard_normal(X.shape), X)
