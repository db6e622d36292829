"""The exact posterior mean where signals have one or two latent numbers: the Bayes floor."""

import numpy as np

from ..arrays import Array, row_slices
from ..operators import Operator
from ..priors.components import normalized
from .datasets import manifold_signals


def latent_grid(length: int, latents: int) -> Array:
    """The signals at the middles of cells that are far finer than any posterior here."""
    cells = 6000 if latents == 1 else 600
    values = 2 + 3 * (np.arange(cells) + 0.5) / cells
    alpha, beta = (values, 0.0) if latents == 1 else np.meshgrid(values, values)
    return manifold_signals(alpha, beta, length).reshape(-1, length)


def bayes_estimate(A: Operator, Y: Array, grid: Array, noise_std: Array | float) -> Array:
    """No method has a smaller mean squared error."""
    blurred, estimates = A(grid) / noise_std, np.empty((len(Y), grid.shape[1]))
    energies = np.sum(blurred**2, axis=1) / 2
    for part in row_slices(Y, len(grid) // 16):
        estimates[part] = normalized((Y[part] / noise_std) @ blurred.T - energies)[0] @ grid
    return estimates


def rmse(estimates: Array, signals: Array) -> Array:
    """Of each signal."""
    return np.sqrt(np.mean((estimates - signals) ** 2, axis=-1))
