import numpy as np
import pytest

import pyinverse as pi
from pyinverse.backends.threads import map_rows


@pytest.mark.parametrize("shape", [(1, 9), (7, 100_001), (300_007,), (0, 5)])
def test_threads_give_what_one_call_does(rng, dtype, shape):
    def largest(rows):
        return rows.max(axis=tuple(range(1, rows.ndim)))

    values = rng.normal(size=shape).astype(dtype)
    with pi.configure(workers=3):
        found = map_rows(largest, values, nanoseconds=10)
    np.testing.assert_array_equal(found, largest(values), strict=True)
