"""Exact posteriors, for Gaussian priors of any size and for mixtures."""
