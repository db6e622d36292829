"""Power spectra along one axis, of a noise model and of data.

They are two-sided, so white noise has its variance as its power, whatever the number of axes.
"""

import numpy as np

from ..arrays import Array, Shape
from ..covariances import Covariance, GroupedCov, IsotropicCov
from ..covariances.spectra import fast_shape
from ..likelihoods import GaussianNoise, Likelihood, StudentNoise

Noise = Covariance | GroupedCov | Likelihood

_GRID_SIDES = (4096, 256, 64)  # The least, by the number of axes.
_POINTS_ON_A_PEAK = 4
_LEAST_SEGMENT = 256
_MOST_SAMPLES = 1 << 22
_LOWEST_SHARE = 1e-16  # Of the greatest power. Below it there is only rounding.


def gaussian_part(noise: Noise) -> Covariance | GroupedCov:
    """What has this noise's spectrum. With weights, it is that of a sample of weight one."""
    if isinstance(noise, GaussianNoise):
        return noise.cov
    if not isinstance(noise, Likelihood):
        return noise
    levels = np.asarray(noise.std, np.float64)
    if isinstance(noise, StudentNoise) and np.isinf(levels).any():  # It has no variance.
        levels = np.asarray(noise.scale)
    if not (levels > 0).all():
        raise ValueError(f"{noise!r} has no level until it meets data. Draw a result's noise.")
    if levels.ndim:
        return GroupedCov(levels**2, np.arange(len(levels)))
    return IsotropicCov(std=float(levels))


def covariance_of_row(noise: Noise, row: int) -> Covariance:
    """For that observation of the flattened batch."""
    cov = gaussian_part(noise)
    return cov[int(cov.labels[row])] if isinstance(cov, GroupedCov) else cov


def decibels(power: Array) -> Array:
    return 10 * np.log10(power.clip(_LOWEST_SHARE * power.max() + np.finfo(np.float64).tiny))


def model_spectrum(cov: Covariance, shape: Shape, axis: int) -> tuple[Array, Array]:
    """Frequencies above 0 in cycles a sample, and the power there of lines along `axis`."""
    if cov.is_dense:
        return _matrix_spectrum(cov.to_dense(shape), shape, axis)
    side = _GRID_SIDES[min(len(shape), 3) - 1]
    if len(shape) == 1:
        side = max(side, _POINTS_ON_A_PEAK * cov.reach((max(side, *shape),))[0])
    grid = fast_shape((side,) * len(shape))
    power = np.broadcast_to(cov.spectrum(grid), (*grid[:-1], grid[-1] // 2 + 1))
    if len(grid) == 1:
        return np.fft.rfftfreq(grid[0])[1:], power[1:]
    lags = np.fft.irfftn(power, grid, range(len(grid)))
    line = np.moveaxis(lags, axis, -1)[(0,) * (len(grid) - 1)]
    return np.fft.rfftfreq(len(line))[1:], np.fft.rfft(line).real[1:]


def _matrix_spectrum(matrix: Array, shape: Shape, axis: int) -> tuple[Array, Array]:
    """The mean periodogram, since such noise need not be stationary."""
    n = shape[axis]
    lines = len(matrix) // n
    pairs = np.moveaxis(matrix.reshape(shape + shape), (axis, len(shape) + axis), (0, 1))
    along = pairs.reshape(n, n, lines, lines).trace(axis1=2, axis2=3) / lines
    power = np.fft.ifft(np.fft.fft(along, axis=0), axis=1).diagonal().real
    return np.fft.rfftfreq(n)[1:], power[1 : n // 2 + 1]


def data_spectrum(values: Array, axis: int) -> tuple[Array, Array]:
    """As `model_spectrum`, by Welch's method on part of a large array. NaN marks a gap."""
    from scipy.signal import welch

    lines = np.moveaxis(values, axis, -1)[..., :_MOST_SAMPLES]
    lines = lines.reshape(-1, lines.shape[-1])
    lines = lines[:: max(1, lines.size // _MOST_SAMPLES)].astype(np.float64, order="C")
    flat = lines.reshape(-1)
    missing = np.isnan(flat)
    if missing.any() and not missing.all():  # A constant would add its steps to every frequency.
        flat[missing] = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), flat[~missing])
    n = lines.shape[-1]
    segment = min(n, max(_LEAST_SEGMENT, round(8 * n**0.5)))
    _, power = welch(lines, nperseg=segment, return_onesided=False)
    return np.fft.rfftfreq(segment)[1:], power.mean(axis=0)[1 : segment // 2 + 1]
