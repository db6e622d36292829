"""The covariance of a stationary complex signal, whose spectrum need not be symmetric."""

import functools
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Cache, Constant, Shape, as_parameter, new_array, require_positive
from ..backends.fourier import mix
from ..linalg import cg, cholesky
from .base import Covariance
from .spectra import RowMap, fast_shape
from .spectral import SpectralCov

_TYPICAL_GRID = (1 << 16, 256, 48)  # On which means over all frequencies are taken.
# A signal lies in a periodic one that is longer by this share and so many samples.
_ROOM_SHARE = 0.25
_LEAST_ROOM = 16


def offsets_from(centre: Array, grid: Shape) -> tuple[Array, Array]:
    """For each frequency of a complex FFT: its distance from `centre`, and whether it lies above
    that along the last axis."""
    axes = [(np.fft.fftfreq(n) - at + 0.5) % 1 - 0.5 for n, at in zip(grid, centre, strict=True)]
    distance = np.sqrt(functools.reduce(np.add.outer, [axis**2 for axis in axes]))
    return distance, np.broadcast_to(axes[-1] >= 0, grid)


def grid_about(shape: Shape) -> Shape:
    return fast_shape(tuple(n + _LEAST_ROOM + int(_ROOM_SHARE * n) for n in shape))


def _at_negative_frequencies(values: Array, ndim: int) -> Array:
    axes = tuple(range(-ndim, 0))
    return np.roll(np.flip(values, axes), 1, axes)


def complex_filter(gains: Array, grid: Shape, fills_grid: bool = False) -> RowMap:
    """For (rows, 2, *shape) parts: pads to the `grid`, filters, and crops unless it `fills_grid`.

    The `gains` are for each frequency of a complex FFT, for all rows or for each.
    """
    mirrored = _at_negative_frequencies(gains, len(grid))[..., : grid[-1] // 2 + 1].conj()
    half = gains[..., : grid[-1] // 2 + 1]
    # The spectra of the real and of the imaginary part of the filter's taps.
    real = Constant((half + mirrored) / 2)
    imaginary = (half - mirrored) / 2j
    to_real = Constant(-imaginary)
    to_imaginary = Constant(imaginary)

    def apply(parts: Array) -> Array:
        out = new_array((len(parts), 2, *grid) if fills_grid else parts.shape, parts.dtype, parts)
        factors = [own.like(parts) for own in (real, to_real, to_imaginary, real)]
        mix(grid, [parts[:, 0], parts[:, 1]], factors, [out[:, 0], out[:, 1]])
        return out

    return apply


class CircularCov(Covariance):
    """It acts on signals of shape (2, ...), which hold the real and the imaginary part.

    Its power depends on the distance from the frequency `centre`: as that of ``sides[0]`` below it,
    and of ``sides[-1]`` above. `level` is the variance of a constant that is added.
    """

    def __init__(self, centre: ArrayLike, sides: Sequence[SpectralCov], level: float = 0.0) -> None:
        self.centre = as_parameter(centre, "centre", ndim=1)
        self.sides = list(sides)
        self.level = require_positive(level, "level", or_zero=True)
        self._cache = Cache()

    def two_sided(self, grid: Shape) -> Array:
        """The power at each frequency of a complex FFT over `grid`, without the level's."""
        distance, is_above = offsets_from(self.centre, grid)
        below, above = (
            np.interp(distance, side.frequencies, np.log(side.power))
            for side in (self.sides[0], self.sides[-1])
        )
        return np.asarray(np.exp(np.where(is_above, above, below)))

    def with_level(self, grid: Shape) -> Array:
        power = self.two_sided(grid)
        power.flat[0] += self.level * power.size
        return power

    @functools.cached_property
    def typical_spectrum(self) -> Array:
        ndim = len(self.centre)
        return self.two_sided((_TYPICAL_GRID[ndim - 1],) * ndim)

    @property
    def std(self) -> Array:
        return np.sqrt(self.typical_spectrum.mean() + self.level)

    @classmethod
    def _fit(cls, groups: list[Array]) -> Self:
        raise TypeError("A CircularCov is fitted by deconvolve, to the observations themselves.")

    @classmethod
    def nearest(cls, matrix: Array, shape: Shape, count: float) -> Self:
        return cls._fit([])

    def signal_ndim(self, shape: Shape) -> int:
        ndim = len(self.centre) + 1
        if shape[-ndim:][:1] != (2,) or len(shape) < ndim:
            raise ValueError(f"This covariance was fitted to complex signals of {ndim - 1} axes.")
        return ndim

    def multiplier(self, shape: Shape) -> RowMap:
        grid = grid_about(shape[1:])
        return self._cache.get_or_make(grid, lambda: complex_filter(self.with_level(grid), grid))

    def solver(self, shape: Shape, white: float = 0.0) -> RowMap:
        """With white noise of the variance `white` added."""
        grid = grid_about(shape[1:])
        power = self.with_level(grid) + white
        multiply, precondition = (complex_filter(own, grid) for own in (power, 1 / power))
        return lambda x: cg(multiply, x, precondition, ndim=len(shape)).x

    def _logdet(self, shape: Shape) -> float:
        return float(cholesky(self.to_dense(shape)).logdet())

    def _sample(self, shape: Shape, count: int, rng: np.random.Generator) -> Array:
        grid = grid_about(shape[1:])
        whole = complex_filter(np.sqrt(self.with_level(grid)), grid)(
            rng.standard_normal((count, 2, *grid))
        )
        return whole[(slice(None), *map(slice, shape))]

    def __repr__(self) -> str:
        return f"<CircularCov of std {math.sqrt(self.typical_spectrum.mean()):.4g}>"


def two_sided_spectrum(cov: Covariance, grid: Shape) -> Array:
    """The power at each frequency of a complex FFT over `grid`."""
    if isinstance(cov, CircularCov):
        return cov.two_sided(grid)
    half = np.broadcast_to(cov.spectrum(grid), (*grid[:-1], grid[-1] // 2 + 1))
    mirrored = half[np.ix_(*(-np.arange(n) for n in grid[:-1]), np.arange(1, (grid[-1] + 1) // 2))]
    return np.concatenate([half, mirrored[..., ::-1]], axis=-1)


def is_stationary(cov: Covariance, ndim: int) -> bool:
    """For real or complex signals of `ndim` axes."""
    return isinstance(cov, CircularCov) or cov.has_spectrum or cov.lags((1,) * ndim) is not None
