"""Cholesky factors of real or complex matrices. The real kernels serve both.

With real and imaginary parts interleaved, a Hermitian matrix is a symmetric one of twice the order,
and the factor of that is the complex factor, interleaved in the same way.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, as_array, contiguous, require_finite
from ..arrays.convert import holds_complex
from . import dense
from .dense import Cholesky, as_square
from .errors import LinAlgError


class _HermitianCholesky(Cholesky):
    is_complex = True

    def __init__(self, real: Cholesky, original: Any) -> None:
        super().__init__(real._data, real.batch_shape, real.n // 2, original)
        self._real = real

    def _lower(self) -> Array:
        lower = self._real._lower()
        return lower[:, ::2, ::2] + 1j * lower[:, 1::2, ::2]

    def _log_diagonal(self) -> Array:
        return self._real._log_diagonal()[:, ::2]

    def solve_rows(self, b: Array, out: Array, members: Array | None) -> bool:
        return self._real.solve_rows(b.view(b.real.dtype), out.view(b.real.dtype), members)


def cholesky(a: ArrayLike) -> Cholesky:
    """Factor symmetric or Hermitian positive definite matrices.

    Args:
        a: The matrices, of shape (..., n, n), with both triangles filled.

    Returns:
        The factors, which have `solve`, `logdet` and `L`.

    Raises:
        LinAlgError: Naming the first matrix that is not symmetric, Hermitian or definite.

    Example:
        >>> pi.linalg.cholesky([[4, 2], [2, 2]]).solve([8, 6])
        array([1., 2.])
        >>> pi.linalg.cholesky([[4, -2j], [2j, 2]]).L
        array([[2.+0.j, 0.+0.j],
               [0.+1.j, 1.+0.j]])
    """
    if not holds_complex(a):
        return dense.cholesky(a)
    matrices = contiguous(as_array(a, "a", allows_complex=True))
    _, batch, n = as_square(matrices.real, "a")
    require_finite(matrices, "a")
    real = np.empty((*batch, 2 * n, 2 * n), matrices.real.dtype, like=matrices)
    real[..., ::2, ::2] = real[..., 1::2, 1::2] = matrices.real
    real[..., 1::2, ::2] = matrices.imag
    real[..., ::2, 1::2] = -matrices.imag
    try:
        return _HermitianCholesky(dense.cholesky(real), a)
    except LinAlgError as error:
        message = str(error).replace("symmetric", "Hermitian").replace("aᵀ", "aᴴ")
        raise LinAlgError(message) from None
