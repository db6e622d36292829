"""Batches so large that kernels check and store them."""

import numpy as np
import pytest

import pyinverse as pi
from pyinverse.backends.batch import ThreadedBatch, as_batch

SHAPE = (600, 500)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_the_first_bad_sample_is_named(backend, dtype, bad):
    Y = np.ones(SHAPE, dtype)
    Y[417, 3] = Y[590, 0] = bad
    with pytest.raises(ValueError, match=r"Y\[417, 3\] is"):
        pi.deconvolve(Y, [1, 0.5], axes=-1)


def test_samples_whose_sum_overflows_are_finite(backend):
    assert as_batch(np.full(SHAPE, 3e38, np.float32), "Y", (500,)).count == 600


@pytest.mark.parametrize("kind", ["<f4", ">f8", "i2"])
@pytest.mark.parametrize("shape", [SHAPE, (2, 3, 4, 25, 500)])
def test_signals_are_stored_whatever_the_layout(backend, rng, kind, shape):
    Y = rng.integers(99, size=shape).astype(kind)
    batch = as_batch(Y, "Y", (500,))
    assert isinstance(batch, ThreadedBatch)
    for out in (None, np.empty(shape[::-1], batch.dtype).T):
        assert np.array_equal(batch.signals(lambda y, first: y[:, ::-1], (500,), out), Y[..., ::-1])
