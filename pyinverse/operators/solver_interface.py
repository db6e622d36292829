"""The names by which SciPy's and PyLops's solvers call an operator."""

import importlib
import sys
from abc import ABC, ABCMeta, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from ..arrays import Array, Shape, as_array
from ..arrays.kinds import is_tensor


def as_operand(value: Any, name: str) -> Array:
    """As `as_array`, but a tensor stays one, and so keeps its gradient."""
    return value if is_tensor(value) else as_array(value, name, allows_complex=True)


def join_pylops() -> None:
    """Registers our operators as PyLops's kind, if PyLops has been imported.

    It multiplies and stacks no others, and to inherit from its class would import it.
    """
    pylops = sys.modules.get("pylops")
    if pylops is not None and isinstance(getattr(pylops, "LinearOperator", None), ABCMeta):
        pylops.LinearOperator.register(SolverInterface)


class SolverInterface(ABC):
    """An operator as a matrix, whose columns are flattened signals."""

    in_shape: Shape
    out_shape: Shape

    # To PyLops: linear, not stored as a matrix, and giving flat vectors.
    clinear = True
    explicit = False
    forceflat = True

    @abstractmethod
    def __call__(self, x: ArrayLike) -> Array: ...

    @abstractmethod
    def adjoint(self, y: ArrayLike) -> Array: ...

    @abstractmethod
    def _product(self, columns: Array, transposed: bool) -> Array:
        """The matrix, or its adjoint, times a vector or a matrix."""

    def matvec(self, x: ArrayLike) -> Array:
        """``A x`` as a flat vector, for one signal `x` of any shape."""
        return self(as_operand(x, "x").reshape(self.in_shape)).reshape(-1)

    def rmatvec(self, y: ArrayLike) -> Array:
        """``Aᵀ y`` as a flat vector, for one signal `y` of any shape."""
        return self.adjoint(as_operand(y, "y").reshape(self.out_shape)).reshape(-1)

    def matmat(self, X: ArrayLike) -> Array:
        """``A X``, where each column of `X` is a flattened signal."""
        return self._product(as_operand(X, "X"), False)

    def rmatmat(self, Y: ArrayLike) -> Array:
        """``Aᵀ Y``, where each column of `Y` is a flattened signal."""
        return self._product(as_operand(Y, "Y"), True)

    _matvec, _rmatvec = matvec, rmatvec

    def _matmat(self, X: ArrayLike, pool: object = None) -> Array:
        return self.matmat(X)

    def _rmatmat(self, Y: ArrayLike, pool: object = None) -> Array:
        return self.rmatmat(Y)

    @property
    def dims(self) -> Shape:
        """PyLops's name for `in_shape`."""
        return self.in_shape

    @property
    def dimsd(self) -> Shape:
        """PyLops's name for `out_shape`."""
        return self.out_shape

    def eigs(self, *arguments: Any, **options: Any) -> Array:
        """The largest eigenvalues: `pylops.LinearOperator.eigs` with `arguments` and `options`."""
        return self._in_pylops().eigs(*arguments, **options)

    def apply_columns(self, cols: Sequence[int]) -> Any:
        """The PyLops operator that has only the columns `cols` of this one."""
        return self._in_pylops().apply_columns(cols)

    def _in_pylops(self) -> Any:
        return importlib.import_module("pylops").LinearOperator(self)
