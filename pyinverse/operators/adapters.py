"""Matrices and other libraries' operators, as ours."""

import math
from typing import Any

from numpy.typing import ArrayLike

from ..arrays import ShapeLike, as_array, as_shape, require_finite
from ..arrays.convert import ComplexError
from ..arrays.kinds import is_sparse, is_tensor
from ..linalg.foreign import ForeignMatrix, is_foreign
from .base import ForeignOperator, Operator, own_operator
from .learnable import without_gradient
from .simple import Identity, Matrix
from .solver_interface import as_operand

type OperatorLike = Operator | ForeignMatrix | ArrayLike


def as_operator(obj: OperatorLike, shape: ShapeLike | None = None) -> Operator:
    """Make an operator of a matrix, or of another library's operator.

    Every argument named `A` goes through this function.

    Args:
        obj: One of our operators, a 2-D array, a SciPy sparse matrix or `LinearOperator`, or a
            PyLops operator, whose `dims` and `dimsd` become the signal shapes.
        shape: The shape of a signal, for a matrix that acts on flattened images. A square matrix
            then gives signals of that shape too, and any other gives vectors. A single length
            says that the signals really are lines, for a call that asks.

    Returns:
        The operator.

    Example:
        >>> pi.as_operator(np.ones((1, 4)), shape=(2, 2))([[1, 2], [3, 4]])
        array([10.])
    """
    operator = _converted(obj)
    if shape is None or (as_shape(shape) == operator.in_shape and len(operator.in_shape) > 1):
        return operator
    reshape = Identity(shape)
    if len(operator.in_shape) > 1 or math.prod(reshape.in_shape) != operator.shape[1]:
        raise ValueError(
            f"A takes signals of {operator.in_shape}, which shape {shape} does not fit."
        )
    reshaped = operator @ reshape
    return reshape @ reshaped if operator.out_shape == operator.in_shape else reshaped


def _converted(obj: Any) -> Operator:
    if isinstance(obj, Operator):
        return obj
    if is_sparse(obj):
        return SparseMatrix(obj)
    if is_foreign(obj):
        return own_operator(obj)
    array = as_operand(obj, "A")
    if array.ndim != 2:
        raise ValueError(
            f"A must be an operator or a matrix, not an array of shape {tuple(array.shape)}. "
            "For a kernel, use Convolution(kernel, shape)."
        )
    if not is_tensor(array):
        require_finite(array, "A")
    return Matrix(array)


def single_operator(obj: OperatorLike, allows_complex: bool = False) -> Operator:
    """As `as_operator`, for work that takes no kernel for each signal, and passes no gradient."""
    operator = as_operator(obj)
    operator.require_single("Estimation")
    if operator.is_complex and not allows_complex:
        raise ComplexError(
            "Complex data not supported: A is complex. Use reconstruct, deconvolve or LMMSE."
        )
    return without_gradient(operator)


class SparseMatrix(ForeignOperator):
    """A private copy of a SciPy sparse matrix."""

    def __init__(self, matrix: Any) -> None:
        copy = matrix.tocsr(copy=True)
        require_finite(as_array(copy.data, "A", allows_complex=True), "A.data")
        self.matrix = copy.astype(complex if copy.dtype.kind == "c" else float, copy=False)
        super().__init__(self.matrix)
