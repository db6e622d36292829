"""How observations scatter about their prediction ``A x``."""

from .base import Likelihood, LocalQuadratic
from .gaussian import GaussianNoise, known_noise
from .poisson import PoissonNoise
from .student import StudentNoise

__all__ = [
    "GaussianNoise",
    "Likelihood",
    "LocalQuadratic",
    "PoissonNoise",
    "StudentNoise",
    "known_noise",
]
