"""The Metropolis-adjusted Langevin sampler: coordinates, steps, adaptation and summaries."""

from .adaptation import warm_up
from .sampler import Sampler
from .summary import RunningMoments, SamplerState
from .targets import Settings, targets_for

__all__ = ["RunningMoments", "Sampler", "SamplerState", "Settings", "targets_for", "warm_up"]
