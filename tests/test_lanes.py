"""Short signals, which the native kernels give a lane each."""

import numpy as np
import pytest

import pyinverse as pi

from oracles import PAD_MODES, assert_close_normwise, convolve

pytestmark = pytest.mark.parametrize("method", ["direct", "fft"])


@pytest.mark.parametrize(
    ("n", "taps"), [(1, 1), (3, 2), (7, 12), (15, 3), (32, 9), (41, 23), (200, 60), (300, 250)]
)
def test_whole_and_partial_groups_of_lanes(kernels, dtype, method, rng, n, taps):
    x, h = rng.normal(size=(35, n)).astype(dtype), rng.normal(size=taps)
    cases = [("full", "zero"), *(("same", boundary) for boundary in PAD_MODES)]
    for mode, boundary in cases + [("valid", "zero")] * (taps <= n):
        found = pi.Convolution(h, n, mode, boundary, method=method)(x)
        assert_close_normwise(found, convolve(x, h, mode, boundary))


def test_a_result_does_not_depend_on_its_batch(kernels, dtype, method, rng):
    x = rng.normal(size=(3001, 90)).astype(dtype)
    A = pi.Convolution(rng.normal(size=40), 90, method=method)
    with pi.configure(workers=3):
        together = A(x)
    assert np.array_equal(A(x[5:]), together[5:])
    assert np.array_equal(A(x[-1]), together[-1])


@pytest.mark.parametrize("n", [3, 40])
def test_every_bad_sample_and_overflow_is_found(kernels, method, n):
    A = pi.Convolution([0, 2, 0], n, "same", method=method)
    for place in range(n):
        x = np.ones((19, n), np.float32)
        x[place % 19, place] = np.inf
        with pytest.raises(ValueError, match=rf"x\[{place % 19}, {place}\] is inf"):
            A(x)
        x[place % 19, place] = 3e38
        with pytest.raises(OverflowError):
            A(x)
