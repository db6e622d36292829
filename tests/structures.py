"""A problem for each structured solver: (method, operator, prior, noise)."""

import numpy as np
import scipy.signal

import pyinverse as pi

AR, WHITE = pi.AutoregressiveCov([1.2, -0.3]), pi.IsotropicCov(std=0.3)
BUMP = np.hanning(9) + 0.1 * np.arange(9)


def structures():
    rng = np.random.default_rng(1)
    lags, keep = pi.StationaryCov(0.9 ** np.arange(300)), rng.random(1192) < 0.7
    window, whole = pi.Convolution(BUMP, 1200, "valid"), pi.Convolution(rng.normal(size=300), 900)
    uneven, texture = pi.DiagonalCov(std=np.linspace(0.1, 1, 1192)), rng.random((4, 4))
    field = pi.StationaryCov(scipy.signal.correlate(texture, texture))
    yield "toeplitz", window, lags, pi.AutoregressiveCov([0.5], 0.2)
    yield "toeplitz", pi.Identity(1100), AR, WHITE
    yield "banded", window, AR, uneven
    yield "banded", pi.Mask(keep) @ window, AR, WHITE
    yield "banded", pi.Convolution(BUMP, 1200, "same", "reflect"), AR, pi.AutoregressiveCov([0.5])
    yield "cg", whole, lags, pi.AutoregressiveCov([0.9])
    yield "cg", window, lags, uneven
    yield "cg", pi.Mask(keep) @ window, lags, WHITE
    yield "cg", pi.Convolution(BUMP, 1200, "same", "wrap"), AR, WHITE
    yield "cg", pi.Convolution(rng.random((5, 4)), (36, 40), "valid"), field, WHITE
    yield "cg", pi.Convolution(rng.random((3, 3)), (36, 33), "full"), field, WHITE
    yield "cg", pi.Convolution(rng.random((2, 3, 2)), (11, 12, 13), "valid"), AR, WHITE
    yield "cg", pi.Matrix(rng.normal(size=(40, 1100))), AR, WHITE
