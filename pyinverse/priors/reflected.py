"""The Gaussian prior that is fitted under an operator with no structure."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Shape
from ..covariances.cosine import CosineCov
from ..covariances.spectra import cosine_filter
from .forms import GaussianForm
from .gaussian import GaussianPrior
from .terms import Differences, cosine_frequencies


@dataclass(frozen=True, eq=False)
class _ReflectedForm(GaussianForm):
    cov: CosineCov

    def rms_difference(self, shape: Shape) -> float:
        power = self.cov.power
        roughness = Differences().power_gain(cosine_frequencies(power.shape))
        return float(np.sqrt(np.mean(power * roughness)))


class ReflectedPrior(GaussianPrior):
    """Signals of zero mean whose cosines are independent, and have these `power`s."""

    cov: CosineCov

    def __init__(self, power: Array) -> None:
        super().__init__(0, CosineCov(power))
        self.power = self.cov.power
        self.form = _ReflectedForm(mean=self.mean, cov=self.cov)

    def _smoother(self, shape: Shape, sigma: float) -> Callable[[Array], Array]:
        return cosine_filter(self.power / (self.power + sigma**2))
