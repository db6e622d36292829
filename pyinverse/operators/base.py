"""The class of all operators, and the operators that its algebra makes of others."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..arrays import (
    Array,
    Cache,
    Shape,
    all_finite,
    as_parameter,
    holds_complex,
    map_linear,
    require_memory,
    row_slices,
    split_batch,
)
from ..arrays.chunks import bank_members, broadcast_bank
from ..arrays.kinds import is_tensor, needs_gradient
from ..arrays.parts import on_each_part
from ..backends.lone import LoneMap, shortcut
from ..linalg.foreign import foreign_product, is_foreign, signal_shapes
from .solver_interface import SolverInterface, as_operand, join_pylops

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


class Operator(SolverInterface):
    """A linear map from signals of `in_shape` to signals of `out_shape`.

    ``A(x)`` applies it to a batch of signals. ``B @ A``, ``A + B``, ``A - B`` and ``2 * A`` are
    operators too, and ``A @ array`` is the matrix product with flattened signals as columns.
    A subclass sets the two shapes, and defines `forward_rows` and `adjoint_rows`.

    Attributes:
        in_shape: The shape of one signal that it takes.
        out_shape: The shape of one signal that it gives.
        bank_shape: Empty, unless the operator holds one map for each signal of a batch.
        is_complex: Whether its entries are. A real operator takes complex signals too.

    Example:
        >>> A = pi.Mask([True, False, True]) @ pi.Convolution([1, 1], 2)
        >>> A([[1, 2], [3, 4]])
        array([[1., 2.],
               [3., 4.]])
    """

    bank_shape: Shape = ()
    is_complex = False

    __array_ufunc__ = None  # Makes `array @ operator` come here.

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        join_pylops()
        return super().__new__(cls)

    @abstractmethod
    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        """Writes the map of each row of `x` to `out`, and returns whether all was finite.

        Both are contiguous (rows, ...) arrays of one type, which is complex just if the operator
        is. In a bank, `members` holds the flat index of the map that each row takes; otherwise
        it is None.
        """

    @abstractmethod
    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        """As `forward_rows` with its `out` and `members`, for the adjoint and the rows of `y`."""

    def __call__(self, x: ArrayLike, out: Array | None = None) -> Array:
        """Apply the operator to each signal.

        Args:
            x: Signals of shape (..., *in_shape).
            out: An array to write the result to.

        Returns:
            ``A x``, of shape (..., *out_shape).

        Example:
            >>> pi.Convolution([1, 2], 2)([1, 1])
            array([1., 3., 2.])
        """
        if out is None and (y := shortcut(self._lone_maps[0], self._lone_forward, x)) is not None:
            return y
        if type(x) is not np.ndarray and self._records_gradient(x, "x", self.in_shape, out):
            return self._with_gradient(x, False)
        shapes = self.in_shape, self.out_shape
        return map_linear(self.forward_rows, x, "x", *shapes, out, self.bank_shape, self.is_complex)

    def adjoint(self, y: ArrayLike, out: Array | None = None) -> Array:
        """Apply the operator's conjugate transpose to each signal.

        Args:
            y: Signals of shape (..., *out_shape).
            out: An array to write the result to.

        Returns:
            ``Aᴴ y``, of shape (..., *in_shape).

        Example:
            >>> pi.Convolution([1, 2], 2).adjoint([1, 0, 1])
            array([1., 2.])
        """
        if out is None and (x := shortcut(self._lone_maps[1], self._lone_adjoint, y)) is not None:
            return x
        if type(y) is not np.ndarray and self._records_gradient(y, "y", self.out_shape, out):
            return self._with_gradient(y, True)
        shapes = self.out_shape, self.in_shape
        return map_linear(self.adjoint_rows, y, "y", *shapes, out, self.bank_shape, self.is_complex)

    @cached_property
    def _lone_maps(self) -> tuple[Cache, Cache]:
        return Cache(), Cache()

    def _lone_forward(self, like: Array) -> LoneMap | None:
        """As `backends.lone` describes, for arrays of this type."""
        return None

    def _lone_adjoint(self, like: Array) -> LoneMap | None:
        return None

    def _records_gradient(self, x: Any, name: str, shape: Shape, out: Array | None) -> bool:
        if not is_tensor(x) or not any(map(needs_gradient, (x, *self._tensors().values()))):
            return False
        if self.is_complex or any(map(holds_complex, (x, *self._tensors().values()))):
            raise ValueError(
                "Gradients flow only through real operators and signals, and here one is complex. "
                "Detach the tensors, or call within `with torch.no_grad():`."
            )
        if out is not None:
            raise ValueError("out= cannot carry a gradient. Leave it out, or detach the tensor.")
        split_batch(x, shape, name)
        return True

    def _tensors(self) -> dict[str, Any]:
        """The torch tensors from which it reads its parameters at each call, by name."""
        return {}

    def _with_gradient(self, x: Any, transposed: bool) -> Any:
        """The map of a tensor, or its transpose, as a step that torch can differentiate."""
        from .autograd import Apply

        return Apply.apply(self, transposed, x)

    def detach(self) -> "Operator":
        """Cut the operator off from the torch tensors that it was made of.

        Returns:
            The operator that has their present values. If there are none, it is this one.

        Example:
            >>> A = pi.Convolution([1, 2], 2)
            >>> A.detach() is A
            True
        """
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """(m, n) of the matrix that acts on flattened signals."""
        join_pylops()  # It may have been imported since, and its solvers start by asking this.
        return math.prod(self.out_shape), math.prod(self.in_shape)

    @property
    def T(self) -> "Operator":
        """The transpose, as an operator."""
        return Conjugate(self.H) if self.is_complex else self.H

    @property
    def H(self) -> "Operator":
        """The adjoint, which is the conjugate transpose, as an operator."""
        return Transpose(self)

    @property
    def dtype(self) -> np.dtype[Any]:
        """float64 or complex128, for SciPy's solvers. A call keeps its input's precision."""
        return np.dtype(np.complex128 if self.is_complex else np.float64)

    @overload
    def __matmul__(self, other: "Operator | LinearOperator[Any]") -> "Operator": ...

    @overload
    def __matmul__(self, other: ArrayLike) -> Array: ...

    def __matmul__(self, other: Any) -> Any:
        if is_foreign(other):
            return Product(self, own_operator(other))
        return self._product(as_operand(other, "The right operand"), False)

    def __rmatmul__(self, other: ArrayLike) -> Array:
        rows = as_operand(other, "The left operand")
        return _reversed_axes(self.T._product(_reversed_axes(rows), False))

    def _product(self, columns: Array, transposed: bool) -> Array:
        operator = self.H if transposed else self
        self.require_single("A matrix product")
        m, n = operator.shape
        if columns.ndim not in (1, 2) or len(columns) != n:
            raise ValueError(
                f"Cannot multiply a {(m, n)} operator by shape {tuple(columns.shape)}. "
                "For a batch of signals, call the operator: A(x)."
            )
        count = columns.shape[1:]
        rows = operator(_reversed_axes(columns).reshape(*count, *operator.in_shape))
        return _reversed_axes(rows.reshape(*count, m))

    def __mul__(self, other: "complex | Operator") -> "Operator":
        """A multiple, or the composition, which SciPy and PyLops write with this sign too."""
        return self @ own_operator(other) if is_foreign(other) else self.__rmul__(other)

    def __rmul__(self, factor: Any) -> "Operator":
        return Scaled(self, factor) if np.ndim(factor) == 0 else NotImplemented

    def __neg__(self) -> "Operator":
        return Scaled(self, -1)

    def __add__(self, other: "Operator") -> "Operator":
        return Sum(self, own_operator(other)) if is_foreign(other) else NotImplemented

    def __sub__(self, other: "Operator") -> "Operator":
        return self + -own_operator(other) if is_foreign(other) else NotImplemented

    def to_dense(self) -> Array:
        """Form the operator's matrix.

        Returns:
            The (m, n) matrix of `dtype` that acts on flattened signals, with `bank_shape` in front.

        Raises:
            MemoryError: If it would not fit in memory.

        Example:
            >>> pi.Convolution([1, 2], 2).to_dense()
            array([[1., 0.],
                   [2., 1.],
                   [0., 2.]])
        """
        elements = math.prod(self.bank_shape + self.shape)
        require_memory(elements, f"A dense {self.shape} matrix", "Call the operator instead.")
        return self._dense()

    def _dense(self) -> Array:
        m, n = self.shape
        return np.swapaxes(self.T._columns(), -1, -2) if m < n else self._columns()

    def _columns(self) -> Array:
        """The matrix, from the map of each unit vector."""
        m, n = self.shape
        columns = np.empty((n, *self.bank_shape, m), self.dtype)
        for part in row_slices(columns, n + columns[0].size):
            units = np.eye(len(columns[part]), n, part.start)
            images = self(units.reshape(-1, *[1] * len(self.bank_shape), *self.in_shape))
            columns[part] = images.reshape(columns[part].shape)
        return np.moveaxis(columns, 0, -1)

    def to_scipy(self, dtype: DTypeLike | None = None) -> "LinearOperator[Any]":
        """Wrap the operator for code that insists on SciPy's class.

        Args:
            dtype: The type that it declares, in which SciPy's solvers then work. By default it is
                the operator's own.

        Returns:
            A `scipy.sparse.linalg.LinearOperator` on flattened signals.

        Example:
            >>> pi.Identity((2, 3)).to_scipy().shape
            (6, 6)
        """
        from scipy.sparse.linalg import LinearOperator

        self.require_single("to_scipy")
        forward, backward = self.matmat, self.rmatmat
        declared = self.dtype if dtype is None else np.dtype(dtype)
        return LinearOperator(self.shape, forward, backward, forward, declared, backward)

    def require_single(self, purpose: str) -> None:
        """Raises a ValueError that names `purpose`, if the operator is a bank of several maps."""
        if self.bank_shape:
            raise ValueError(
                f"{purpose} needs one operator for all signals, but this one holds "
                f"{self.bank_shape} kernels. Make an operator for each."
            )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.in_shape} -> {self.out_shape}>"


def _reversed_axes(array: Array) -> Array:
    """torch warns of `.T` on a vector."""
    return array.T if array.ndim == 2 else array


def own_operator(operator: Any) -> Operator:
    """One of ours, from one of ours, SciPy's or PyLops's."""
    return operator if isinstance(operator, Operator) else ForeignOperator(operator)


class ForeignOperator(Operator):
    """A SciPy or PyLops operator."""

    def __init__(self, wrapped: Any) -> None:
        self.is_complex = np.dtype(getattr(wrapped, "dtype", None)).kind == "c"
        self.wrapped = wrapped
        self.in_shape, self.out_shape = signal_shapes(wrapped)

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return self._multiply(x, out, False)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return self._multiply(y, out, True)

    def _multiply(self, x: Array, out: Array, transposed: bool) -> bool:
        if not all_finite(x):
            return False
        for part in row_slices(x, sum(self.shape)):
            rows = x[part].reshape(len(x[part]), -1)
            out[part] = foreign_product(self.wrapped, rows, transposed).reshape(out[part].shape)
        return all_finite(out)

    def _dense(self) -> Array:
        return self._columns()  # It need not have a transpose.


class Transpose(Operator):
    """``original.H``."""

    def __init__(self, original: Operator) -> None:
        self.original = original
        self.in_shape, self.out_shape = original.out_shape, original.in_shape
        self.bank_shape = original.bank_shape
        self.is_complex = original.is_complex

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return self.original.adjoint_rows(x, out, members)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return self.original.forward_rows(y, out, members)

    @property
    def H(self) -> Operator:
        return self.original

    def _tensors(self) -> dict[str, Any]:
        return self.original._tensors()

    def _with_gradient(self, x: Any, transposed: bool) -> Any:
        return self.original._with_gradient(x, not transposed)

    def detach(self) -> Operator:
        return self.original.detach().H if self._tensors() else self


class Conjugate(Operator):
    """The operator whose entries are the conjugates of a complex one's."""

    is_complex = True

    def __init__(self, original: Operator) -> None:
        self.original = original
        self.in_shape, self.out_shape = original.in_shape, original.out_shape
        self.bank_shape = original.bank_shape

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return _conjugated(self.original, x, out, members)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return _conjugated(self.original.H, y, out, members)


