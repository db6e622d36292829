"""Gradients through an operator, for torch tensors that ask for them."""

from typing import Any

import torch


class _Apply(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, operator: Any, x: Any) -> Any:
        ctx.operator, ctx.shape, ctx.dtype = operator, x.shape, x.dtype
        return operator(x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[None, Any]:
        return None, ctx.operator.adjoint(gradient).sum_to_size(ctx.shape).to(ctx.dtype)


def apply_with_gradient(operator: Any, x: Any, out: Any) -> Any:
    if out is not None:
        raise ValueError("out= cannot carry a gradient. Leave it out, or detach the tensor.")
    return _Apply.apply(operator, x)
