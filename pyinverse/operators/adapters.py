"""Other libraries' operators, as ours."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, all_finite, as_array, as_shape, on_host, require_finite, row_slices
from ..arrays.kinds import is_instance
from .base import Operator
from .simple import Matrix


class ForeignMatrix(Protocol):
    """A SciPy sparse matrix or `LinearOperator`, or a PyLops operator."""

    @property
    def shape(self) -> tuple[int, ...]: ...


OperatorLike: TypeAlias = Operator | ForeignMatrix | ArrayLike


def as_operator(obj: OperatorLike) -> Operator:
    """An operator from one of ours, a 2-D array, a SciPy sparse matrix or `LinearOperator`, or a
    PyLops operator, whose `dims` and `dimsd` become the signal shapes."""
    if isinstance(obj, Operator):
        return obj
    if any(is_instance(obj, "scipy.sparse", kind) for kind in ("sparray", "spmatrix")):
        return SparseMatrix(obj)
    if hasattr(obj, "matmat") and hasattr(obj, "rmatmat"):
        return ForeignOperator(obj)
    array = as_array(obj, "A")
    if array.ndim != 2:
        raise ValueError(
            f"A must be an operator or a matrix, not an array of shape {array.shape}. "
            "For a kernel, use Convolution(kernel, shape)."
        )
    require_finite(array, "A")
    return Matrix(array)


def single_operator(obj: OperatorLike) -> Operator:
    """As `as_operator`, for work that cannot take a kernel for each signal."""
    operator = as_operator(obj)
    operator.require_single("Estimation")
    return operator


class ForeignOperator(Operator):
    """Anything with `shape`, `matmat` and `rmatmat` on flattened columns."""

    def __init__(self, wrapped: Any) -> None:
        if np.dtype(wrapped.dtype).kind == "c":
            raise TypeError("A is complex. Only real operators are supported.")
        self.wrapped = wrapped
        self.in_shape = as_shape(getattr(wrapped, "dims", wrapped.shape[1]))
        self.out_shape = as_shape(getattr(wrapped, "dimsd", wrapped.shape[0]))

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return self._by_columns(self.wrapped.matmat, x, out)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return self._by_columns(self.wrapped.rmatmat, y, out)

    def _by_columns(self, multiply: Any, x: Array, out: Array) -> bool:
        if not on_host(x):
            raise ValueError("A SciPy or PyLops operator needs arrays on the host.")
        if not all_finite(x):
            return False
        for part in row_slices(x, sum(self.shape)):
            # A copy, because foreign code may write to its argument.
            columns = x[part].reshape(len(x[part]), -1).T.copy()
            out[part] = as_array(multiply(columns), "The result of A").T.reshape(out[part].shape)
        return all_finite(out)


class SparseMatrix(ForeignOperator):
    def __init__(self, matrix: Any) -> None:
        from scipy.sparse.linalg import aslinearoperator

        copy = matrix.tocsr(copy=True)
        require_finite(as_array(copy.data, "A"), "A.data")
        self.matrix = copy.astype(np.float64, copy=False)
        super().__init__(aslinearoperator(self.matrix))
