"""Fast recovery of signals from ``y = A x + noise``, for structured or unknown noise."""

from . import linalg
from .affine import LMMSE, Comparison, Lavrentiev, Quadratic, Tikhonov, compare
from .backends import BackendInfo, BackendWarning, backend_info, configure
from .covariances import (
    AutoregressiveCov,
    Covariance,
    DiagonalCov,
    FullCov,
    GroupedCov,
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
from .inference import Posterior, Result, SamplerState, admm, agem, agem_admm, daep, deconvolve, dmsp, mala, reconstruct
from .priors import DAE, Patchwise, TotalVariation, DenoiserPrior, DensityPrior, GaussianPrior, LaplacePrior, MixturePrior, Prior

__version__ = "0.1.0"

__all__ = [
    "LMMSE",
    "AutoregressiveCov",
    "BackendInfo",
    "BackendWarning",
    "Comparison",
    "ConvergenceWarning",
    "Convolution",
    "Covariance",
    "Diagonal",
    "DiagonalCov",
    "FullCov",
    "GaussianPrior",
    "Identity",
    "IsotropicCov",
    "Lavrentiev",
    "Mask",
    "Matrix",
    "Operator",
    "Quadratic",
    "StationaryCov",
    "Tikhonov",
    "Toeplitz",
    "as_operator",
    "backend_info",
    "compare",
    "configure",
    "linalg",
]
