import math

import ducc0
import numpy as np
import pytest

import pyinverse as pi
from pyinverse.experiments.timing import convolution_peers, copy_floor

LINES = [
    (20000, 200, 60), (4601, 500, 500), (512, 16384, 31), (512, 16384, 255),
    (64, 131072, 4096), (1, 2**24, 1024),
]  # fmt: skip
VOLUMES = [
    (16, (512, 512), (5, 5)), (16, (512, 512), (27, 27)),
    (1, (128, 128, 128), (5, 5, 5)), (1, (128, 128, 128), (15, 15, 15)),
]  # fmt: skip


def label(case):
    return "-".join("x".join(map(str, np.atleast_1d(part))) for part in case)


def by_ducc(x, kernel):
    """Its input is padded beforehand, which is not counted."""
    full = np.add(x.shape[1:], kernel.shape) - 1
    sizes = [ducc0.fft.good_size(int(n), True) for n in full]
    padded = np.pad(
        x, [(0, 0), *((0, size - n) for size, n in zip(sizes, x.shape[1:], strict=True))]
    )
    taps = np.pad(kernel, [(0, size - k) for size, k in zip(sizes, kernel.shape, strict=True)])
    crop, axes = (slice(None), *map(slice, full)), tuple(range(1, x.ndim))
    threads = pi.backend_info().workers
    if kernel.ndim == 1:
        return lambda: ducc0.fft.convolve_axis(padded, np.empty_like(padded), 1, taps, threads)[
            crop
        ]
    spectrum = ducc0.fft.r2c(taps)

    def convolve():
        product = ducc0.fft.r2c(padded, axes, nthreads=threads)
        product *= spectrum
        options = {"forward": False, "inorm": 2, "allow_overwriting_input": True}
        return ducc0.fft.c2r(product, axes, sizes[-1], nthreads=threads, **options)[crop]

    return convolve


def problem(case, dtype, rng):
    batch, shape, taps = (tuple(np.atleast_1d(part)) for part in case)
    x, kernel = rng.standard_normal(batch + shape, dtype), rng.standard_normal(taps, dtype)
    return pi.Convolution(kernel, shape), x, kernel


@pytest.mark.parametrize("case", LINES + VOLUMES, ids=label)
def test_convolve(race, case, dtype, rng):
    A, x, kernel = problem(case, dtype, rng)
    peers = convolution_peers(x, kernel) | {"ducc0": by_ducc(x, kernel)}
    if kernel.ndim > 1:
        race(lambda: A(x), peers, 2.5)
    else:
        race(lambda: A(x), peers, 3, copy_floor(x, len(x) * math.prod(A.out_shape)))


@pytest.mark.parametrize("case", LINES, ids=label)
def test_adjoint(race, case, dtype, rng):
    """A circular product as long as y gives the valid correlation, so peers need no more."""
    A, x, kernel = problem(case, dtype, rng)
    y, (n,), (m,) = A(x), A.in_shape, A.out_shape
    size, threads = ducc0.fft.good_size(m, True), pi.backend_info().workers
    padded, taps = np.pad(y, [(0, 0), (0, size - m)]), np.pad(kernel[::-1], (0, size - len(kernel)))
    peers = convolution_peers(y, kernel[::-1].copy(), "valid") | {
        "ducc0": lambda: ducc0.fft.convolve_axis(padded, np.empty_like(padded), 1, taps, threads)[
            :, m - n : m
        ]
    }
    race(lambda: A.adjoint(y), peers, 3, copy_floor(y, x.size))


def test_one_small_call(race, dtype, rng):
    A, (x,), kernel = problem((1, 200, 60), dtype, rng)
    race(lambda: A(x), {"numpy.convolve": lambda: np.convolve(x, kernel)}, 1)


@pytest.mark.parametrize("case", LINES + VOLUMES, ids=label)
def test_numba_convolve(race, case, dtype, rng):
    A, x, kernel = problem(case, dtype, rng)
    peers = {name: peer for name, peer in convolution_peers(x, kernel).items() if "SciPy" in name}
    with pi.configure(backend="numba"):
        race(lambda: A(x), peers, 1)
