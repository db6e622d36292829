"""A blind fit under a complex convolution, whose spectra are not symmetric.

Frequencies are counted from the centre of the observations' power, so that a carrier is resolved as
finely as a real signal's lowest frequencies are. In 1-D each side of it has a fit of its own.
"""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from ...arrays import Array, Cache, Shape, to_host
from ...backends.config import workers
from ...covariances import Covariance, IsotropicCov, SpectralCov, group_rows
from ...covariances.circular import CircularCov, offsets_from, two_sided_spectrum
from ...covariances.spectra import cropped, flat_top, outer_product, wrapped
from ...operators import Convolution
from ...operators.structure import convolved
from ...priors import FittedPrior
from ...priors.complex_signals import CircularPrior
from .. import tuning
from ..problem import Problem
from ..solvers.exact.level import is_level_visible
from .blind import BlindFit, group_labels, known_member
from .grouping import has_scaled_noise, pooled_sample
from .plain_spectra import PlainSpectra, WhiteNoise
from .scoring import Fit
from .separation import Separation, Separator
from .whittle import Cells, Whittle

_SEGMENT = (1 << 13, 192, 48)  # The side of one, in 1-D, 2-D and 3-D.
_MOST_SEGMENTS = (64, 6, 3)  # Along each axis.
_GROUP_BANDS = 64  # In which observations are compared.
# The correlation between neighbours under which the power has no centre worth the name.
_LEAST_CORRELATION = 0.1
# The log likelihood that each knot of a free spectrum must gain, as in Akaike's rule.
_KNOT_PRICE = 1.0


