"""The stand-in for CuPy allows no more than CuPy does. None of this needs the CUDA kernels."""

import functools
import inspect
import re
import sys

import numpy as np
import pytest

import pyinverse as pi

import fake_cupy


@pytest.fixture
def cupy(monkeypatch):
    for name, module in fake_cupy.modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    return sys.modules["cupy"]


def parameters_of(function):
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:  # Cython puts the signature in the docstring's first line.
        return set(re.findall(r"\w+", function.__doc__.splitlines()[0]))


def test_it_claims_only_what_cupy_has():
    real = pytest.importorskip("cupy", exc_type=ImportError)
    for owner, table in [(real, fake_cupy.FUNCTIONS), (real.ndarray, fake_cupy.METHODS)]:
        for name, claimed in table.items():
            function = functools.reduce(getattr, name.split("."), owner)
            assert set(claimed.split()) <= parameters_of(function), name
    assert all(hasattr(real.ndarray, name) for name in fake_cupy.ATTRIBUTES)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.full(3, 1.0, like=x),
        lambda x: np.eye(3, like=x),
        lambda x: np.take(x, 0, mode="clip"),
        lambda x: x.max(initial=0),
    ],
)
def test_it_refuses_keywords_that_cupy_lacks(cupy, call):
    with pytest.raises(TypeError, match="unexpected keyword"):
        call(cupy.asarray(np.ones(3)))


def test_an_estimator_fits_on_the_device(cupy, rng):
    Y, X = rng.normal(size=(2, 50, 3))
    fitted = pi.LMMSE(np.eye(3), "empirical", 0).fit(cupy.asarray(Y), cupy.asarray(X))
    expected = np.linalg.lstsq(Y - Y.mean(0), X - X.mean(0))[0].T
    np.testing.assert_allclose(fitted.coef_, expected, rtol=1e-10)
