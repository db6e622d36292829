"""Every operator, on every back end, instruction set and type, against a dense matrix."""

import functools
import importlib.util
import itertools
import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import pyinverse as pi

from oracles import PAD_MODES, assert_close, assert_close_normwise, convolution_matrix


def convolutions(rng):
    shapes = [
        ((37,), (6,)),
        ((150,), (41,)),
        ((3,), (8,)),
        ((9, 21), (4, 5)),
        ((5, 4, 7), (2, 3, 4)),
    ]
    for (shape, taps), mode, boundary, method in itertools.product(
        shapes, ["full", "same", "valid"], PAD_MODES, ["direct", "fft"]
    ):
        if mode != "valid" or taps <= shape:
            kernel = rng.normal(size=taps)
            yield (
                f"convolution-{shape}-{mode}-{boundary}-{method}",
                pi.Convolution(kernel, shape, mode, boundary, method=method),
                convolution_matrix(kernel, shape, mode, boundary),
            )
    kernel = rng.normal(size=(4, 3))
    for origin, index in [("causal", (0, 0)), (2, (2, 2)), ((3, 0), (3, 0))]:
        yield (
            f"origin-{origin}",
            pi.Convolution(kernel, (6, 5), "same", "reflect", origin),
            convolution_matrix(kernel, (6, 5), "same", "reflect", index),
        )
    echo = np.zeros(90)
    echo[[3, 11, 19, 60]] = 1, -2, 3, 4
    yield "sparse-kernel", pi.Convolution(echo, 100), convolution_matrix(echo, 100)
    yield "zero-kernel", pi.Convolution([0, 0], 4), np.zeros((5, 4))


def others(rng):
    for m, n in [(1, 1), (7, 7), (90, 200), (200, 33)]:
        column, row = rng.normal(size=m), rng.normal(size=n)
        yield f"toeplitz-{m}x{n}", pi.Toeplitz(column, row), scipy.linalg.toeplitz(column, row)
    band = np.array([0, 0, 2.0, 1, 0, 0])
    yield "toeplitz-band", pi.Toeplitz(band, 0 * band), scipy.linalg.toeplitz(band, 0 * band)
    yield "toeplitz-symmetric", pi.Toeplitz(column), scipy.linalg.toeplitz(column)
    a, d, keep = rng.normal(size=(5, 12)), rng.normal(size=(3, 4)), rng.random((3, 4)) < 0.6
    selection = np.eye(12)[keep.ravel()]
    yield "matrix", pi.Matrix(a), a
    yield "array", pi.as_operator(a.tolist()), a
    yield "diagonal", pi.Diagonal(d), np.diag(d.ravel())
    yield "identity", pi.Identity((3, 4)), np.eye(12)
    yield "mask", pi.Mask(keep), selection
    yield "sparse", pi.as_operator(scipy.sparse.coo_array(a)), a
    yield "scipy", pi.as_operator(scipy.sparse.linalg.aslinearoperator(a)), a
    if importlib.util.find_spec("pylops"):
        derivative = importlib.import_module("pylops").FirstDerivative((3, 4), axis=1)
        yield "pylops", pi.as_operator(derivative), derivative.todense()
    blur = pi.Convolution(d, (3, 4), "same")
    dense_blur = convolution_matrix(d, (3, 4), "same")
    yield "product", pi.Mask(keep) @ blur @ pi.Diagonal(d), selection @ dense_blur * d.ravel()
    yield "flat-joint", pi.Matrix(a) @ blur, a @ dense_blur
    yield "scaled", -2.5 * blur, -2.5 * dense_blur
    yield "sum", blur - pi.Matrix(a.T @ a), dense_blur - a.T @ a
    yield "reshaped", pi.as_operator(a, (3, 4)), a
    yield "transpose", (pi.Mask(keep) @ blur).T, (selection @ dense_blur).T


_rng = np.random.default_rng(1)
REGISTRY = {name: pair for name, *pair in [*convolutions(_rng), *others(_rng)]}
# The cost model picks their method.
MAY_TAKE_AN_FFT = (
    "origin",
    "sparse-k",
    "toeplitz",
    "product",
    "flat",
    "scaled",
    "sum",
    "transpose",
)


@functools.cache
def magnitudes(name):
    """Each entry's size. Where a boundary folds taps together, it is the sum of theirs."""
    A, dense = REGISTRY[name]
    if isinstance(A, pi.Convolution):
        return convolution_matrix(abs(A.kernel), A.in_shape, A.mode, A.boundary, A.origin)
    return abs(dense)


