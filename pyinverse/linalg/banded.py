"""Cholesky factors of banded matrices."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    all_finite,
    as_array,
    new_array,
    on_host,
    require_finite,
    to_device_of,
    to_host,
    working_dtype,
)
from ..backends import backend_for
from .factor import Factor, require_factored

# Each factorisation is serial, so a device is faster than the host only with many at once.
_MOST_FACTORED_ON_HOST = 64


class BandedCholesky(Factor):
    """The Cholesky factors of a batch of banded matrices, as `cholesky_banded` returns them.

    Attributes:
        batch_shape: The shape of the batch of matrices.
        n: The order of each matrix.

    Example:
        >>> pi.linalg.cholesky_banded([[4, 4, 4], [1, 1, 0]]).n
        3
    """

    def _log_diagonal(self) -> Array:
        return -np.log(self._data[..., 0])

    def _solve_rows(self, b: Array, out: Array, members: Array | None) -> bool:
        shared = len(self._data) == 1
        return backend_for(b).band_solve(self._data, b, out, None if shared else members)


def cholesky_banded(ab: ArrayLike) -> BandedCholesky:
    """Factor banded, symmetric, positive definite matrices.

    Args:
        ab: The matrices in SciPy's lower band storage, of shape (..., bands, n): ``ab[k, j]`` is
            entry ``(j + k, j)``. The corner that lies outside the matrix is ignored.

    Returns:
        The factors, which have `solve` and `logdet`.

    Raises:
        LinAlgError: Naming the first matrix that is not definite.

    Example:
        >>> pi.linalg.cholesky_banded([[2, 2, 2], [1, 1, 0]]).solve([3, 4, 3])
        array([1., 1., 1.])
    """
    given = as_array(ab, "ab")
    if given.ndim < 2 or 0 in given.shape[-2:]:
        raise ValueError(f"ab must have shape (..., bands, n), not {given.shape}.")
    batch, n = given.shape[:-2], given.shape[-1]
    band = given[..., :n, :].swapaxes(-1, -2).astype(working_dtype(given), order="C")
    if not on_host(band) and math.prod(batch) <= _MOST_FACTORED_ON_HOST:
        band = to_host(band)
    for k in range(1, band.shape[-1]):
        band[..., n - k :, k] = 0
    if not all_finite(band):
        require_finite(band.swapaxes(-1, -2), "ab")
    band = band.reshape(math.prod(batch), *band.shape[-2:])
    status = new_array((len(band),), np.int8, band)
    backend_for(band).band_cholesky(band, status)
    require_factored(status, band[:0], "ab", batch)
    return BandedCholesky(band if on_host(given) else to_device_of(band, given), batch, n, ab)
