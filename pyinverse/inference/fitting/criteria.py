"""The prior's strength by cross-validation or by the discrepancy principle, not by likelihood."""

from dataclasses import replace

import numpy as np

from .whittle import Levels, Whittle

_SHIFTS = np.linspace(-12, 12, 481)  # Of the logarithm of the signal's power.


def retuned(whittle: Whittle, levels: Levels, criterion: str, is_noise_known: bool) -> Levels:
    """With the spectra's shapes kept."""
    if criterion == "likelihood":
        return levels
    signal, noise = whittle.parts(levels)
    left = noise / (np.exp(_SHIFTS)[:, None] * signal + noise)  # Of each cell, as residual.
    shares = whittle.cells.shares
    residual = (left**2 * whittle.power / noise) @ shares + 1e-300
    if criterion == "discrepancy":
        return replace(levels, signal=levels.signal + _SHIFTS[np.argmin(abs(np.log(residual)))])
    best = np.argmin(residual / (left @ shares) ** 2)
    change = 0 if is_noise_known else np.log(residual[best] / (left[best] @ shares))
    return replace(
        levels, signal=levels.signal + _SHIFTS[best] + change, noise=levels.noise + change
    )
