"""Our operators in PyLops's solvers, and SciPy's and PyLops's operators in ours."""

import numpy as np
import pylops
import pytest
import scipy.ndimage
import scipy.sparse
from pylops.optimization import leastsquares, sparsity
from scipy.sparse.linalg import LinearOperator

import pyinverse as pi

from oracles import convolution_matrix, run_python

SHAPE, KERNEL = (4, 5), np.array([[0.2, 0.4], [2, -0.3]])
DENSE = convolution_matrix(KERNEL, SHAPE)
SPIKES = np.eye(20)[7] - 2 * np.eye(20)[13]
DATA = DENSE @ SPIKES
WEIGHT = pylops.Diagonal(np.linspace(1, 2, 30))

SOLVERS = {
    "ista": lambda A: sparsity.ista(A, DATA, niter=30, eps=0.1),
    "fista": lambda A: sparsity.fista(A, DATA, niter=30, eps=0.1),
    "fista, columns": lambda A: sparsity.fista(A, np.outer(DATA, [1, 2]), niter=30),
    "fista, in a basis": lambda A: sparsity.fista(A.H, SPIKES, niter=9, SOp=0.3 * A),
    "omp": lambda A: sparsity.omp(A, DATA, niter_outer=2, normalizecols=True),
    "matching pursuit": lambda A: sparsity.omp(A, DATA, niter_outer=4, niter_inner=0),
    "irls of the model": lambda A: sparsity.irls(A, DATA, nouter=2, kind="model", epsI=1),
    "irls of the data": lambda A: sparsity.irls(A, DATA + 1, nouter=2, epsR=1, kind="data"),
    "irls of both": lambda A: sparsity.irls(A, DATA, nouter=2, kind="datamodel", epsI=1, epsR=1),
    "split Bregman": lambda A: sparsity.splitbregman(A, DATA, [A], niter_outer=3, epsRL1s=[0.1]),
    "normal equations": lambda A: leastsquares.normal_equations_inversion(
        A, DATA, [A], Weight=WEIGHT, epsI=0.1, epsRs=[0.2]
    ),
}


@pytest.mark.parametrize("name", SOLVERS)
def test_pylops_solves_as_with_its_own_matrix(name):
    found = SOLVERS[name](pi.Convolution(KERNEL, SHAPE))[0]
    expected = SOLVERS[name](pylops.MatrixMult(DENSE))[0]
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


def test_pylops_may_be_imported_later():
    code = """
        import numpy as np, pyinverse as pi
        A = pi.Diagonal([1, 2])
        import pylops
        print(pylops.irls(A, np.array([3.0, 4]), nouter=2, kind="data")[0].round(6))
    """
    assert run_python(code) == "[3. 2.]"


def test_products_across_libraries(rng):
    A, x = pi.Convolution(KERNEL, SHAPE), rng.normal(size=SHAPE)
    difference = pylops.FirstDerivative(SHAPE, axis=0)
    np.testing.assert_allclose((A @ difference)(x).ravel(), DENSE @ (difference @ x).ravel())
    weighted = pi.as_operator(WEIGHT @ A)
    np.testing.assert_allclose(weighted.to_dense(), WEIGHT.todense() @ DENSE)
    np.testing.assert_allclose(weighted.adjoint(DATA).ravel(), DENSE.T @ (WEIGHT @ DATA))


TAPS = [1, 4, 1]
SMOOTH = convolution_matrix(TAPS, 20, "same")


def along_last_axis(v):
    """Given a column of shape (n, 1), it would silently filter nothing."""
    return scipy.ndimage.convolve1d(v, TAPS, mode="constant")


def into_one_buffer(v, buffer=np.empty(20)):  # noqa: B008
    buffer[:] = np.convolve(v, TAPS, "same")
    v[:] = np.nan
    return buffer


def vectors_only(function):
    return LinearOperator((20, 20), function, function, dtype=float)


FOREIGN = {
    "along the last axis": vectors_only(along_last_axis),
    "into one buffer": vectors_only(into_one_buffer),
    "a sum of such": 0.5 * vectors_only(along_last_axis) + 0.5 * vectors_only(along_last_axis),
    "with matmat": LinearOperator((20, 20), SMOOTH.dot, SMOOTH.dot, SMOOTH.dot, float, SMOOTH.dot),
    "sparse": scipy.sparse.csr_array(SMOOTH),
    "pylops": pylops.FunctionOperator(along_last_axis, along_last_axis, 20),
    "pylops in 2-D": pylops.LinearOperator(pylops.MatrixMult(SMOOTH), dims=SHAPE, dimsd=SHAPE),
}
WHITE = pi.IsotropicCov(std=1)
WIENER = np.linalg.solve(SMOOTH @ SMOOTH + np.eye(20), SMOOTH)
USES = {
    "call": (lambda B, y: pi.as_operator(B)(y), SMOOTH),
    "adjoint": (lambda B, y: pi.as_operator(B).adjoint(y), SMOOTH),
    "cg": (lambda B, y: pi.linalg.cg(B, y, B).x, np.linalg.inv(SMOOTH)),
    "estimator": (lambda B, y: pi.LMMSE(B).fit_model(WHITE, WHITE).predict(y), WIENER),
    "regulariser": (
        lambda B, y: pi.Tikhonov.from_parameters(B, B).predict(y),
        np.linalg.inv(2 * SMOOTH),
    ),
    "reconstruct": (lambda B, y: pi.reconstruct(B, y, WHITE, WHITE).x, WIENER),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", FOREIGN)
def test_their_operators_work_here(rng, name, use):
    function, matrix = USES[use]
    y = rng.normal(size=(3, *getattr(FOREIGN[name], "dims", (20,))))
    expected = (y.reshape(3, 20) @ matrix).reshape(y.shape)
    np.testing.assert_allclose(function(FOREIGN[name], y), expected, rtol=1e-7, atol=1e-9)


def test_a_matrix_needs_no_transpose():
    first_two = LinearOperator((2, 3), lambda v: v[:2], dtype=float)
    assert np.array_equal(pi.as_operator(first_two).to_dense(), np.eye(2, 3))
