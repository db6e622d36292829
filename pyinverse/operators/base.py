"""What all operators share: checks, composition, and conversion to other forms."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..arrays import (
    Array,
    Shape,
    as_array,
    map_rows,
    require_memory,
    returned_like,
    row_slices,
)
from ..arrays.chunks import bank_members, broadcast_bank

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


class Operator(ABC):
    """A linear map from signals of `in_shape` to signals of `out_shape`.

    `bank_shape` is empty, unless the operator holds one map for each signal of a batch.
    """

    in_shape: Shape
    out_shape: Shape
    bank_shape: Shape = ()

    dtype = np.dtype(np.float64)  # SciPy's solvers ask. A call keeps its input's type.
    __array_ufunc__ = None  # Makes `array @ operator` come here.

    @abstractmethod
    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        """The map, as an `arrays.RowFunction`."""

    @abstractmethod
    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        """Its transpose, likewise."""

    def __call__(self, x: ArrayLike, out: Any = None) -> Array:
        """``A x`` for each signal in `x`."""
        if getattr(x, "requires_grad", False):
            from .autograd import apply_with_gradient

            return apply_with_gradient(self, x, out)
        rows = self.forward_rows
        return map_rows(rows, x, "x", self.in_shape, self.out_shape, out, self.bank_shape)

    def adjoint(self, y: ArrayLike, out: Any = None) -> Array:
        """``Aᵀ y`` for each signal in `y`."""
        if getattr(y, "requires_grad", False):
            return self.T(y, out)
        rows = self.adjoint_rows
        return map_rows(rows, y, "y", self.out_shape, self.in_shape, out, self.bank_shape)

    @property
    def shape(self) -> tuple[int, int]:
        """(m, n) of the matrix that acts on flattened signals."""
        return math.prod(self.out_shape), math.prod(self.in_shape)

    @property
    def T(self) -> "Operator":
        return Transpose(self)

    def matvec(self, x: ArrayLike) -> Array:
        """``A x`` for one flattened signal, as other libraries' solvers call it."""
        return self(np.reshape(x, self.in_shape)).reshape(-1)

    def rmatvec(self, y: ArrayLike) -> Array:
        return self.adjoint(np.reshape(y, self.out_shape)).reshape(-1)

    @overload
    def __matmul__(self, other: "Operator") -> "Operator": ...

    @overload
    def __matmul__(self, other: ArrayLike) -> Array: ...

    def __matmul__(self, other: Any) -> Any:
        """The composition with an operator, or the matrix product with a vector or columns."""
        if isinstance(other, Operator):
            return Product(self, other)
        columns = as_array(other, "The right operand")
        self.require_single("A matrix product")
        if columns.ndim not in (1, 2) or len(columns) != self.shape[1]:
            raise ValueError(
                f"Cannot multiply a {self.shape} operator by shape {columns.shape}. "
                "For a batch of signals, call the operator: A(x)."
            )
        count = columns.shape[1:]
        rows = self(columns.T.reshape(*count, *self.in_shape))
        return returned_like(rows.reshape(*count, self.shape[0]).T, other)

    def __rmatmul__(self, other: Any) -> Any:
        return returned_like((self.T @ as_array(other, "The left operand").T).T, other)

    def to_dense(self) -> Array:
        """The float64 (m, n) matrix, with `bank_shape` in front."""
        elements = math.prod(self.bank_shape + self.shape)
        require_memory(elements, f"A dense {self.shape} matrix", "Call the operator instead.")
        return self._dense()

    def _dense(self) -> Array:
        m, n = self.shape
        if m < n:
            return np.swapaxes(Transpose(self)._dense(), -1, -2)
        columns = np.empty((n, *self.bank_shape, m))
        for part in row_slices(columns, n + columns[0].size):
            units = np.eye(len(columns[part]), n, part.start)
            images = self(units.reshape(-1, *[1] * len(self.bank_shape), *self.in_shape))
            columns[part] = images.reshape(columns[part].shape)
        return np.moveaxis(columns, 0, -1)

    def to_scipy(self, dtype: DTypeLike = np.float64) -> "LinearOperator[Any]":
        """A `scipy.sparse.linalg.LinearOperator` on flattened signals."""
        from scipy.sparse.linalg import LinearOperator

        self.require_single("to_scipy")
        forward, backward = self.__matmul__, self.T.__matmul__
        return LinearOperator(self.shape, forward, backward, forward, np.dtype(dtype), backward)

    def require_single(self, purpose: str) -> None:
        if self.bank_shape:
            raise ValueError(
                f"{purpose} needs one operator for all signals, but this one holds "
                f"{self.bank_shape} kernels. Make an operator for each."
            )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.in_shape} -> {self.out_shape}>"


class Transpose(Operator):
    def __init__(self, original: Operator) -> None:
        self.original = original
        self.in_shape, self.out_shape = original.out_shape, original.in_shape
        self.bank_shape = original.bank_shape

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return self.original.adjoint_rows(x, out, members)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return self.original.forward_rows(y, out, members)

    @property
    def T(self) -> Operator:
        return self.original


class Product(Operator):
    """``outer @ inner``. Where one side of the joint is flat, signals are reshaped to fit."""

    def __init__(self, outer: Operator, inner: Operator) -> None:
        joint = outer.in_shape, inner.out_shape
        if joint[0] != joint[1] and (outer.shape[1] != inner.shape[0] or min(map(len, joint)) > 1):
            raise ValueError(
                f"Cannot compose: the left operator takes {joint[0]}, the right gives {joint[1]}."
            )
        self.outer, self.inner = outer, inner
        self.in_shape, self.out_shape = inner.in_shape, outer.out_shape
        self.bank_shape = broadcast_bank(outer.bank_shape, inner.bank_shape, "the left operator")

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return self._in_turn(self.inner, self.outer, x, out, members)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return self._in_turn(self.outer.T, self.inner.T, y, out, members)

    def _in_turn(
        self, first: Operator, second: Operator, x: Array, out: Array, members: Array | None
    ) -> bool:
        def members_of(factor: Operator, part: slice) -> Array | None:
            table = bank_members(factor.bank_shape, self.bank_shape, x)
            return None if table is None or members is None else table.reshape(-1)[members[part]]

        for part in row_slices(x, first.shape[0]):
            middle = np.empty((len(x[part]), *first.out_shape), x.dtype, like=x)
            if not first.forward_rows(x[part], middle, members_of(first, part)):
                return False
            middle = middle.reshape(-1, *second.in_shape)
            if not second.forward_rows(middle, out[part], members_of(second, part)):
                return False
        return True
