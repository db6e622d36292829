"""What is known of signals before they are observed."""

from .base import Prior, as_prior
from .dae import DAE
from .gaussian import GaussianPrior, as_gaussian_prior
from .mixture import MixturePrior
from .wrapped import DenoiserPrior, DensityPrior, LaplacePrior
from .patchwise import Patchwise
from .total_variation import TotalVariation
