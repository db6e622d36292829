"""The best affine maps from observations to signals, each within its family."""

from .comparison import Comparison, compare
from .estimator import LMMSE, AffineEstimator
from .regularizers import Lavrentiev, NoSuchParameterError, Quadratic, Tikhonov
from .scikit import NotFittedError

__all__ = [
    "LMMSE",
    "AffineEstimator",
    "Comparison",
    "Lavrentiev",
    "NoSuchParameterError",
    "NotFittedError",
    "Quadratic",
    "Tikhonov",
    "compare",
]
