"""An operator as one step of torch's automatic differentiation.

An operator is linear in the signal, and linear in its parameters. So each derivative is made of
such steps again, and derivatives of any order follow.
"""

from typing import Any

import torch


class Apply(torch.autograd.Function):  # type: ignore[misc]
    """``Apply.apply(operator, transposed, x, *parameters)``.

    There are `parameters` only if the operator is a `LearnableOperator`.
    """

    @staticmethod
    def forward(operator: Any, transposed: bool, x: Any, *parameters: Any) -> Any:
        fixed = operator.with_values(*(p.detach() for p in parameters)) if parameters else operator
        return fixed.adjoint(x.detach()) if transposed else fixed(x.detach())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.operator, ctx.transposed, x, *parameters = inputs
        ctx.shape, ctx.dtype = x.shape, x.dtype
        # Only the parameters' derivatives depend on x, which may otherwise change or be freed.
        saved = (x if parameters else None, *parameters)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        x, *parameters = ctx.saved_tensors
        of_x, of_parameters = None, [None] * len(parameters)
        if ctx.needs_input_grad[2]:
            of_x = Apply.apply(ctx.operator, not ctx.transposed, gradient, *parameters)
            of_x = of_x.sum_to_size(ctx.shape).to(ctx.dtype)
        if any(ctx.needs_input_grad[3:]):
            x = x.to(gradient.dtype)
            found = ctx.operator.gradients(*((gradient, x) if ctx.transposed else (x, gradient)))
            of_parameters = [g.to(p) for g, p in zip(found, parameters, strict=True)]
        return None, None, of_x, *of_parameters

    @staticmethod
    def jvp(ctx: Any, _operator: None, _transposed: None, of_x: Any, *of_parameters: Any) -> Any:
        x, *parameters = ctx.saved_tensors
        terms = [] if of_x is None else [(of_x, *parameters)]
        terms += [(x, *of_parameters)] if parameters else []
        return sum(Apply.apply(ctx.operator, ctx.transposed, *term) for term in terms)

    @staticmethod
    def vmap(
        info: Any, in_dims: tuple[Any, ...], operator: Any, transposed: bool, *tensors: Any
    ) -> tuple[Any, int]:
        axes = in_dims[2:]
        if any(axis is not None for axis in axes[1:]):  # Each member has its own operator.
            columns = [
                [tensor] * info.batch_size if axis is None else tensor.unbind(axis)
                for tensor, axis in zip(tensors, axes, strict=True)
            ]
            members = zip(*columns, strict=True)
            return torch.stack([Apply.apply(operator, transposed, *m) for m in members]), 0
        x = tensors[0].movedim(axes[0], 0)
        signal_shape = operator.out_shape if transposed else operator.in_shape
        # The mapped axis must stay in front of a bank's axes, not broadcast against them.
        while x.ndim <= len(operator.bank_shape) + len(signal_shape):
            x = x.unsqueeze(1)
        return Apply.apply(operator, transposed, x, *tensors[1:]), 0
