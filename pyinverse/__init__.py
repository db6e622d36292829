"""Fast recovery of signals from ``y = A x + noise``, for structured or unknown noise."""

from .backends import BackendInfo, BackendWarning, backend_info, configure
from .operators import (
    Convolution,
    Diagonal,
    Identity,
    Mask,
    Matrix,
    Operator,
    Toeplitz,
    as_operator,
)

__version__ = "0.1.0"
