"""From observations to signals, their uncertainty and the noise."""

from .api.agem import agem, agem_admm
from .api.deconvolve import deconvolve
from .api.mala import mala
from .api.point_estimates import admm, daep, dmsp
from .api.reconstruct import reconstruct
from .result import Result
from .solvers.exact.posterior import Posterior
from .solvers.sampling.summary import SamplerState
from .tiles.stream import Stream

__all__ = [
    "Posterior",
    "Result",
    "SamplerState",
    "Stream",
    "admm",
    "agem",
    "agem_admm",
    "daep",
    "deconvolve",
    "dmsp",
    "mala",
    "reconstruct",
]
