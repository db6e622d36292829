"""Stationary covariances that are given by their spectrum."""

from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Cache, Shape, as_parameter, require_integer, to_device_of
from ..backends.arithmetic import exponential
from ..backends.threads import map_rows
from ..operators.structure import convolved
from .spectra import fast_shape, outer_product, radial_frequency
from .stationary import StationaryCov

_STRIPE_REACH = 4096
_INTERPOLATION_NANOSECONDS = 4
_HOST = np.empty(0)


class SpectralCov(StationaryCov):
    """A stationary covariance whose power depends only on the distance from frequency zero.

    Fitted priors and fitted coloured noise are of this kind.

    Args:
        frequencies: Rising from 0, in turns a sample.
        power: At each frequency. Its logarithm is straight in between, and constant past the last.
            White noise has its variance as its power.
        ndim: How many axes a signal has.
        stripes: For each axis, the variance of further noise that is constant along it.
        resolution: How many samples it takes to resolve the narrowest peak, if there are any.

    Example:
        >>> cov = pi.SpectralCov([0, 0.5], [4, 4])
        >>> round(float(cov.std), 3)
        2.0
    """

    has_spectrum = True

    def __init__(
        self,
        frequencies: ArrayLike,
        power: ArrayLike,
        ndim: int = 1,
        stripes: ArrayLike | None = None,
        resolution: int = 0,
    ) -> None:
        self.frequencies = as_parameter(frequencies, "frequencies", ndim=1)
        self.power = as_parameter(power, "power", ndim=1)
        self.ndim = require_integer(ndim, "ndim")
        self.stripes = None if stripes is None else as_parameter(stripes, "stripes", ndim=1)
        self.resolution = require_integer(resolution, "resolution", minimum=0)
        rising = (self.frequencies[1:] > self.frequencies[:-1]).all()
        if self.power.shape != self.frequencies.shape or not rising or self.power.min() <= 0:
            raise ValueError("frequencies must rise, and power must be above 0 at each of them.")
        if self.ndim > 3:
            raise ValueError(f"ndim must be at most 3, not {ndim}.")
        if self.stripes is not None and (len(self.stripes) != ndim or self.stripes.min() < 0):
            raise ValueError(f"stripes must hold a variance for each of the {ndim} axes.")
        self._log_power = np.log(self.power)
        self._cache = Cache()

    @staticmethod
    def root_reach(ndim: int) -> int:
        """How far the filter behind the lags reaches. That leaves out power at the very lowest
        frequencies, which data fix anyway."""
        return (2048, 48, 12)[ndim - 1]

    def signal_ndim(self, shape: Shape) -> int:
        if len(shape) < self.ndim:
            raise ValueError(f"A {self.ndim}-D SpectralCov does not fit signals of {shape}.")
        return self.ndim

    def _radial_spectrum(self, grid: Shape, like: Array = _HOST) -> Array:
        """Negative frequencies mirror the positive ones, so only those are worked out."""
        frequency = radial_frequency(grid, like, positive=True)
        knots, levels = to_device_of(self.frequencies, like), to_device_of(self._log_power, like)
        interpolate = partial(np.interp, xp=knots, fp=levels)
        power = map_rows(interpolate, frequency.ravel(), _INTERPOLATION_NANOSECONDS)
        power = exponential(power, out=power).reshape(frequency.shape)
        for axis, size in enumerate(grid[:-1]):
            mirrored = power[(slice(None),) * axis + (slice((size - 1) // 2, 0, -1),)]
            power = np.concatenate([power, mirrored], axis)
        return power

    def _striped_axes(self) -> list[tuple[int, float]]:
        variances = [] if self.stripes is None else self.stripes.tolist()
        return [(axis, variance) for axis, variance in enumerate(variances) if variance]

    def spectrum(self, grid: Shape) -> Array:
        return self.spectrum_beside(grid, _HOST)

    def spectrum_beside(self, grid: Shape, like: Array) -> Array:
        own = grid[-self.ndim :]
        power = self._radial_spectrum(own, like)
        for axis, variance in self._striped_axes():
            power[(slice(None),) * axis + (0,)] += variance * own[axis]
        return power.reshape((1,) * (len(grid) - self.ndim) + power.shape)

    def reach(self, shape: Shape) -> Shape:
        own = [self.resolution] * self.ndim
        for axis, _ in self._striped_axes():
            own[axis] = shape[axis - self.ndim]
        return (0,) * (len(shape) - self.ndim) + tuple(own)

    @cached_property
    def _lags(self) -> Array:
        """The autocorrelation of a short filter, so that they are semidefinite."""
        from scipy.fft import irfftn

        reach = max(self.root_reach(self.ndim), self.resolution)
        grid = fast_shape((4 * reach + 1,) * self.ndim)
        offsets = np.arange(-reach, reach + 1)
        root = irfftn(np.sqrt(self._radial_spectrum(grid)), grid)[np.ix_(*[offsets] * self.ndim)]
        # Flat in the middle and smooth at its ends, so that it leaks nothing to high frequencies.
        root *= outer_product([np.exp(-12 * (offsets / reach) ** 4)] * self.ndim)
        lags = convolved(root, root)
        for axis, variance in self._striped_axes():
            lags = _with_stripes(lags, axis, variance)
        return (lags + np.flip(lags)) / 2

    @cached_property
    def _variance(self) -> float:  # type: ignore[override]
        return float(self._lags.flat[self._lags.size // 2])

    @cached_property
    def autocovariance(self) -> Array:  # type: ignore[override]
        """As `StationaryCov` takes it."""
        return self._lags[len(self._lags) // 2 :] if self.ndim == 1 else self._lags

    def __repr__(self) -> str:
        stripes = "" if self.stripes is None else ", with stripes"
        lines = ", with spectral lines" if self.resolution else ""
        return f"<SpectralCov of std {self.std:.4g}{lines}{stripes}>"


def _with_stripes(lags: Array, axis: int, variance: float) -> Array:
    """Lags must end somewhere, so stripes fade out slowly."""
    widths = [(0, 0)] * lags.ndim
    widths[axis] = (_STRIPE_REACH - lags.shape[axis] // 2,) * 2
    lags = np.pad(lags, widths)
    line: list[int | slice] = [size // 2 for size in lags.shape]
    line[axis] = slice(None)
    lags[tuple(line)] += variance * np.bartlett(2 * _STRIPE_REACH + 1)
    return lags
