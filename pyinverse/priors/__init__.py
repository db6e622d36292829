"""What is known of signals before they are observed."""

from .base import Prior
from .convert import PriorLike, as_gaussian_prior, as_prior
from .dae import DAE
from .fitted import FittedPrior
from .gaussian import GaussianPrior
from .laplace import LaplacePrior
from .mixture import MixturePrior
from .patchwise import Patchwise
from .sparse import SparsePrior
from .total_variation import TotalVariation
from .wrapped import DenoiserPrior, DensityPrior

__all__ = [
    "DAE",
    "DenoiserPrior",
    "DensityPrior",
    "FittedPrior",
    "GaussianPrior",
    "LaplacePrior",
    "MixturePrior",
    "Patchwise",
    "Prior",
    "PriorLike",
    "SparsePrior",
    "TotalVariation",
    "as_gaussian_prior",
    "as_prior",
]
