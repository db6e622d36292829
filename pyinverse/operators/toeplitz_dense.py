"""Solves with a square Toeplitz matrix by elimination, which cannot break down."""

import numpy as np

from ..arrays import Array, all_finite, require_memory, row_slices, to_device_of, to_host
from ..linalg.errors import LinAlgError
from .toeplitz_product import ToeplitzProduct

LARGEST_DENSE_ORDER = 160  # Up to here, it is also the fastest way.
_EPS = float(np.finfo(np.float64).eps)


def singular_error() -> LinAlgError:
    return LinAlgError(
        "The Toeplitz matrix is singular to working precision. Add to its diagonal, column[0]."
    )


class DenseInverse:
    """``T⁻¹`` as an `arrays.RowFunction`."""

    def __init__(self, matrix: ToeplitzProduct) -> None:
        from scipy.linalg import lapack

        require_memory(
            len(matrix.column) ** 2,
            "Fast Toeplitz solvers break down on this matrix, and a dense solve",
            "Check that it is not singular.",
        )
        transposed = matrix.to_dense().T
        double = np.complex128 if matrix.is_complex else np.float64
        factor, condition = lapack.get_lapack_funcs(["getrf", "gecon"], dtype=double)
        norm = float(abs(transposed).sum(axis=0).max())
        self._factors, self._pivots, failed = factor(transposed, overwrite_a=True)
        if failed or not condition(self._factors, norm)[0] > 10 * _EPS:
            raise singular_error()

    def solved(self, b: Array) -> Array:
        """For rows on the host, in double precision."""
        from scipy.linalg import lapack

        (solve,) = lapack.get_lapack_funcs(["getrs"], dtype=self._factors.dtype)
        # SciPy's wrapper renumbers the pivots in place while it runs, so threads cannot share them.
        return np.asarray(solve(self._factors, self._pivots.copy(), b.T, trans=1)[0].T)

    def __call__(self, b: Array, out: Array, members: Array | None) -> bool:
        for part in row_slices(b, 2 * b.shape[1]):
            with np.errstate(over="ignore"):
                out[part] = to_device_of(self.solved(to_host(b[part])), b, b.dtype)
        return all_finite(out)
