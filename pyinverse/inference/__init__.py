"""From observations to signals, their uncertainty and the noise."""

from .admm import admm
from .agem import agem, agem_admm
from .baselines import daep, dmsp
from .deconvolve import deconvolve
from .exact import Posterior
from .mala import mala
from .reconstruct import reconstruct
from .result import Result
from .sampling import SamplerState

__all__ = [
    "Posterior",
    "Result",
    "SamplerState",
    "admm",
    "agem",
    "agem_admm",
    "daep",
    "deconvolve",
    "dmsp",
    "mala",
    "reconstruct",
]
