"""Estimates of the noise, and of a prior where there is none."""
