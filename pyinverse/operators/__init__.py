"""Linear operators on batches of signals."""

from .adapters import as_operator, single_operator
from .base import Operator
from .convolution import Convolution
from .simple import Diagonal, Identity, Mask, Matrix
from .toeplitz import Toeplitz

__all__ = [
    "Convolution",
    "Diagonal",
    "Identity",
    "Mask",
    "Matrix",
    "Operator",
    "Toeplitz",
    "as_operator",
    "single_operator",
]
