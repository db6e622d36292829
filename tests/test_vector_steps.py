"""Conjugate gradients on each form of their vector steps."""

import numpy as np
import pytest
import scipy.linalg

from pyinverse import linalg

from oracles import assert_close_normwise


@pytest.mark.parametrize("shape", [(50,), (1, 50), (3, 50), (20_000,), (2, 1, 20_000)])
@pytest.mark.parametrize("has_start", [False, True])
def test_against_a_banded_solve(dtype, rng, shape, has_start):
    diagonal = 3 + rng.random(shape[-1])
    b = rng.normal(size=shape).astype(dtype)

    def product(x):
        result = diagonal * x
        result[..., 1:] += x[..., :-1]
        result[..., :-1] += x[..., 1:]
        return result

    found = linalg.cg(product, b, lambda r: r / diagonal, x0=b if has_start else None)
    rows = b.reshape(-1, shape[-1]).astype(float)
    expected = scipy.linalg.solveh_banded([diagonal, np.ones(shape[-1])], rows.T, lower=True).T
    assert found.x.dtype == dtype
    assert found.residual.shape == shape[:-1]
    assert_close_normwise(found.x, expected.reshape(shape), 1e-4 if dtype == np.float32 else 1e-9)
