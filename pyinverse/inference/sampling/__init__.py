"""The Metropolis-adjusted Langevin sampler: coordinates, steps, adaptation and summaries."""

from .adaptation import warm_up
from .sampler import Sampler
from .starts import mean_gain, mean_power, signal_spread, starting_posterior
from .summary import RunningMoments, SamplerState
from .targets import Settings, targets_for