def _conjugated(operator: Operator, x: Array, out: Array, members: Array | None) -> bool:
    finite = apply_rows(operator, x.conj(), out, members)
    np.conjugate(out, out=out)
    return finite


def apply_rows(operator: Operator, x: Array, out: Array, members: Array | None) -> bool:
    """`forward_rows`, also for a real operator on complex rows."""
    if x.dtype.kind == "c" and not operator.is_complex:
        return on_each_part(operator.forward_rows, x, out, members)
    return operator.forward_rows(x, out, members)


class Scaled(Operator):
    """``factor * original``."""

    def __init__(self, original: Operator, factor: complex) -> None:
        self.original = original
        self.factor = as_parameter(factor, "An operator's factor", 0, allows_complex=True).item()
        self.is_complex = original.is_complex or isinstance(self.factor, complex)
        self.in_shape, self.out_shape = original.in_shape, original.out_shape
        self.bank_shape = original.bank_shape

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return apply_rows(self.original, x, out, members) and _scale(out, self.factor)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return apply_rows(self.original.H, y, out, members) and _scale(out, self.factor.conjugate())

    def _tensors(self) -> dict[str, Any]:
        return self.original._tensors()

    def _with_gradient(self, x: Any, transposed: bool) -> Any:
        return self.factor * self.original._with_gradient(x, transposed)

    def detach(self) -> Operator:
        return Scaled(self.original.detach(), self.factor) if self._tensors() else self


