"""Products with SciPy's and PyLops's operators, which act on flattened signals."""

from typing import Any, Protocol

import numpy as np

from ..arrays import Array, Shape, as_array, as_shape, on_host
from ..arrays.kinds import is_sparse


class ForeignMatrix(Protocol):
    """A SciPy sparse matrix or `LinearOperator`, or a PyLops operator."""

    @property
    def shape(self) -> tuple[int, ...]: ...


def is_foreign(value: object) -> bool:
    """Whether `value` has the interface of SciPy's `LinearOperator`. Ours have it too."""
    return hasattr(value, "shape") and (hasattr(value, "matvec") or hasattr(value, "matmat"))


def signal_shapes(operator: Any) -> tuple[Shape, Shape]:
    """Of the signals that it takes and gives. PyLops calls them `dims` and `dimsd`."""
    rows, columns = operator.shape
    return as_shape(getattr(operator, "dims", columns)), as_shape(getattr(operator, "dimsd", rows))


def foreign_product(operator: Any, rows: Array, transposed: bool = False) -> Array:
    """`operator`, or its adjoint, times each row of a 2-D array."""
    if not on_host(rows):
        raise ValueError("A SciPy or PyLops operator needs arrays on the host.")
    if is_sparse(operator):
        return ((operator.T @ rows.T.conj()).conj() if transposed else operator @ rows.T).T
    is_complex = rows.dtype.kind == "c"
    prefix, name = "r" if transposed else "", "The result of A"
    # Foreign code gets copies, because it may write to its argument or reuse its result.
    if _multiplies_matrices(operator, prefix):
        return as_array(getattr(operator, f"{prefix}matmat")(rows.T.copy()), name, is_complex).T
    multiply = getattr(operator, f"{prefix}matvec")
    products = np.empty((len(rows), operator.shape[transposed]), rows.dtype)
    for row, product in zip(rows, products, strict=True):
        with np.errstate(over="ignore"):
            product[:] = as_array(multiply(row.copy()), name, is_complex).reshape(-1)
    return products


def _multiplies_matrices(operator: Any, prefix: str) -> bool:
    """Whether `matmat` is known to be safe.

    Without one of its own, SciPy hands `matvec` arrays of shape (n, 1). A function that was
    written for vectors then fails, or silently works along the wrong axis.
    """
    matrix = getattr(operator, "A", None)
    wraps_matrix = isinstance(matrix, np.ndarray) or is_sparse(matrix)
    given_matmat = getattr(operator, f"_CustomLinearOperator__{prefix}matmat_impl", None)
    return (
        (wraps_matrix and type(operator).__module__.startswith("scipy."))
        or given_matmat is not None
        or not hasattr(operator, f"{prefix}matvec")
    )
