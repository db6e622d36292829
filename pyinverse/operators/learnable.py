"""Operators whose parameters are torch tensors that require a gradient."""

import inspect
import sys
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array, as_parameter
from ..arrays.kinds import is_tensor, needs_gradient
from .base import Operator


def _is_learnable(value: Any) -> bool:
    """Whatever torch's grad mode is now, since the operator outlives it."""
    return is_tensor(value) and (value.requires_grad or needs_gradient(value))


class ParametricOperator(Operator):
    """An operator that is linear in some of its arguments, and copies them when it is made.

    If one of them requires a gradient, a copy would lose it and go stale. The constructor then
    returns a `LearnableOperator` instead.
    """

    _parameter_names: ClassVar[tuple[str, ...]]

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        if "torch" in sys.modules and any(map(_is_learnable, (*arguments, *options.values()))):
            given = inspect.signature(cls.__init__).bind(None, *arguments, **options).arguments
            if any(_is_learnable(given.get(name)) for name in cls._parameter_names):
                del given["self"]
                return LearnableOperator(cls, given)
        return super().__new__(cls)

    @abstractmethod
    def _parameter_gradients(self, x: Any, y: Any) -> dict[str, Any]:
        """The gradient of ``Σ y · A(x)`` for each parameter, in torch's own operations."""


class LearnableOperator(Operator):
    """``family(**arguments)``, with the values that its tensors have at each call."""

    def __init__(self, family: type[ParametricOperator], arguments: dict[str, Any]) -> None:
        self._family, self._arguments = family, arguments
        self._parameters = {
            name: _as_tensor(arguments[name], name)
            for name in family._parameter_names
            if arguments.get(name) is not None
        }
        # Under torch.func the values cannot be read yet. Zeros give the shapes, and the checks.
        self._layout = self.with_values(*(np.zeros(p.shape) for p in self._parameters.values()))
        self.in_shape, self.out_shape = self._layout.in_shape, self._layout.out_shape
        self.bank_shape = self._layout.bank_shape

    def with_values(self, *values: Any) -> ParametricOperator:
        """The family's member with these parameters, none of which may require a gradient."""
        arguments = self._arguments | dict(zip(self._parameters, values, strict=True))
        member: ParametricOperator = self._family(**arguments)
        return member

    def gradients(self, x: Any, y: Any) -> list[Any]:
        """Of ``Σ y · A(x)``, for each parameter in turn."""
        by_name = self._layout._parameter_gradients(x, y)
        return [by_name[name] for name in self._parameters]

    def _tensors(self) -> dict[str, Any]:
        return self._parameters

    def _with_gradient(self, x: Any, transposed: bool) -> Any:
        from .autograd import Apply

        return Apply.apply(self, transposed, x, *self._parameters.values())

    def detach(self) -> Operator:
        return self.with_values(*(tensor.detach() for tensor in self._parameters.values()))

    def forward_rows(self, x: Array, out: Array, members: Array | None) -> bool:
        return without_gradient(self).forward_rows(x, out, members)

    def adjoint_rows(self, y: Array, out: Array, members: Array | None) -> bool:
        return without_gradient(self).adjoint_rows(y, out, members)

    def _dense(self) -> Array:
        return without_gradient(self)._dense()

    def __repr__(self) -> str:
        return f"<learnable {self._family.__name__} {self.in_shape} -> {self.out_shape}>"


def _as_tensor(value: Any, name: str) -> Any:
    return value if is_tensor(value) else sys.modules["torch"].tensor(as_parameter(value, name))


def without_gradient(operator: Operator) -> Operator:
    """For work that passes no gradient on. It raises if one is being recorded."""
    for name, tensor in operator._tensors().items():
        if needs_gradient(tensor):
            raise ValueError(
                f"{name} requires a gradient, which flows only where the operator is applied to a "
                "tensor. Use the operator's .detach(), or call within `with torch.no_grad():`."
            )
    return operator.detach()