def _scale(out: Array, factor: complex) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        out *= factor
    return all_finite(out)


class _Pair(Operator):
    """An operator that is made of two. Where one of two shapes is flat, signals are reshaped."""

    def __init__(self, left: Operator, right: Operator) -> None:
        self._parts = left, right
        self.is_complex = left.is_complex or right.is_complex
        self.bank_shape = broadcast_bank(left.bank_shape, right.bank_shape, "the left operator")

    def _apply_part(self, operator: Operator, x: Array, out: Array, members: Array | None) -> bool:
        """One part's `forward_rows`, for shapes and members that are those of the whole."""
        table = bank_members(operator.bank_shape, self.bank_shape, x)
        return apply_rows(
            operator,
            x.reshape(-1, *operator.in_shape),
            out.reshape(-1, *operator.out_shape),
            None if table is None or members is None else table.reshape(-1)[members],
        )

    def _tensors(self) -> dict[str, Any]:
        return {
            f"The {side} operator's {name}": tensor
            for side, part in zip(("left", "right"), self._parts, strict=True)
            for name, tensor in part._tensors().items()
        }

    def detach(self) -> Operator:
        return type(self)(*(part.detach() for part in self._parts)) if self._tensors() else self


def _can_reshape(first: Shape, second: Shape) -> bool:
    one_is_flat = min(len(first), len(second)) == 1
    return first == second or (one_is_flat and math.prod(first) == math.prod(second))


