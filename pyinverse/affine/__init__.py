"""The best affine maps from observations to signals, each within its family."""

from .comparison import Comparison, compare
from .estimator import LMMSE, AffineEstimator, NotFittedError
from .regularizers import Lavrentiev, NoSuchParameterError, Quadratic, Tikhonov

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
