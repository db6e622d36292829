"""Exact posteriors, for Gaussian priors of any size and for mixtures."""

from .dense import DenseModel
from .posterior import Posterior

__all__ = ["DenseModel", "Posterior"]
