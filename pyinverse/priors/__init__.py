"""What is known of signals before they are observed."""

from .base import Prior, as_prior
from .dae import DAE
from .gaussian import GaussianPrior, as_gaussian_prior
from .mixture import MixturePrior
from .patchwise import Patchwise
from .total_variation import TotalVariation
from .wrapped import DenoiserPrior, DensityPrior, LaplacePrior

__all__ = [
    "DAE",
    "DenoiserPrior",
    "DensityPrior",
    "GaussianPrior",
    "LaplacePrior",
    "MixturePrior",
    "Patchwise",
    "Prior",
    "TotalVariation",
    "as_gaussian_prior",
    "as_prior",
]
