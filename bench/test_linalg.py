import numpy as np
import pytest
import scipy.linalg
import torch

import pyinverse as pi
from pyinverse import linalg

backends = pytest.mark.parametrize("backend", ["native", "numba"])


@pytest.fixture
def target(backend):
    """Numba need only draw level."""
    with pi.configure(backend=backend):
        yield (lambda ratio: ratio) if backend == "native" else (lambda ratio: 1)


def definite(rng, dtype, *shape):
    root = rng.standard_normal((*shape, shape[-1]), dtype)
    return root @ root.mT / dtype(shape[-1]) + np.eye(shape[-1], dtype=dtype)


@backends
@pytest.mark.parametrize(("count", "n"), [(100_000, 10), (20_000, 32), (3000, 57)])
def test_small_cholesky(race, target, count, n, dtype, rng):
    a, b = definite(rng, dtype, count, n), rng.standard_normal((count, n), dtype)
    matrices, columns = torch.from_numpy(a), torch.from_numpy(b[..., None])
    peers = {
        "NumPy": lambda: np.linalg.solve(a, b[..., None])[..., 0],
        "torch": lambda: torch.cholesky_solve(columns, torch.linalg.cholesky(matrices))[..., 0],
        "torch LU": lambda: torch.linalg.solve(matrices, columns)[..., 0],
    }
    race(lambda: linalg.cholesky(a).solve(b), peers, target(3))


def test_large_cholesky(race, dtype, rng):
    a, b = definite(rng, dtype, 3000), rng.standard_normal(3000, dtype)
    peers = {"SciPy": lambda: scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), b)}
    race(lambda: linalg.cholesky(a).solve(b), peers, 1)


@backends
def test_banded_solve(race, target, dtype, rng):
    ab, b = rng.random((33, 65536), dtype), rng.standard_normal((256, 65536), dtype)
    ab[0] = 70
    ours, theirs = linalg.cholesky_banded(ab), scipy.linalg.cholesky_banded(ab, lower=True)
    peer = {"SciPy": lambda: scipy.linalg.cho_solve_banded((theirs, True), b.T, False, False).T}
    race(lambda: ours.solve(b), peer, target(6))


@pytest.mark.parametrize("n", [500, 1500])
@pytest.mark.parametrize("equation", ["sylvester", "lyapunov"])
def test_symmetric(race, equation, n, dtype, rng):
    a, b, q = definite(rng, dtype, 3, n)
    if equation == "sylvester":
        peer = {"SciPy": lambda: scipy.linalg.solve_sylvester(a, b, q)}
        race(lambda: linalg.solve_sylvester(a, b, q), peer, 8)
    else:
        peer = {"SciPy": lambda: scipy.linalg.solve_continuous_lyapunov(a, q)}
        race(lambda: linalg.solve_lyapunov(a, q), peer, 8)


def test_general_sylvester(race, dtype, rng):
    a, b, q = rng.standard_normal((3, 1500, 1500), dtype) + 100 * np.eye(1500, dtype=dtype)
    peer = {"SciPy": lambda: scipy.linalg.solve_sylvester(a, b, q)}
    race(lambda: linalg.solve_sylvester(a, b, q), peer, 1.5)


@backends
def test_many_symmetric_sylvester(race, target, dtype, rng):
    a, b, q = definite(rng, dtype, 3, 10_000, 16)
    peer = {"SciPy": lambda: scipy.linalg.solve_sylvester(a, b, q)}
    race(lambda: linalg.solve_sylvester(a, b, q), peer, target(8))


@backends
def test_toeplitz_with_setup(race, target, dtype, rng):
    lags = np.arange(4096)
    column = (1 / (1 + lags / 4) + (lags == 0)).astype(dtype)
    b = rng.standard_normal((64, 4096), dtype)

    def dense():
        factor = scipy.linalg.cho_factor(scipy.linalg.toeplitz(column).T, False, True, False)
        return scipy.linalg.cho_solve(factor, b.T, check_finite=False).T

    peers = {"Levinson": lambda: scipy.linalg.solve_toeplitz(column, b.T).T, "dense": dense}
    race(lambda: pi.Toeplitz(column).solve(b), peers, target(30))
