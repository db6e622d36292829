"""A kernel for each observation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Array, Shape
from ..operators import Convolution, Operator
from ..operators.real_form import RealForm
from ..operators.structure import Blur


@dataclass(frozen=True, eq=False)
class Bank:
    """A problem that has one holds the first observation's operator as its `A`."""

    kernels: Array  # (observations, *taps)
    first: Convolution
    is_of_parts: bool = False  # Whether the problem is the real form of a complex one.

    @classmethod
    def of(cls, A: Operator, batch_shape: Shape) -> Self:
        """From an operator with a `bank_shape`."""
        if not isinstance(A, Convolution):
            raise ValueError(
                f"A holds {A.bank_shape} maps, and only a Convolution may have one for each "
                "observation. Give gaps as weights=, or make a call for each."
            )
        taps = A.kernel.shape[len(A.bank_shape) :]
        try:
            kernels = np.broadcast_to(A.kernel, batch_shape + taps).reshape(-1, *taps)
        except ValueError:
            raise ValueError(
                f"There are {A.bank_shape} kernels, which do not broadcast to the observations' "
                f"{batch_shape}."
            ) from None
        is_zero = ~kernels.reshape(len(kernels), -1).any(axis=1)
        if is_zero.any():
            raise ValueError(f"The kernel of observation {np.argmax(is_zero)} is zero.")
        return cls(kernels, with_kernel(A, kernels[0]))

    def of_parts(self) -> Self:
        return replace(self, is_of_parts=True)

    def operator(self, rows: int | slice | Array) -> Operator:
        """Of one observation, or with a kernel for each of several."""
        own = with_kernel(self.first, self.kernels[rows])
        return RealForm(own) if self.is_of_parts else own


def with_kernel(A: Convolution, kernel: Array) -> Convolution:
    return Convolution(kernel, A.in_shape, A.mode, A.boundary, A.origin, method=A.method)


def kernel_of(blur: Blur, bank: Bank | None, rows: slice | Array, first: int) -> Array:
    """The blur's, or (rows, *taps) if these have their own. They count from row `first`."""
    if bank is None:
        return blur.convolution.kernel
    own = bank.kernels[first:][rows]
    if blur.convolution is not bank.first:  # It holds a typical gain.
        peak = np.argmax(abs(bank.first.kernel))
        own = own * (blur.convolution.kernel.flat[peak] / bank.first.kernel.flat[peak])
    return np.asarray(own[0] if len(own) == 1 else own)
