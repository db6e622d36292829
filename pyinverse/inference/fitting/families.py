"""The families of Gaussian noise that can be fitted. Observations have m samples."""

import math
from typing import Literal

from ...arrays import Array, Shape
from ...covariances import AutoregressiveCov, Covariance, DiagonalCov, FullCov, IsotropicCov
from .. import tuning
from .scoring import schwarz_penalty

# What is summed of residuals: their mean square, each sample's square, the products within a
# sliding window, or all products.
type Statistic = Literal["power", "squares", "lagged", "matrix"]


class NoiseFamily:
    """White noise of one level. The other families say where they differ."""

    name = "isotropic"
    covariance: type[Covariance] = IsotropicCov
    statistic: Statistic = "power"
    # A stationary family learns from every sample, and the others only from every observation.
    is_stationary = True
    is_dense = False  # Whether its members are matrices.
    allows_white = True  # Whether white noise will do where nothing more can be fitted.
    is_open = False  # Whether the family is itself to be chosen.
    may_be_coloured = False  # Whether a fit by spectra may find more than white noise.
    colour_price = tuning.ASKED_COLOUR_PRICE  # The log likelihood by which colour must then win.
    needs_recursion = False  # Whether its members are autoregressive processes.
    is_counts = False  # Whether the variance follows the signal.

    @property
    def simplest(self) -> "NoiseFamily":
        """The family to fit where there can be no comparison."""
        return self

    def candidates(self, shape: Shape, count: float) -> "list[NoiseFamily]":
        """The families to compare for groups of `count` observations, the simplest first."""
        return [self]

    def is_plausible(self, shape: Shape, count: float) -> bool:
        """Whether `count` observations could tell it from white noise."""
        return True

    def parameter_count(self, m: int, member: Covariance | None = None) -> int:
        """Of `member`, or of the simplest one."""
        return 1

    def score(
        self,
        log_likelihood: Array | float,
        m: int,
        count: Array | float,
        member: Covariance | None = None,
    ) -> Array:
        """The penalised log likelihood of `count` observations."""
        data = count * m if self.is_stationary else count
        return log_likelihood - schwarz_penalty(self.parameter_count(m, member), data)

    def pseudo_observations(self, m: int, count: float) -> float:
        """How many white observations to add to `count` real ones, so that a fit cannot collapse.

        They are as many as the real ones where there is a parameter for each residual, and soon
        vanish where there are more residuals.
        """
        return 0.0 if self.is_stationary else count * (self.parameter_count(m) / (count * m)) ** 2

    def nearest(self, matrix: Array, shape: Shape, count: float) -> Covariance:
        """The member that fits the second moment of `count` observations."""
        return self.covariance.nearest(matrix, shape, count)


class _Diagonal(NoiseFamily):
    name = "diagonal"
    covariance = DiagonalCov
    statistic = "squares"
    is_stationary = False
    allows_white = False

    def is_plausible(self, shape: Shape, count: float) -> bool:
        return math.prod(shape) > 1 and count >= 4

    def parameter_count(self, m: int, member: Covariance | None = None) -> int:
        return m


class _Autoregressive(NoiseFamily):
    name = "autoregressive"
    covariance = AutoregressiveCov
    statistic = "lagged"
    allows_white = False
    may_be_coloured = True
    needs_recursion = True

    def is_plausible(self, shape: Shape, count: float) -> bool:
        return len(shape) == 1 and shape[0] >= 4 and count * shape[0] >= 32

    def parameter_count(self, m: int, member: Covariance | None = None) -> int:
        return 1 + len(member.coefs) if isinstance(member, AutoregressiveCov) else 1


class _Stationary(_Autoregressive):
    """Any spectrum. Fits by matrices take it to be autoregressive."""

    name = "stationary"
    allows_white = True
    needs_recursion = False


class _Counts(NoiseFamily):
    name = "poisson"
    is_counts = True


class _Full(NoiseFamily):
    name = "full"
    covariance = FullCov
    statistic = "matrix"
    is_stationary = False
    is_dense = True
    allows_white = False

    def is_plausible(self, shape: Shape, count: float) -> bool:
        return 1 < math.prod(shape) <= count / 2

    def parameter_count(self, m: int, member: Covariance | None = None) -> int:
        return m * (m + 1) // 2


class _Open(NoiseFamily):
    name = "auto"
    is_open = True
    may_be_coloured = True
    colour_price = tuning.COLOUR_PRICE

    @property
    def simplest(self) -> NoiseFamily:
        return ISOTROPIC

    def candidates(self, shape: Shape, count: float) -> list[NoiseFamily]:
        return [family for family in _CLOSED if family.is_plausible(shape, count)]


AUTO = _Open()
ISOTROPIC = NoiseFamily()
_FULL = _Full()
_CLOSED = (ISOTROPIC, _Diagonal(), _Autoregressive(), _FULL)
NOISE_FAMILIES = {family.name: family for family in (AUTO, *_CLOSED, _Stationary(), _Counts())}


def family_of(cov: Covariance) -> NoiseFamily:
    return next((family for family in _CLOSED if type(cov.unmasked) is family.covariance), _FULL)
