import pickle

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import pyinverse as pi
from pyinverse import linalg

from oracles import assert_close, assert_close_normwise


def definite(rng, *shape):
    root = rng.normal(size=(*shape, 2 * shape[-1] + 2))
    return root @ root.mT / root.shape[-1] + np.eye(shape[-1])


def solve(a, b):
    return np.linalg.solve(a.astype(float), b[..., None].astype(float))[..., 0]


@pytest.mark.parametrize(
    "shape", [(1,), (7,), (40,), (33, 1), (17, 3), (2, 19, 10), (5, 33), (2, 150)]
)
def test_cholesky(kernels, dtype, rng, shape):
    a = definite(rng, *shape).astype(dtype)
    factor = pickle.loads(pickle.dumps(linalg.cholesky(a)))
    assert_close_normwise(factor.L, np.linalg.cholesky(a.astype(float)))
    assert_close(factor.logdet(), np.linalg.slogdet(a.astype(float)).logabsdet)
    for batch in [shape[:-1], (), (3, *shape[:-1])]:
        b = rng.normal(size=(*batch, shape[-1])).astype(dtype)
        assert factor.solve(b).dtype == dtype
        assert_close_normwise(factor.solve(b), solve(a, b))


def test_cholesky_across_chunks_and_types(backend, rng):
    a = np.asfortranarray(definite(rng, 3, 3001, 13))
    b = rng.normal(size=(3, 1, 13)).astype(np.float32)
    assert_close(linalg.cholesky(a).solve(b), solve(a, b))
    assert linalg.cholesky(a[:, :0]).solve(b).shape == (3, 0, 13)


@pytest.mark.parametrize("n", [2, 150])
def test_cholesky_names_the_bad_matrix(kernels, rng, n):
    for spoil, message in [
        (lambda a: a.fill(0.1), r"a\[1, 2\] is not positive definite"),
        (lambda a: np.negative(a, out=a), r"a\[1, 2\] is not positive definite"),
        (lambda a: a[0, 1:].fill(5), r"a\[1, 2\] is not symmetric"),
        (lambda a: a[0, 1:].fill(np.nan), r"a\[1, 2, 0, 1\] is nan"),
        (lambda a: a[1, 1:2].fill(np.inf), r"a\[1, 2, 1, 1\] is inf"),
    ]:
        a = definite(rng, 2, 3, n)
        spoil(a[1, 2])
        with pytest.raises(ValueError, match=message):
            linalg.cholesky(a)


@given(st.integers(1, 400), st.integers(1, 90), st.integers(1, 40), st.booleans())
def test_banded(kernels, dtype, n, bands, rows, many):
    rng = np.random.default_rng(n)
    ab = rng.uniform(-1, 1, size=(*[rows] * many, bands, n)).astype(dtype)
    ab[..., 0, :] = 3 * bands
    b = rng.normal(size=(rows, n)).astype(dtype)
    reference = scipy.linalg.cholesky_banded(ab[..., :n, :].astype(float), lower=True)
    each = np.broadcast_to(reference, (rows, *reference.shape[-2:]))
    expected = [scipy.linalg.cho_solve_banded((c, True), r) for c, r in zip(each, b, strict=True)]
    factor = linalg.cholesky_banded(ab)
    assert_close_normwise(factor.solve(b), expected)
    assert_close(factor.logdet(), 2 * np.log(reference[..., 0, :]).sum(axis=-1))


def test_banded_errors(backend):
    ab = np.tile([[2.0, 2, 2], [1, 1, np.nan]], (4, 1, 1))
    with pytest.raises(ValueError, match=r"b\[5, 1\] is nan"):
        linalg.cholesky_banded(ab[0]).solve(np.where(np.arange(18) == 16, np.nan, 1).reshape(6, 3))
    ab[2, 1, 0] = 3
    with pytest.raises(linalg.LinAlgError, match=r"ab\[2\] is not positive definite"):
        linalg.cholesky_banded(ab)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize(
    ("batch", "m", "n"), [((), 1, 1), ((), 131, 70), ((19,), 16, 5), ((2, 3), 4, 40)]
)
@pytest.mark.parametrize("units", [1e-8, 1e8])
def test_sylvester_and_lyapunov(kernels, dtype, rng, symmetric, batch, m, n, units):
    a, b = definite(rng, *batch, m), definite(rng, *batch[-1:], n)
    if not symmetric:
        a, b = a + rng.normal(size=a.shape) / m, b + rng.normal(size=b.shape) / n
    a, b = (units * a).astype(dtype), (units * b).astype(dtype)
    x, square = rng.normal(size=(*batch, m, n)), rng.normal(size=(*batch, m, m))
    solution = linalg.solve_sylvester(a, b, (a @ x + x @ b).astype(dtype))
    assert solution.dtype == dtype
    assert_close_normwise(solution, x)
    assert_close_normwise(
        linalg.solve_lyapunov(a, (a @ square + square @ a.mT).astype(dtype)), square
    )


