"""One small array takes a shortcut. It must behave as a batch of one does, which takes none."""

import pickle

import numpy as np
import pytest

import pyinverse as pi
from pyinverse.backends.lone import largest_magnitude

from oracles import assert_close_normwise

N = 12


def fitted():
    X, noise = np.random.default_rng(0).normal(size=(2, 200, N))
    return pi.LMMSE(np.eye(N)).fit(0.01 * (X + noise), X + 1)


CALLS = {
    "convolution": lambda: pi.Convolution([30, 20, 10], N),
    "fft": lambda: pi.Convolution(np.arange(1, 40), N, "same", "wrap", method="fft"),
    "adjoint": lambda: pi.Convolution([30, 20, 10], N - 2).adjoint,
    "margins": lambda: pi.Convolution([30, 20, 10], N, "same", "reflect").adjoint,
    "toeplitz": lambda: pi.Toeplitz(10 + np.arange(N)),
    "cholesky": lambda: pi.linalg.cholesky((np.eye(N) + 0.1) / 100).solve,
    "predict": lambda: fitted().predict,
}
calls = pytest.mark.parametrize("name", CALLS)


@calls
def test_any_kind_of_array_gives_the_batchs_answer(backend, rng, dtype, name):
    call = CALLS[name]()
    x = rng.normal(size=N).astype(dtype)
    expected = call(x[None])[0]
    swapped = x.astype(x.dtype.newbyteorder())
    unaligned = np.frombuffer(b"\0" + x.tobytes(), dtype, offset=1)
    for given in (x, np.repeat(x, 2)[::2], swapped, unaligned, np.ma.array(x), x):
        found = call(given)
        assert type(found) is np.ndarray
        assert found.dtype == dtype
        assert_close_normwise(found, expected, 10 * np.finfo(dtype).eps)
    assert_close_normwise(pickle.loads(pickle.dumps(call))(x), expected, 10 * np.finfo(dtype).eps)


@calls
def test_errors_are_those_of_the_general_path(name):
    call = CALLS[name]()
    x = np.ones(N)
    call(x)
    with pytest.raises(ValueError, match="last axes"):
        call(np.ones(N + 1))
    with pytest.raises(OverflowError):
        call(1e308 * x)
    with pytest.raises(ValueError, match="is masked"):
        call(np.ma.masked_equal(np.arange(N, dtype=float), 3))
    x[5] = np.nan
    with pytest.raises(ValueError, match=r"\[5\] is nan"):
        call(x)


def test_a_new_fit_replaces_the_shortcut(rng):
    estimator, y = fitted(), rng.normal(size=N)
    estimator.predict(y)
    estimator.partial_fit(*rng.normal(size=(2, 500, N)))
    assert_close_normwise(estimator.predict(y), estimator.coef_ @ y + estimator.intercept_, 1e-12)


def test_a_subclass_keeps_its_own_rows():
    class Doubled(pi.Convolution):
        def forward_rows(self, x, out, members):
            return super().forward_rows(2 * x, out, members)

    assert Doubled([1, 1], 2)(np.ones(2)).tolist() == [2, 4, 2]


@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf, -np.inf])
def test_largest_magnitude(backend, rng, dtype, bad):
    values = rng.normal(size=(5, 7)).astype(dtype)
    for view in (values, -values, values.T):
        assert largest_magnitude(view) == abs(values).max()
    values[3, 2] = bad
    assert not np.isfinite(largest_magnitude(values))
