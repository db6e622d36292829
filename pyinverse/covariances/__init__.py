"""One family of covariance objects, for noise and for priors alike."""

from .autoregressive import AutoregressiveCov
from .base import Covariance
from .dense import FullCov, oas_weight, shrunk
from .families import FAMILIES, CovarianceLike, as_covariance
from .grouped import GroupedCov, group_rows
from .independent import DiagonalCov, IsotropicCov
from .masked import MaskedCov, masked
from .spectral import SpectralCov
from .stationary import StationaryCov

__all__ = [
    "FAMILIES",
    "AutoregressiveCov",
    "Covariance",
    "CovarianceLike",
    "DiagonalCov",
    "FullCov",
    "GroupedCov",
    "IsotropicCov",
    "MaskedCov",
    "SpectralCov",
    "StationaryCov",
    "as_covariance",
    "group_rows",
    "masked",
    "oas_weight",
    "shrunk",
]
