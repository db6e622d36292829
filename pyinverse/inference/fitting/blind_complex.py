"""A blind fit under a complex convolution, whose spectra are not symmetric.

Frequencies are counted from the centre of the observations' power, so that a carrier is resolved as
finely as a real signal's lowest frequencies are. In 1-D each side of it has a fit of its own.
"""

from itertools import product

import numpy as np

from ...arrays import Array, Shape, to_host
from ...covariances import Covariance, IsotropicCov, SpectralCov, group_rows
from ...covariances.circular import CircularCov, offsets_from, two_sided_spectrum
from ...covariances.spectra import cropped, flat_top, outer_product, wrapped
from ...operators.structure import convolved
from ...priors import FittedPrior
from ...priors.complex_signals import CircularPrior
from .. import tuning
from ..problem import Problem
from ..solvers.exact.level import is_level_visible
from .blind import BlindFit, group_labels, known_member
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
    """Of complex observations of `shape`."""

    def __init__(self, shape: Shape, kernel: Array) -> None:
        ndim = len(shape)
        sides = np.maximum(_SEGMENT[ndim - 1], tuning.SEGMENT_TO_KERNEL * np.array(kernel.shape))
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
        self.gain = self._expected(convolved(kernel, np.flip(kernel).conj()), tapers)

    def _expected(self, lags: Array, tapers: list[Array]) -> Array:
        lags = cropped(lags, self.grid)
        windows = [
            cropped(convolved(taper, taper), (size // 2 + 1,))
            for taper, size in zip(tapers, lags.shape, strict=True)
        ]
        leaky = lags * outer_product(windows) ** tuning.LEAKAGE_ALLOWANCE
        middle = tuple(size // 2 for size in lags.shape)
        gain = np.fft.fftn(wrapped(leaky, self.grid, middle)).real
        return np.maximum(gain, tuning.LEAST_GAIN * gain.max())

    def powers(self, parts: Array, first: int) -> list[tuple[Array, float]]:
        """For each row, the power at each frequency, and that of its mean."""
        found = []
        for real, imaginary in to_host(parts):
            rounding = (tuning.ROUNDING_SHARE * np.finfo(parts.dtype).eps) ** 2
            power = np.zeros(self.grid)
            level = 0.0
            for region in self._regions:
                segment = real[region].astype(np.float64) + 1j * imaginary[region]
                mean = np.average(segment, weights=self._taper)
                power += abs(np.fft.fftn((segment - mean) * self._taper)) ** 2
                level += abs(mean) ** 2
            # Each part is scaled to the power of the whole.
            scale = 0.5 / len(self._regions)
            found.append((scale * (power + rounding * level), scale * level))
        return found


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

    def __init__(
        self, periodogram: _Periodogram, distance: Array, used: Array, power: Array, count: int
    ) -> None:
        weights = periodogram.count * used.astype(float)
        weights.flat[0] = 0  # The mean is removed.
        self._cells = Cells.of(distance, periodogram.gain, weights, max(periodogram.grid))
        self._separator = Separator(self._cells)
        self._power = self._cells.means(power[None])[0]
        self._count = count
        self._free = Whittle(self._cells, self._power, count)

    def with_free_noise(self, problem: Problem) -> tuple[Whittle, Fit[Separation]]:
        whittle = self._free
        if problem.family.may_be_coloured:
            price = problem.family.colour_price
            return whittle, self._separator.with_any_noise(whittle, price, lambda: whittle)
        return whittle, self._separator.despite_white_noise(whittle, lambda: whittle)

    def with_noise(self, noise: Array) -> tuple[Whittle, Fit[Separation]]:
        whittle = Whittle(self._cells, self._power, self._count, self._cells.means(noise[None])[0])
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


def _white_level(
    periodogram: _Periodogram,
    power: Array,
    count: int,
    centre: Array,
    sides: list[_Side],
    levels: list[float],
) -> WhiteNoise:
    """From the `levels` that the sides found, unless a plain spectrum explains the data as well.

    A free spectrum can mimic the kernel's ripples, and then leaves the noise's level open.
    """
    grid = periodogram.grid
    level = _shared_noise(sides, levels, grid)
    spectra, _ = _signal_sides(sides, np.full(grid, level))
    data = PlainSpectra(power, periodogram.gain, periodogram.count * count)
    free = data.log_likelihood(CircularCov(centre, spectra).two_sided(grid), level)
    plain = data.best(level)
    knots = sum(len(spectrum.frequencies) for spectrum in spectra)
    return plain.value if plain.score > free - _KNOT_PRICE * knots else WhiteNoise(level)


def _fit_group(
    problem: Problem, periodogram: _Periodogram, power: Array, count: int, noise: Covariance | None
) -> tuple[Array, list[SpectralCov], Covariance, float, bool]:
    """The centre, the signal's sides, the noise, the doubt, and whether all converged."""
    grid = periodogram.grid
    centre = _centre(power)
    distance, is_above = offsets_from(centre, grid)
    halves = [~is_above, is_above] if len(grid) == 1 else [np.ones(grid, bool)]
    sides = [_Side(periodogram, distance, used, power, count) for used in halves]
    doubt = 0.0
    if noise is None:
        free = [side.with_free_noise(problem) for side in sides]
        colours = [_spectrum(whittle, fit.value.levels.noise) for whittle, fit in free]
        doubt = float(np.mean([w.unit / w.cells.peak_gain * fit.value.doubt for w, fit in free]))
        if all(fit.value.is_white for _, fit in free):
            levels = [float(colour.power[0]) for colour in colours]
            white = _white_level(periodogram, power, count, centre, sides, levels)
            noise = IsotropicCov(var=white.variance)
            doubt += white.doubt
        else:
            noise = CircularCov(centre, colours)
    spectra, converged = _signal_sides(sides, two_sided_spectrum(noise, grid))
    return centre, spectra, noise, doubt, converged


def fit_complex_spectra(problem: Problem, kernel: Array) -> Fit[BlindFit]:
    periodogram = _Periodogram(problem.A.out_shape[1:], kernel)
    powers, levels = zip(*problem.Y.total(periodogram.powers), strict=True)
    bands = np.array_split(np.arange(powers[0].size), min(_GROUP_BANDS, powers[0].size))
    coarse = np.array([[power.ravel()[band].mean() for band in bands] for power in powers])
    weights = periodogram.count * np.array(list(map(len, bands)))
    labels = group_labels(problem, coarse, weights, np.zeros(len(powers)))
    passed = abs(kernel.sum()) ** 2
    is_visible = is_level_visible(passed / np.sum(abs(kernel) ** 2), None)
    priors = []
    noises = []
    doubts = []
    converged = True
    for _, rows in group_rows(labels):
        members = np.arange(len(labels))[rows]
        power = sum(powers[row] for row in members) / len(members)
        centre, sides, noise, doubt, settled = _fit_group(
            problem, periodogram, power, len(members), known_member(problem, rows)
        )
        level = max(levels[row] for row in members) / passed if is_visible else 0.0
        priors.append(CircularPrior(CircularCov(centre, sides, level)))
        noises.append(noise)
        doubts.append(doubt)
        converged &= settled
    blind = BlindFit(
        prior=FittedPrior(priors, labels),
        noise=problem.grouped(noises, labels),
        doubts=np.array(doubts),
        depths=np.ones(len(priors)),
    )
    return Fit(value=blind, score=0.0, converged=converged)
