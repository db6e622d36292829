"""BLAS's threads are limited only for a while, and sharing rows changes no result."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import pyinverse as pi
from pyinverse.backends.blas import serial_blas, share_rows

from oracles import assert_close_normwise


def blas_threads():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    with serial_blas():  # It loads SciPy's library.
        pass
    with threadpool_limits(2, "blas"):
        yield


def test_overlapping_users_leave_the_threads_as_they_were(two_threads):
    entered, done = threading.Event(), threading.Event()

    def other_user():
        with serial_blas():
            entered.set()
            done.wait()

    other = threading.Thread(target=other_user)
    with serial_blas():
        other.start()
        entered.wait()
        meanwhile = blas_threads()
    done.set()
    other.join()
    assert 1 in meanwhile
    assert blas_threads() == {2}


def test_another_thread_can_set_its_own_limit_afterwards():
    def threads_within_limit():
        with threadpool_limits(3, "blas"):
            return blas_threads()

    with serial_blas():
        pass
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(threads_within_limit).result() == {3}


def test_an_error_restores_them_and_large_matrices_keep_them(two_threads):
    with pytest.raises(ZeroDivisionError), serial_blas():
        _ = 1 / 0
    with serial_blas(order=5000):
        assert blas_threads() == {2}


@pytest.mark.parametrize("count", [0, 5, 29, 30, 101])
def test_shared_rows_are_each_taken_once(count):
    with pi.configure(workers=3):
        parts = share_rows(lambda rows: np.arange(count)[rows], count, 10)
    assert len(parts) == (3 if count >= 30 else 1)
    assert np.array_equal(np.concatenate(parts), np.arange(count))


@pytest.mark.parametrize("offset", [0, 1e4])
def test_a_shared_fit_and_prediction_are_least_squares(rng, offset):
    X = offset + rng.normal(size=(12_000, 100))
    Y = X + rng.normal(size=X.shape)
    with pi.configure(workers=2):
        fitted = pi.LMMSE(np.eye(100), moments="empirical", shrinkage=0).fit(Y, X)
        found = fitted.predict(Y)
    centred = Y - Y.mean(axis=0)
    expected = centred @ np.linalg.lstsq(centred, X - X.mean(axis=0))[0]
    assert_close_normwise(found - X.mean(axis=0), expected, 1e-8)
