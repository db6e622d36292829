"""What a spectral fit needs to know of the kernel, or of a kernel for each observation."""

import functools
from typing import NamedTuple, Protocol

import numpy as np

from ...arrays import Array, Shape
from ...backends.fusion import Formula
from ...operators import Convolution
from ...operators.structure import convolved
from .. import tuning
from ..kept import kept_by_kernel
from .grouping import has_scaled_noise, pooled_sample
from .lines import may_have_lines
from .periodogram import Periodogram, Segments
from .separation import Separator
from .whittle import Cells, Whittle


class Pool(Protocol):
    """Observations that share a fit."""

    separator: Separator

    def whittle(
        self, powers: Array, is_typical: bool, noise: Array | None = None, tones: float = 0.0
    ) -> Whittle:
        """For their `Analysis.summary`s, and a known `noise` at each frequency."""
        ...


_ratio = Formula(lambda power, gain, signal, noise: power / (gain * signal + noise))


def _floored(gain: Array) -> Array:
    return np.maximum(gain, tuning.LEAST_GAIN * gain.max() or 1.0, out=gain)


class Analysis:
    """All that depends only on the shapes and on the lags of the blurred signal's shape."""

    def __init__(self, periodogram: Periodogram, lags: Array) -> None:
        self.periodogram = periodogram
        self._gain = _floored(periodogram.expected(lags))
        length = max(periodogram.segment)
        self.cells = Cells.of(periodogram.frequency, self._gain, periodogram.weights, length)
        self.separator = Separator(self.cells)

    def gain_of(self, rows: int | Array) -> Array:
        """Of power, at each frequency of the periodogram. It broadcasts against the rows."""
        return self._gain

    def may_have_lines(self, powers: Array, first: int) -> Array:
        """The numbers of such rows, in a block that starts at row `first`."""
        rows = may_have_lines(powers, self.periodogram)
        if not len(rows):
            return rows
        gains = self.gain_of(first + rows)  # A kernel's ripples may pass for lines.
        least = tuning.STOP_BAND * gains.max(axis=-1, keepdims=True)
        return np.asarray(rows[may_have_lines(powers[rows] / (gains + least), self.periodogram)])

    def summary(self, powers: Array, segments: Segments, is_typical: bool) -> Array:
        """Each cell's mean, or a typical value that no few peaks can sway. For noise they agree."""
        if not is_typical:
            return self.cells.means(powers)
        logarithms = self.cells.means(np.log(powers + 1e-300))
        return np.asarray(np.exp(logarithms + self.periodogram.log_bias(segments)[:, None]))

    def comparable(self, powers: Array) -> Array | None:
        """From the summaries, (rows, cells) that are alike where signal and noise are. None if
        no rows may share a fit."""
        return powers

    def noise_scales(self, powers: Array) -> Array | None:
        """Where rows are not comparable: the sizes by which to divide them so that they are."""
        return None

    def pool(self, rows: slice | Array) -> Pool:
        return self

    def whittle(
        self, powers: Array, is_typical: bool, noise: Array | None = None, tones: float = 0.0
    ) -> Whittle:
        colour = None if noise is None else self.cells.means(noise[None])[0]
        power = powers[0] if len(powers) == 1 else powers.mean(axis=0)
        return Whittle(self.cells, power, len(powers), colour, tones)


@kept_by_kernel
def _kept_analysis(kernel: Array, shape: Shape, count: int) -> Analysis:
    return Analysis(Periodogram(shape, kernel.shape, count), convolved(kernel, np.flip(kernel)))


def analysis_for(kernel: Array, shape: Shape, count: int) -> Analysis:
    """Of `count` observations of `shape`. There may be a `kernel` for each."""
    if kernel.ndim == len(shape):
        return _kept_analysis(kernel, shape, count)
    impulse = np.eye(1, kernel[0].size).reshape(kernel.shape[1:])
    return BankAnalysis(_kept_analysis(impulse, shape, count), kernel)


