"""The families by name."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .autoregressive import AutoregressiveCov
from .base import Covariance
from .dense import FullCov
from .independent import DiagonalCov, IsotropicCov
from .stationary import StationaryCov

type CovarianceLike = Covariance | ArrayLike

FAMILIES: dict[str, type[Covariance]] = {
    "isotropic": IsotropicCov,
    "diagonal": DiagonalCov,
    "full": FullCov,
    "stationary": StationaryCov,
    "autoregressive": AutoregressiveCov,
}


def as_covariance(value: Any, name: str) -> Covariance:
    """A covariance object, or a matrix as one. A bare number could be a std or a variance."""
    if isinstance(value, Covariance):
        return value
    if not isinstance(value, str) and np.ndim(value) == 2:
        return FullCov(value)
    raise TypeError(
        f"{name} must be a covariance, such as IsotropicCov(std=0.1) or DiagonalCov(var=...), "
        f"or a matrix; not {type(value).__name__}."
    )
