"""How far from a sample the observations still change its estimate."""

import numpy as np

from ...arrays import Array, Shape
from ...covariances import Covariance
from ...covariances.circular import two_sided_spectrum
from ...covariances.spectra import fast_shape, wrapped
from .. import tuning

# What the observations beyond the reach may explain of a sample, as a share of its error variance.
# That is 0.01 dB at the very edge of a tile.
_NEGLECTED_SHARE = 3e-3
# The least side of the grid on which the reach is sought, in 1-D, 2-D and 3-D.
_LEAST_GRID = (1 << 16, 256, 64)
_GRID_TO_KERNEL = (16, 8, 4)


def reach_of(kernel: Array, origin: Shape, signal: Covariance, noise: Covariance) -> Shape:
    """Along each axis, for the linear estimate under a stationary signal and noise.

    The estimate is a sum over the observations' innovations. Cutting the record off drops the terms
    beyond the cut, and leaves the others as they are.
    """
    from scipy.fft import fftn

    ndim = kernel.ndim
    least = (_LEAST_GRID[ndim - 1],) * ndim
    lengths = np.maximum(kernel.shape, np.maximum(signal.reach(least), noise.reach(least)) // 4)
    grid = fast_shape(tuple(np.maximum(least, _GRID_TO_KERNEL[ndim - 1] * lengths)))
    transfer = fftn(wrapped(kernel, grid, origin))
    power = two_sided_spectrum(signal, grid)
    floor = two_sided_spectrum(noise, grid)
    total = power * abs(transfer) ** 2 + floor
    total = np.maximum(total, tuning.QUIETEST * total.max() or 1.0)
    error = np.mean(power * np.maximum(floor, tuning.QUIETEST * total.max()) / total)
    wiener = power * transfer.conj() / total
    allowed = _NEGLECTED_SHARE * float(error)
    reaches = []
    for axis in range(ndim):
        # Both factors are cut to half of the grid, or their long tails would wrap round it.
        root = _one_sided(_minimum_phase(total, axis), axis).conj()
        sides = (_one_sided(gains, axis) * root for gains in (wiener, wiener.conj()))
        reaches.append(max(_tail(side, axis, allowed) for side in sides))
    return tuple(reaches)


def _minimum_phase(power: Array, axis: int) -> Array:
    """The root of `power` that is causal along `axis`, and has a causal inverse."""
    from scipy.fft import fft, ifft

    size = power.shape[axis]
    causal = (1 + np.sign(size / 2 - np.arange(size))) / 2
    causal[0] = 0.5
    cepstrum = ifft(np.log(power), axis=axis).swapaxes(axis, -1) * causal
    return np.exp(fft(cepstrum).swapaxes(axis, -1))


def _one_sided(gains: Array, axis: int) -> Array:
    """The filter without its negative lags along `axis`."""
    from scipy.fft import fft, ifft

    taps = ifft(gains, axis=axis).swapaxes(axis, -1)
    taps[..., (taps.shape[-1] + 1) // 2 :] = 0
    return np.asarray(fft(taps).swapaxes(axis, -1))


def _tail(gains: Array, axis: int, allowed: float) -> int:
    """The positive lag beyond which the filter's energy is under `allowed`."""
    from scipy.fft import ifftn

    size = gains.shape[axis]
    energy = np.moveaxis(abs(ifftn(gains)) ** 2, axis, 0).reshape(size, -1).sum(axis=1)
    beyond = np.cumsum(energy[: size // 2][::-1])
    return int(np.sum(beyond > allowed))
