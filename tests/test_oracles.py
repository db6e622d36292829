"""The comparisons that the other tests rely on catch what they claim to."""

import numpy as np
import pytest

from oracles import assert_close, assert_close_normwise


def test_a_small_entry_is_not_hidden():
    found, expected = [1e6, 2e-9], [1e6, 1e-9]
    assert_close_normwise(found, expected)
    with pytest.raises(AssertionError, match="1 of 2 entries"):
        assert_close(found, expected)


def test_terms_allow_for_cancellation_but_never_beyond_the_largest_entry():
    assert_close([1, 1e-16], [1, 0], terms=[1, 1])
    with pytest.raises(AssertionError):
        assert_close([1, 1e-12], [1, 0], terms=[1, 1e6])


@pytest.mark.parametrize("compare", [assert_close, assert_close_normwise])
def test_nan_is_never_close(compare):
    with pytest.raises(AssertionError):
        compare(np.nan, np.nan)