@pytest.mark.parametrize("symmetric", [True, False])
def test_sylvester_with_shared_coefficients(backend, rng, symmetric):
    a = definite(rng, 5) + (not symmetric) * np.tri(5)
    q = rng.normal(size=(7, 5, 5))
    assert_close_normwise(
        linalg.solve_sylvester(a, a, q), [scipy.linalg.solve_sylvester(a, a, x) for x in q]
    )


def test_singular_equations(backend, rng):
    with pytest.raises(linalg.LinAlgError, match="The equation is singular"):
        linalg.solve_lyapunov(np.diag([1.0, 0]), np.eye(2))
    basis = rng.normal(size=(4, 4))
    nilpotent = basis @ np.eye(4, k=1) @ np.linalg.inv(basis)
    for bad in [np.diag([1.0, -1, 2, 3]), np.triu(np.ones((4, 4))) * [1, -1, 2, 3], nilpotent]:
        a = definite(rng, 6, 4)
        a[4] = bad
        with pytest.raises(linalg.LinAlgError, match=r"The equation\[4\] is singular"):
            linalg.solve_sylvester(a, a, np.eye(4))


def test_levinson_breakdown(kernels):
    assert_close(pi.Toeplitz([1e-17, 1, 0.5]).solve([3.5, 4, 2.5]), [1, 2, 3])
    assert_close(pi.Toeplitz([0, 1]).solve([1, 2]), [2, 1])
    long, x = pi.Toeplitz(np.pad([1e-17, 1, 0.5], (0, 300))), np.arange(303.0)
    assert_close_normwise(long.solve(long(x)), x, 1e-10)


@pytest.mark.parametrize("kind", ["definite", "smooth", "indefinite", "general"])
@pytest.mark.parametrize("n", [1, 2, 37, 500])
def test_toeplitz_solve(backend, dtype, rng, kind, n):
    lags = np.arange(n)
    column, row = {
        "definite": (0.9**lags, None),
        "smooth": (np.exp(-((lags / 8) ** 2)) + 1e-8 * (lags == 0), None),
        "indefinite": (rng.normal(size=n), None),
        "general": rng.normal(size=(2, n)),
    }[kind]
    T, b = pi.Toeplitz(1e-8 * column, row if row is None else 1e-8 * row), rng.normal(size=(3, n))
    x, dense = T.solve(b.astype(dtype)), T.to_dense()
    assert x.dtype == dtype
    scale = np.abs(dense).sum(axis=1).max() * np.abs(x).max()
    assert np.abs(x @ dense.T - b).max() < 100 * np.finfo(dtype).eps * scale


@pytest.mark.parametrize("row_decay", [0.95, -0.5])
def test_long_toeplitz_solve(rng, row_decay):
    lags = np.arange(300_000)
    T, x = pi.Toeplitz(0.95**lags, row_decay**lags), rng.normal(size=len(lags))
    assert_close_normwise(T.solve(T(x)), x, 1e-11)


@pytest.mark.parametrize("column", [[1, 1, 1], [0, 0], [0, 1, 0], np.cos(np.arange(20))])
def test_singular_toeplitz(column):
    with pytest.raises(linalg.LinAlgError, match="singular"):
        pi.Toeplitz(column).solve(np.ones(len(column)))


def test_conjugate_gradients(dtype, rng):
    weights = np.logspace(0, 3, 30)
    a = definite(rng, 30) * weights * weights[:, None]
    b = (rng.normal(size=(4, 30)) * weights * [[1e-20], [0], [1], [1e20]]).astype(dtype)
    result = linalg.cg(pi.Matrix(a), b, pi.Diagonal(weights**-2))
    assert result.converged
    assert result.iterations < 30
    for x, expected in zip(result.x, solve(a, b), strict=True):
        assert_close_normwise(x, expected, 1e-3 if dtype == np.float32 else 1e-8)


def test_conjugate_gradients_reports_failure(rng):
    with pytest.warns(pi.ConvergenceWarning, match="after 2 iterations"):
        assert not linalg.cg(definite(rng, 30), np.ones(30), max_iterations=2).converged
    with pytest.raises(linalg.LinAlgError, match=r"broke down on b\[1\]"):
        linalg.cg(np.diag([1.0, -1]), np.eye(2))


@pytest.mark.parametrize("pole", [0.5, 0.999, 1 - 1e-9])
@pytest.mark.parametrize("n", [1, 5, 200])
def test_a_lone_toeplitz_solve_leaves_only_rounding(backend, rng, n, pole):
    matrix = pi.Toeplitz(pole ** np.arange(n))
    b = rng.normal(size=n)
    x = matrix.solve(b)
    dense = matrix.to_dense()
    assert abs(dense @ x - b).max() <= 1e-14 * abs(dense).sum(axis=1).max() * abs(x).max()
