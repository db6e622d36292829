"""Fast recovery of signals from ``y = A x + noise``, for structured or unknown noise."""

from . import linalg
from .affine import LMMSE, Comparison, Lavrentiev, Quadratic, Tikhonov, compare
from .backends import BackendInfo, BackendWarning, backend_info, configure
from .covariances import (
    AutoregressiveCov,
    Covariance,
    DiagonalCov,
    FullCov,
    IsotropicCov,
    StationaryCov,
)
from .linalg import ConvergenceWarning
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
from .priors import GaussianPrior

__version__ = "0.1.0"
