"""One small call of each kernel and solver, where checks and planning are most of the time."""

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.sparse.linalg
from test_linalg import definite

import pyinverse as pi
from pyinverse import linalg

orders = pytest.mark.parametrize("n", [4, 30])


@pytest.mark.parametrize(("n", "taps"), [(20, 3), (200, 60)])
def test_tiny_convolution(race, n, taps, dtype, rng):
    x, kernel = rng.standard_normal(n, dtype), rng.standard_normal(taps, dtype)
    A = pi.Convolution(kernel, n)
    race(lambda: A(x), {"NumPy": lambda: np.convolve(x, kernel)}, 1)


def test_tiny_image(race, dtype, rng):
    x, kernel = rng.standard_normal((8, 8), dtype), rng.standard_normal((3, 3), dtype)
    A = pi.Convolution(kernel, x.shape)
    race(lambda: A(x), {"SciPy": lambda: scipy.signal.convolve2d(x, kernel)}, 1)


@orders
def test_tiny_cholesky(race, n, dtype, rng):
    a, b = definite(rng, dtype, n), rng.standard_normal(n, dtype)
    peers = {
        "NumPy": lambda: np.linalg.solve(a, b),
        "SciPy": lambda: scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), b),
    }
    race(lambda: linalg.cholesky(a).solve(b), peers, 1)


@orders
def test_tiny_banded(race, n, dtype, rng):
    ab, b = rng.random((3, n), dtype), rng.standard_normal(n, dtype)
    ab[0] = 5
    peer = {"SciPy": lambda: scipy.linalg.solveh_banded(ab, b, lower=True)}
    race(lambda: linalg.cholesky_banded(ab).solve(b), peer, 1)


@orders
@pytest.mark.parametrize("kind", ["symmetric", "general"])
def test_tiny_sylvester(race, kind, n, dtype, rng):
    a, b, q = definite(rng, dtype, 3, n)
    if kind == "general":
        a += np.triu(a) / 4
        b += np.triu(b) / 4
    peer = {"SciPy": lambda: scipy.linalg.solve_sylvester(a, b, q)}
    race(lambda: linalg.solve_sylvester(a, b, q), peer, 1)


@pytest.mark.parametrize("n", [4, 30, 200])
def test_tiny_toeplitz(race, n, dtype, rng):
    column = (1 / (1 + np.arange(n) / 4) + (np.arange(n) == 0)).astype(dtype)
    b = rng.standard_normal(n, dtype)
    peer = {"SciPy": lambda: scipy.linalg.solve_toeplitz(column, b)}
    race(lambda: pi.Toeplitz(column).solve(b), peer, 1)


@orders
def test_tiny_cg(race, n, dtype, rng):
    a, b = definite(rng, dtype, n), rng.standard_normal(n, dtype)
    rtol = 1e-5 if dtype == np.float32 else 1e-10
    peer = {"SciPy": lambda: scipy.sparse.linalg.cg(a, b, rtol=rtol)[0]}
    race(lambda: linalg.cg(a, b, rtol=rtol).x, peer, 1, tolerance=100 * rtol)


def test_tiny_prediction(race, dtype, rng):
    X, Y = rng.standard_normal((2, 100, 20))
    fitted = pi.LMMSE(np.eye(20)).fit(X + Y, X)
    W, b, y = (array.astype(dtype) for array in (fitted.coef_, fitted.intercept_, Y[0]))
    race(lambda: fitted.predict(y), {"NumPy": lambda: W @ y + b}, 1)
