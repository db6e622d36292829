"""A fitted noise at another level."""

import numpy as np

from ...covariances import Covariance, DiagonalCov, IsotropicCov, SpectralCov


def louder(noise: Covariance, factor: float) -> Covariance:
    """With its power times `factor`. Unless that is one, it is spectral or independent."""
    if factor == 1:
        return noise
    if isinstance(noise, SpectralCov):
        stripes = None if noise.stripes is None else factor * noise.stripes
        power = factor * noise.power
        return SpectralCov(
            noise.frequencies, power, noise.ndim, stripes, resolution=noise.resolution
        )
    std = noise.std * factor**0.5
    return DiagonalCov(std=std) if np.ndim(std) else IsotropicCov(std=std)
