"""One family of covariance objects, for noise and for priors alike."""

from .autoregressive import AutoregressiveCov
from .base import Covariance
from .dense import FullCov, oas_weight, shrunk
from .families import FAMILIES, as_covariance
from .grouped import GroupedCov, group_rows
from .masked import MaskedCov
from .independent import DiagonalCov, IsotropicCov
from .stationary import StationaryCov

__all__ = [
    "FAMILIES",
    "AutoregressiveCov",
    "Covariance",
    "DiagonalCov",
    "FullCov",
    "IsotropicCov",
    "StationaryCov",
    "as_covariance",
    "oas_weight",
    "shrunk",
]
