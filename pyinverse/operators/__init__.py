"""Linear operators on batches of signals."""

from .adapters import OperatorLike, as_operator, single_operator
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
    "OperatorLike",
    "Toeplitz",
    "as_operator",
    "single_operator",
]
