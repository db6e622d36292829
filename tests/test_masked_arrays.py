"""What a mask hides is never used as data."""

import collections

import dask.array
import numpy as np
import pytest

import pyinverse as pi
from pyinverse.arrays import split_masked

A = pi.Convolution([1, 2], 3, "same")
WHOLE = np.array([1.0, 2, 3])
GAPPED = np.ma.masked_equal([4.0, -99, 6], -99)


class Variable:
    """Gives a masked array when it is read, as a netCDF variable does."""

    def __array__(self, dtype=None, copy=None):
        return np.ma.stack([WHOLE, GAPPED])


FORMS = {
    "array": np.ma.stack([WHOLE, GAPPED]),
    "list": [WHOLE, GAPPED],
    "tuple with a list": ([1, 2, 3], GAPPED),
    "deque": collections.deque([WHOLE, GAPPED]),
    "masked constant": [[1, 2, 3], [4, np.ma.masked, 6]],
    "variable": Variable(),
}


@pytest.mark.parametrize("form", FORMS)
def test_split(form):
    data, keep = split_masked(FORMS[form], "Y")
    assert type(data) is np.ndarray
    assert data.tolist() == [[1, 2, 3], [4, 0, 6]]
    assert keep.tolist() == [[True, True, True], [True, False, True]]


def test_split_keeps_type_and_depth():
    data, keep = split_masked([[GAPPED.astype(np.float32)]] * 2, "Y")
    assert data.dtype == np.float32
    assert keep.tolist() == [[[True, False, True]]] * 2


@pytest.mark.parametrize("values", [WHOLE, [1, 2], np.ma.array(WHOLE), dask.array.ones(3)])
def test_nothing_to_split(values):
    data, keep = split_masked(values, "Y")
    assert data is values
    assert keep is None


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "call",
    [
        A,
        pi.Matrix,
        pi.IsotropicCov(std=1).solve,
        pi.DiagonalCov.fit,
        pi.Mask([True, True, False]),
        lambda values: pi.LMMSE(A).fit(values, np.ones((2, 3))),
    ],
)
def test_masked_entries_are_refused(call, form):
    with pytest.raises(ValueError, match=r"\[1(, |\]\[)1\] is masked"):
        call(FORMS[form])


def test_masked_dask_blocks_are_refused():
    lazy = dask.array.from_array(FORMS["array"], chunks=(1, 3), asarray=False)
    for call in (lambda: A(lazy).compute(), lambda: pi.Matrix(lazy)):
        with pytest.raises(ValueError, match="is masked"):
            call()


@pytest.mark.parametrize("form", FORMS)
def test_a_mask_drops_masked_entries(form):
    assert pi.Mask([True, False, True])(FORMS[form]).tolist() == [[1, 3], [4, 6]]