class BankAnalysis(Analysis):
    """A summary keeps every frequency, since which are alike depends on the group. Its own cells
    go by frequency alone."""

    def __init__(self, flat: Analysis, kernels: Array) -> None:
        """`flat` is for a kernel of this shape that passes all frequencies alike."""
        self.periodogram = periodogram = flat.periodogram
        self.cells = flat.cells
        taps = kernels.shape[1:]
        flipped = np.flip(kernels, tuple(range(1, kernels.ndim)))
        self._gains = _floored(periodogram.expected(Convolution(flipped, taps)(kernels)))

    def gain_of(self, rows: int | Array) -> Array:
        return np.asarray(self._gains[rows])

    def summary(self, powers: Array, segments: Segments, is_typical: bool) -> Array:
        flat = powers.reshape(len(powers), -1)
        return flat * np.exp(self.periodogram.log_bias(segments))[:, None] if is_typical else flat

    def comparable(self, powers: Array) -> Array | None:
        """Relative to what one fit to all expects of each."""

        def refitted(gains: Array, own: Array) -> Array:
            return _BankPool(self.periodogram, gains).white_fit(own).expected(gains)

        fit = self._whole.white_fit(powers)
        powers = powers.reshape(self._gains.shape)
        if has_scaled_noise(self._gains, powers, self.periodogram.weights, fit.expected, refitted):
            return None
        return self.cells.means(_ratio(powers, self._gains, fit.signal, fit.noise))

    def noise_scales(self, powers: Array) -> Array | None:
        """The kernels' own, unless a fit to all would then find far less noise than rows do alone.
        What is left of the noise's spread would have passed for signal."""
        gains = self._gains
        energies = gains.mean(tuple(range(1, gains.ndim)), keepdims=True)

        def noise_of(rows: slice) -> float:
            pool = _BankPool(self.periodogram, gains[rows] / energies[rows])
            return pool.white_fit(powers[rows] / energies[rows].reshape(-1, 1)).noise

        rows = range(0, len(gains), -(-len(gains) // tuning.CHECKED_ROWS))
        alone = np.median([noise_of(slice(row, row + 1)) for row in rows])
        is_alike = noise_of(pooled_sample(gains)) > tuning.LEAST_POOLED_NOISE * alone
        return np.sqrt(energies.ravel()) if is_alike else None

    @functools.cached_property
    def _whole(self) -> "_BankPool":
        return _BankPool(self.periodogram, self._gains)

    def pool(self, rows: slice | Array) -> Pool:
        gains = self._gains[rows]
        return self._whole if len(gains) == len(self._gains) else _BankPool(self.periodogram, gains)


class _WhiteFit(NamedTuple):
    signal: Array  # At each frequency of the periodogram.
    noise: float

    def expected(self, gains: Array) -> Array:
        return np.asarray(gains * self.signal + self.noise)


class _BankPool:
    """A cell holds like frequencies and gains, from whichever of a sample of rows have them."""

    def __init__(self, periodogram: Periodogram, gains: Array) -> None:
        self._frequency = periodogram.frequency
        self._sample = pooled_sample(gains)
        gains = gains[self._sample]
        self._shape = gains.shape
        length = max(periodogram.segment)
        self._cells = Cells.of(periodogram.frequency, gains, periodogram.weights, length)
        self.separator = Separator(self._cells)

    def white_fit(self, powers: Array) -> _WhiteFit:
        whittle = self.whittle(powers, is_typical=False)
        levels = self.separator.with_white_noise(whittle).value.levels
        signal = np.exp(np.interp(self._frequency, self._cells.knots, levels.signal))
        noise = whittle.unit * float(np.exp(levels.noise[0]))
        return _WhiteFit(whittle.unit / self._cells.peak_gain * signal, noise)

    def _means(self, values: Array) -> Array:
        return np.asarray(self._cells.means(values[None])[0])

    def whittle(
        self, powers: Array, is_typical: bool, noise: Array | None = None, tones: float = 0.0
    ) -> Whittle:
        powers = powers[self._sample]
        power = np.exp(self._means(np.log(powers + 1e-300))) if is_typical else self._means(powers)
        colour = None if noise is None else self._means(np.broadcast_to(noise, self._shape))
        return Whittle(self._cells, power, 1, colour, tones)
