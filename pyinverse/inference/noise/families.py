"""How many numbers each noise family takes, and what keeps a rich one from collapsing."""

import math

from ...arrays import Array, Shape
from ...covariances import FAMILIES, AutoregressiveCov, Covariance, DiagonalCov, FullCov, GroupedCov


def parameter_count(family: str, m: int) -> int:
    return {"diagonal": m, "full": m * (m + 1) // 2}.get(family, 1)


def pseudo_observations(family: str, m: int, count: float) -> float:
    """How many isotropic observations to add to `count` real ones.

    They are as many as the real ones where there is a parameter for each residual, and soon
    vanish where there are more residuals.
    """
    if family not in ("diagonal", "full"):
        return 0.0
    return count * (parameter_count(family, m) / (count * m)) ** 2


def information_penalty(cov: Covariance, m: int, count: float) -> float:
    """Schwarz's: half the logarithm of the data behind each parameter."""
    if isinstance(cov, DiagonalCov | FullCov):
        parameters = parameter_count("full" if isinstance(cov, FullCov) else "diagonal", m)
        return parameters / 2 * math.log(max(count, 8))
    parameters = 1 + len(cov.coefs) if isinstance(cov, AutoregressiveCov) else 1
    return parameters / 2 * math.log(max(count * m, 8))


def plausible_families(shape: Shape, count: float) -> list[str]:
    """Those beyond "isotropic" that groups of `count` observations could tell from it."""
    m = math.prod(shape)
    wanted = {
        "diagonal": m > 1 and count >= 4,
        "autoregressive": len(shape) == 1 and m >= 4 and count * m >= 32,
        "full": 1 < m <= count / 2,
    }
    return [family for family, possible in wanted.items() if possible]


def nearest(family: str, matrix: Array, shape: Shape, count: float) -> Covariance:
    return FAMILIES[family].nearest(matrix, shape, count)


def family_of(noise: GroupedCov) -> str:
    kind = type(getattr(noise[0], "whole", noise[0]))
    return next((name for name, family in FAMILIES.items() if family is kind), "full")
