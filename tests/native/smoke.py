"""Runs every native kernel once, and checks which instruction set was picked.

CI runs it on emulated CPUs, where the whole suite would take too long.
"""

import sys
import warnings

import numpy as np

import pyinverse as pi
from pyinverse import linalg
from pyinverse.backends import backend_for
from pyinverse.backends.contract import WhittleFit
from pyinverse.priors.blocks import denoise_blocks

info, rng = pi.backend_info(), np.random.default_rng(0)
assert (info.name, info.isa) == ("native", sys.argv[1]), info
warnings.simplefilter("ignore", pi.ConvergenceWarning)
for dtype in (np.float32, np.float64):
    x, kernel = rng.normal(size=(20, 300)).astype(dtype), rng.normal(size=40)
    for method in ("direct", "fft"):
        result = pi.Convolution(kernel, 300, method=method)(x)[0]
        assert np.allclose(result, np.convolve(x[0], kernel), atol=1e-3)
    a = np.tile(np.eye(5, dtype=dtype) + 0.1, (20, 1, 1))
    assert np.allclose(linalg.cholesky(a).solve(a[:, 0]), np.eye(5)[0], atol=1e-5)
    assert np.allclose(linalg.solve_lyapunov(a, 2 * a), np.eye(5), atol=1e-5)
    banded = linalg.cholesky_banded(np.repeat([[3], [1]], 300, axis=1).astype(dtype)).solve(x)
    assert np.allclose(banded, pi.Toeplitz(np.pad([3, 1], (0, 298))).solve(x), atol=1e-4)
    white = pi.IsotropicCov(std=1)
    network = pi.DAE([np.eye(5), np.eye(5) / 10], [np.zeros(5)] * 2, "tanh", 1)
    fused, stepwise = (
        pi.mala(pi.Identity(5), x[:, :5], prior, white, 5, warmup=0, start=0, step_size=1).x
        for prior in (network, pi.DenoiserPrior(network.denoise, 1))
    )
    assert np.allclose(fused, stepwise, atol=1e-3)
    for signals, block in [(x, 64), (x[None], 6)]:
        assert np.allclose(denoise_blocks(signals, 0, block, 2, block > 8), signals, atol=1e-4)
    for y, taps in [(x, np.tile([1, 2, 1], (20, 1))), (x[None, :, :40], np.ones((3, 3)))]:
        axes = tuple(range(1, y.ndim))
        assert np.isfinite(pi.deconvolve(y, taps, "stationary", axes=axes).x).all()
ones, levels, scores = np.ones((1, 9)), np.zeros((1, 4)), np.zeros((1, 3))
backend_for(ones).whittle(
    WhittleFit(
        np.arange(9) / 9,
        ones,
        ones,
        6 * ones,
        ones,
        np.zeros((4, 2, 6)),
        0,
        0,
        1e-12,
        50,
        levels,
        scores,
    )
)
assert np.allclose(levels, np.log(3), atol=1e-4)
print(f"{info.isa}: ok")
