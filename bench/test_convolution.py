import math

import numpy as np
import pytest

import pyinverse as pi
from pyinverse.experiments.timing import convolution_peers, copy_floor

pytest.importorskip("ducc0", reason="It is the peer that the targets are set against.")

LINES = [
    (20000, 200, 60), (100000, 32, 9), (4601, 500, 500), (512, 16384, 31),
    (512, 16384, 255), (64, 131072, 4096), (1, 2**24, 1024),
]  # fmt: skip
VOLUMES = [
    (16, (512, 512), (5, 5)), (16, (512, 512), (27, 27)),
    (1, (128, 128, 128), (5, 5, 5)), (1, (128, 128, 128), (15, 15, 15)),
]  # fmt: skip
# No constant was tuned to these.
OTHER_LINES = [(50000, 75, 20), (8000, 333, 101), (3000, 1500, 40), (100, 50000, 700)]
OTHER_VOLUMES = [(5, (700, 900), (13, 17)), (2, (60, 150, 110), (7, 9, 9))]


def label(case):
    return "-".join("x".join(map(str, np.atleast_1d(part))) for part in case)


def problem(case, dtype, rng):
    batch, shape, taps = (tuple(np.atleast_1d(part)) for part in case)
    x, kernel = rng.standard_normal(batch + shape, dtype), rng.standard_normal(taps, dtype)
    return pi.Convolution(kernel, shape), x, kernel


@pytest.mark.parametrize("case", LINES + OTHER_LINES + VOLUMES + OTHER_VOLUMES, ids=label)
def test_convolve(race, case, dtype, rng):
    A, x, kernel = problem(case, dtype, rng)
    peers = convolution_peers(x, kernel)
    if kernel.ndim > 1:
        race(lambda: A(x), peers, 2.5)
    else:
        race(lambda: A(x), peers, 3, copy_floor(x, len(x) * math.prod(A.out_shape)))


@pytest.mark.parametrize("case", LINES, ids=label)
def test_adjoint(race, case, dtype, rng):
    A, x, kernel = problem(case, dtype, rng)
    y = A(x)
    peers = convolution_peers(y, kernel[::-1].copy(), "valid")
    race(lambda: A.adjoint(y), peers, 3, copy_floor(y, x.size))


@pytest.mark.parametrize("case", LINES + VOLUMES, ids=label)
def test_numba_convolve(race, case, dtype, rng):
    A, x, kernel = problem(case, dtype, rng)
    peers = {name: peer for name, peer in convolution_peers(x, kernel).items() if "SciPy" in name}
    with pi.configure(backend="numba"):
        race(lambda: A(x), peers, 1)