def _reshaped(x: Any, old: Shape, new: Shape) -> Any:
    return x.reshape(*x.shape[: -len(old)], *new)


class Product(_Pair):
    """``outer @ inner``."""

    def __init__(self, outer: Operator, inner: Operator) -> None:
        if not _can_reshape(outer.in_shape, inner.out_shape):
            raise ValueError(
                f"Cannot compose: the left operator takes {outer.in_shape}, "
                f"the right gives {inner.out_shape}."
            )
        super().__init__(outer, inner)
        self.outer, self.inner = outer, inner
        self.in_shape, self.out_shape = inner.in_shape, outer.out_shape

    def _in_order(self, transposed: bool) -> tuple[Operator, Operator]:
        return (self.outer.H, self.inner.H) if transposed else (self.inner, self.outer)

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return self._in_turn(*self._in_order(False), x, out, members)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return self._in_turn(*self._in_order(True), y, out, members)

    def _in_turn(
        self, first: Operator, second: Operator, x: Array, out: Array, members: Array | None
    ) -> bool:
        for part in row_slices(x, math.prod(first.out_shape)):
            chosen = None if members is None else members[part]
            middle = np.empty((len(x[part]), *first.out_shape), x.dtype, like=x)
            if not self._apply_part(first, x[part], middle, chosen):
                return False
            if not self._apply_part(second, middle, out[part], chosen):
                return False
        return True

    def _with_gradient(self, x: Any, transposed: bool) -> Any:
        first, second = self._in_order(transposed)
        middle = _reshaped(first._with_gradient(x, False), first.out_shape, second.in_shape)
        return second._with_gradient(middle, False)


class Sum(_Pair):
    """``left + right``, with the shapes of `left`."""

    def __init__(self, left: Operator, right: Operator) -> None:
        takes_alike = _can_reshape(left.in_shape, right.in_shape)
        if not takes_alike or not _can_reshape(left.out_shape, right.out_shape):
            raise ValueError(f"Cannot add {left} and {right}, whose shapes differ.")
        super().__init__(left, right)
        self.left, self.right = left, right
        self.in_shape, self.out_shape = left.in_shape, left.out_shape

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return self._added(self.left, self.right, x, out, members)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return self._added(self.left.H, self.right.H, y, out, members)

    def _added(
        self, left: Operator, right: Operator, x: Array, out: Array, members: Array | None
    ) -> bool:
        if not self._apply_part(left, x, out, members):
            return False
        for part in row_slices(x, math.prod(right.out_shape)):
            chosen = None if members is None else members[part]
            term = np.empty_like(out[part])
            if not self._apply_part(right, x[part], term, chosen):
                return False
            with np.errstate(over="ignore"):
                out[part] += term
        return all_finite(out)

    def _with_gradient(self, x: Any, transposed: bool) -> Any:
        left, right = (part.T if transposed else part for part in self._parts)
        term = right._with_gradient(_reshaped(x, left.in_shape, right.in_shape), False)
        return left._with_gradient(x, False) + _reshaped(term, right.out_shape, left.out_shape)