def assert_product(name, found, rows, transposed):
    """Only an FFT may spread the rounding error of large entries over small ones."""
    matrix, sizes = (m if transposed else m.T for m in (REGISTRY[name][1], magnitudes(name)))
    if name.endswith("-fft") or name.startswith(MAY_TAKE_AN_FFT):
        assert_close_normwise(found, rows @ matrix)
    else:
        assert_close(found, rows @ matrix, terms=abs(rows) @ sizes)


def test_every_operator_matches_its_matrix(kernels, dtype, rng, subtests):
    for name, (A, _) in REGISTRY.items():
        with subtests.test(name):
            for apply, transposed, takes, gives in [
                (A, False, A.in_shape, A.out_shape),
                (A.adjoint, True, A.out_shape, A.in_shape),
            ]:
                x = rng.normal(size=(2, 3, *takes)).astype(dtype)
                result = apply(x)
                assert result.dtype == dtype
                assert result.shape == (2, 3, *gives)
                assert_product(name, result.reshape(6, -1), x.reshape(6, -1), transposed)
                assert apply(x[:0]).shape == (0, 3, *gives)


@pytest.mark.parametrize("name", REGISTRY)
def test_other_forms(name, rng):
    A, dense = REGISTRY[name]
    if isinstance(A, pi.Convolution | pi.Toeplitz) or not name.startswith(MAY_TAKE_AN_FFT):
        assert_close(A.to_dense(), dense, terms=magnitudes(name))
    else:
        assert_close_normwise(A.to_dense(), dense)
    x, y = rng.normal(size=(A.shape[1], 3)), rng.normal(size=(A.shape[0], 3))
    wrapped = A.to_scipy()
    assert_product(name, (wrapped @ x).T, x.T, False)
    assert_product(name, wrapped.rmatvec(y[:, 0]), y[:, 0], True)
    assert_product(name, y.T @ A, y.T, True)
    if name != "pylops":  # PyLops's own operators do not pickle.
        assert_product(name, (pickle.loads(pickle.dumps(A)) @ x).T, x.T, False)


@pytest.mark.parametrize("name", [name for name in REGISTRY if name != "mask"])
def test_nan_is_named(name, backend):
    A, _ = REGISTRY[name]
    y = np.ones((3, *A.out_shape))
    y[2].flat[-1] = np.inf
    with pytest.raises(ValueError, match=r"y must be finite, but y\[2, .*\] is inf"):
        A.adjoint(y)
    x = np.ones((3, *A.in_shape))
    x[1].flat[0] = np.nan
    with pytest.raises(ValueError, match=r"x must be finite, but x\[1, 0.*\] is nan"):
        A(x)


def test_mask_drops_missing_samples():
    y = np.array([1.0, np.nan, 3.0])
    assert pi.Mask(~np.isnan(y))(y).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: pi.Convolution([1], 4, mode="circular"), ValueError, "mode must be one of"),
        (lambda: pi.Convolution([1, 2], 4, origin=2), ValueError, "not the index of a tap"),
        (lambda: pi.Convolution([], 4), ValueError, "kernel is empty"),
        (lambda: pi.Convolution([1], (4, 4)), ValueError, "needs an axis"),
        (lambda: pi.Convolution([1], 4.0), TypeError, "must be an integer"),
        (lambda: pi.Convolution([np.nan], 4), ValueError, r"kernel\[0\] is nan"),
        (lambda: pi.Convolution([1], 4)(np.ones((4, 3))), ValueError, "Signal axes come last"),
        (lambda: pi.Convolution([[1], [2]], 4)(np.ones((3, 4))), ValueError, "do not broadcast"),
        (lambda: pi.Convolution([1], 10**6).to_dense(), MemoryError, "GB"),
        (lambda: pi.Convolution([9], 1)(np.float32([1e38])), OverflowError, "float32"),
        (lambda: pi.Identity(2)(["a", "b"]), TypeError, "real numbers"),
        (lambda: pi.Identity(2)(np.ma.masked_equal([1, 2], 2)), ValueError, "masked entries"),
        (lambda: pi.Identity(2)([1, 2], out=np.ones(3)), ValueError, "out must be float64"),
        (lambda: pi.Identity(2) @ pi.Identity(3), ValueError, "Cannot compose"),
        (lambda: pi.Identity(2) + pi.Identity(3), ValueError, "Cannot add"),
        (lambda: np.nan * pi.Identity(2), ValueError, "factor must be finite"),
        (lambda: pi.as_operator(np.eye(4), (2, 3)), ValueError, "does not fit"),
        (lambda: pi.Identity(2)(np.array([1, "2"], object)), TypeError, "not text"),
        (lambda: pi.Identity(2)([1, None]), TypeError, "real numbers"),
        (lambda: pi.Mask([0, 2, 5]), ValueError, "boolean"),
        (lambda: pi.as_operator([1, 2, 3]), ValueError, "use Convolution"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make()
