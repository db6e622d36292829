"""What is known of signals before they are observed."""

from .adaptive import AdaptivePrior
from .base import Prior
from .convert import PriorLike, as_gaussian_prior, as_prior
from .dae import DAE
from .fitted import FittedPrior
from .gaussian import GaussianPrior
from .grouped import GroupedPrior, joined_priors
from .laplace import LaplacePrior
from .mixture import MixturePrior
from .patchwise import Patchwise
from .positive import PositivePrior
from .sparse import SparsePrior
from .total_variation import TotalVariation
from .wrapped import DenoiserPrior, DensityPrior

__all__ = [
    "CANDIDATES",
    "DAE",
    "AdaptivePrior",
    "DenoiserPrior",
    "DensityPrior",
    "FittedPrior",
    "GaussianPrior",
    "GroupedPrior",
    "LaplacePrior",
    "MixturePrior",
    "Patchwise",
    "PositivePrior",
    "Prior",
    "PriorLike",
    "SparsePrior",
    "TotalVariation",
    "as_gaussian_prior",
    "as_prior",
    "joined_priors",
]

# What the default call chooses from, beside the stationary prior. `prior=` takes their names.
CANDIDATES: tuple[Prior, ...] = (AdaptivePrior(), PositivePrior(), SparsePrior(), TotalVariation())