class _Periodogram:
    """Of complex observations of `shape`, under (1 or observations, *taps) `kernels`."""

    def __init__(self, shape: Shape, kernels: Array) -> None:
        ndim = len(shape)
        taps = kernels.shape[1:]
        self._axes = tuple(range(1, ndim + 1))
        sides = np.maximum(_SEGMENT[ndim - 1], tuning.SEGMENT_TO_KERNEL * np.array(taps))
        self.grid = tuple(np.where(shape < 2 * sides, shape, sides).tolist())
        spans = []
        tapers = []
        for n, side in zip(shape, self.grid, strict=True):
            starts = np.linspace(0, n - side, min(-(-n // side), _MOST_SEGMENTS[ndim - 1]))
            spans.append([slice(at, at + side) for at in starts.astype(int).tolist()])
            ramp = max(side // tuning.SEGMENT_TO_RAMP, tuning.LEAST_RAMP[ndim - 1])
            taper = flat_top(side, ramp)
            tapers.append(taper / np.linalg.norm(taper))
        self._regions = list(product(*spans))
        self._taper = outer_product(tapers)
        self.count = min(len(self._regions), np.prod(shape) / np.prod(self.grid))
        flipped = np.flip(kernels, self._axes).conj()
        self.gains = self._expected(Convolution(flipped, taps)(kernels), tapers)

    def _expected(self, lags: Array, tapers: list[Array]) -> Array:
        lags = cropped(lags, (len(lags), *self.grid))
        windows = [
            cropped(convolved(taper, taper), (size // 2 + 1,))
            for taper, size in zip(tapers, lags.shape[1:], strict=True)
        ]
        leaky = lags * outer_product(windows) ** tuning.LEAKAGE_ALLOWANCE
        middle = (0, *(size // 2 for size in lags.shape[1:]))
        gains = self._transform(wrapped(leaky, (len(lags), *self.grid), middle)).real
        return np.maximum(gains, tuning.LEAST_GAIN * gains.max(self._axes, keepdims=True))

    def _transform(self, values: Array) -> Array:
        from scipy.fft import fftn

        return np.asarray(fftn(values, axes=self._axes, overwrite_x=True, workers=workers()))

    def powers(self, parts: Array, first: int) -> list[tuple[Array, Array]]:
        """For each row, the power at each frequency, and that of its mean."""
        rounding = (tuning.ROUNDING_SHARE * np.finfo(parts.dtype).eps) ** 2
        real, imaginary = to_host(parts).swapaxes(0, 1)
        power = np.zeros((len(parts), *self.grid))
        level = np.zeros((len(parts), *[1] * len(self.grid)))
        for region in self._regions:
            segments = real[:, *region].astype(np.float64) + 1j * imaginary[:, *region]
            means = (segments * self._taper).sum(self._axes, keepdims=True) / self._taper.sum()
            power += abs(self._transform((segments - means) * self._taper)) ** 2
            level += abs(means) ** 2
        scale = 0.5 / len(self._regions)  # Each part is scaled to the power of the whole.
        return [(scale * (power + rounding * level), scale * level.ravel())]


@dataclass(frozen=True)
class _Pool:
    """Observations that share a fit. Each array is (kernels, *grid)."""

    gain: Array
    power: Array
    segments: float  # The independent ones in an observation.
    count: int  # The observations whose mean each power is.

    @classmethod
    def of(cls, periodogram: _Periodogram, powers: Array, rows: slice | Array) -> Self:
        own = powers[rows]
        if len(periodogram.gains) == 1:
            return cls(periodogram.gains, own.mean(0, keepdims=True), periodogram.count, len(own))
        sample = pooled_sample(own)
        return cls(periodogram.gains[rows][sample], own[sample], periodogram.count, 1)

    @property
    def grid(self) -> Shape:
        return self.power.shape[1:]


def _centre(power: Array) -> Array:
    """Along each axis, the phase by which a sample leads its neighbour, in turns."""
    lags = np.fft.ifftn(power)
    steps = np.eye(power.ndim, dtype=int) % power.shape
    neighbours = np.array([lags[tuple(step)] for step in steps])
    is_clear = abs(neighbours) > _LEAST_CORRELATION * abs(lags.flat[0])
    nearest = np.round(np.angle(neighbours) / (2 * np.pi) * power.shape) / power.shape
    return np.asarray(nearest * is_clear)


class _Side:
    """The frequencies that are `used`, at their `distance` from the centre."""

    def __init__(self, pool: _Pool, distance: Array, used: Array) -> None:
        weights = pool.segments * used.astype(float)
        weights.flat[0] = 0  # The mean is removed.
        self._pool = pool
        self._cells = Cells.of(distance, pool.gain, weights, max(pool.grid))
        self._separator = Separator(self._cells)
        self._power = self._means(pool.power)
        self._free = Whittle(self._cells, self._power, pool.count)

    def _means(self, values: Array) -> Array:
        return np.asarray(
            self._cells.means(np.broadcast_to(values, self._pool.gain.shape)[None])[0]
        )

    def with_free_noise(self, problem: Problem) -> tuple[Whittle, Fit[Separation]]:
        whittle = self._free
        if problem.family.may_be_coloured:
            price = problem.family.colour_price
            return whittle, self._separator.with_any_noise(whittle, price, lambda: whittle)
        return whittle, self._separator.despite_white_noise(whittle, lambda: whittle)

    def with_noise(self, noise: Array) -> tuple[Whittle, Fit[Separation]]:
        whittle = Whittle(self._cells, self._power, self._pool.count, self._means(noise))
        return whittle, self._separator.despite_given_noise(whittle, lambda: self._free)


def _spectrum(whittle: Whittle, log_power: Array) -> SpectralCov:
    return SpectralCov(whittle.cells.knots, whittle.unit * np.exp(log_power), whittle.cells.ndim)


def _shared_noise(sides: list[_Side], levels: list[float], grid: Shape) -> float:
    """The white level, of those that the sides found, that suits all of them best."""

    def score(level: float) -> float:
        return sum(side.with_noise(np.full(grid, level))[1].score for side in sides)

    return levels[0] if len(levels) == 1 else max(levels, key=score)


def _signal_sides(sides: list[_Side], noise: Array) -> tuple[list[SpectralCov], bool]:
    """Under a known `noise` spectrum, and whether the fits converged."""
    fits = [side.with_noise(noise) for side in sides]
    spectra = [_spectrum(w, fit.value.levels.signal - np.log(w.cells.peak_gain)) for w, fit in fits]
    return spectra, all(fit.converged for _, fit in fits)


def _white_level(pool: _Pool, centre: Array, sides: list[_Side], levels: list[float]) -> WhiteNoise:
    """From the `levels` that the sides found, unless a plain spectrum explains the data as well.

    A free spectrum can mimic the kernel's ripples, and then leaves the noise's level open.
    """
    grid = pool.grid
    level = _shared_noise(sides, levels, grid)
    spectra, _ = _signal_sides(sides, np.full(grid, level))
    data = PlainSpectra(pool.power, pool.gain, pool.segments * pool.count)
    free = data.log_likelihood(CircularCov(centre, spectra).two_sided(grid), level)
    plain = data.best(level)
    knots = sum(len(spectrum.frequencies) for spectrum in spectra)
    return plain.value if plain.score > free - _KNOT_PRICE * knots else WhiteNoise(level)


class _GroupFit(NamedTuple):
    centre: Array
    sides: list[SpectralCov]  # Of the signal.
    noise: Covariance
    doubt: float
    converged: bool

    def expected(self, gains: Array) -> Array:
        grid = gains.shape[1:]
        signal = CircularCov(self.centre, self.sides).two_sided(grid)
        return np.asarray(gains * signal + two_sided_spectrum(self.noise, grid))


def _fit_group(
    problem: Problem, pool: _Pool, noise: Covariance | None, is_rough: bool = False
) -> _GroupFit:
    """A fit that `is_rough` explains the power as well, but may split it less well."""
    grid = pool.grid
    centre = _centre(pool.power.mean(axis=0))
    distance, is_above = offsets_from(centre, grid)
    halves = [~is_above, is_above] if len(grid) == 1 else [np.ones(grid, bool)]
    sides = [_Side(pool, distance, used) for used in halves]
    doubt = 0.0
    if noise is None:
        free = [side.with_free_noise(problem) for side in sides]
        colours = [_spectrum(whittle, fit.value.levels.noise) for whittle, fit in free]
        doubt = float(np.mean([w.unit / w.cells.peak_gain * fit.value.doubt for w, fit in free]))
        if all(fit.value.is_white for _, fit in free):
            levels = [float(colour.power[0]) for colour in colours]
            white = (
                WhiteNoise(min(levels)) if is_rough else _white_level(pool, centre, sides, levels)
            )
            noise = IsotropicCov(var=white.variance)
            doubt += white.doubt
        else:
            noise = CircularCov(centre, colours)
    spectra, converged = _signal_sides(sides, two_sided_spectrum(noise, grid))
    return _GroupFit(centre, spectra, noise, doubt, converged)


def fit_complex_spectra(problem: Problem, kernel: Array) -> Fit[BlindFit]:
    kernels = kernel[None] if problem.bank is None else problem.bank.kernels
    periodogram = _Periodogram(problem.A.out_shape[1:], kernels)
    powers, levels = map(np.concatenate, zip(*problem.Y.total(periodogram.powers), strict=True))
    numbers = np.arange(len(powers))
    fits = Cache()

    def fit_of(rows: slice | Array) -> _GroupFit:
        pool = _Pool.of(periodogram, powers, rows)
        fit = partial(_fit_group, problem, pool, known_member(problem, rows))
        return fits.get_or_make(numbers[rows].tobytes(), fit)

    def refitted(gains: Array, own: Array) -> Array:
        pool = _Pool(gains, own, periodogram.count, 1)
        return _fit_group(problem, pool, None, is_rough=True).expected(gains)

    kinds = np.zeros(len(powers), int)
    comparable = powers
    if problem.bank is not None:  # Rows are compared by what one fit to all expects of each.
        shared = fit_of(slice(None)).expected
        comparable = powers / shared(periodogram.gains)
        if has_scaled_noise(periodogram.gains, powers, periodogram.count, shared, refitted):
            kinds = numbers
    size = powers[0].size
    starts = np.unique(np.arange(_GROUP_BANDS) * size // _GROUP_BANDS)
    widths = np.diff(starts, append=size)
    coarse = np.add.reduceat(comparable.reshape(-1, size), starts, axis=1) / widths
    labels = group_labels(problem, coarse, periodogram.count * widths, kinds)

    levels = levels * _inverse_level_gains(kernels)
    groups = [(fit_of(rows), levels[rows].max()) for _, rows in group_rows(labels)]
    priors = [CircularPrior(CircularCov(fit.centre, fit.sides, level)) for fit, level in groups]
    blind = BlindFit(
        prior=FittedPrior(priors, labels),
        noise=problem.grouped([fit.noise for fit, _ in groups], labels),
        doubts=np.array([fit.doubt for fit, _ in groups]),
        depths=np.ones(len(groups)),
    )
    return Fit(value=blind, score=0.0, converged=all(fit.converged for fit, _ in groups))


def _inverse_level_gains(kernels: Array) -> Array:
    """Of power. It is zero for a kernel that passes no level."""
    taps = kernels.reshape(len(kernels), -1)
    passed = abs(taps.sum(axis=1)) ** 2
    is_visible = is_level_visible(passed / np.sum(abs(taps) ** 2, axis=1), None)
    return np.asarray(1 / np.where(is_visible, passed, np.inf))
