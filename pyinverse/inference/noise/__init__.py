"""Estimates of the noise, and of a prior where there is none."""

from .blind import CRITERIA, fit_blind
from .choice import estimate_noise
from .m_step import fitted_noise, residual_sums

__all__ = ["CRITERIA", "estimate_noise", "fit_blind", "fitted_noise", "residual_sums"]
