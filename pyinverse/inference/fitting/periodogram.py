"""Periodograms of observations, in which every sample can count."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ...arrays import Array, Constant, Shape, row_slices, to_device_of, to_host
from ...backends.arithmetic import clip, dot, row_dots, row_extremes
from ...backends.contract import Shifted
from ...backends.fourier import transform
from ...backends.fusion import Formula, Total
from ...covariances.spectra import (
    cropped,
    fast_shape,
    flat_top,
    outer_product,
    radial_frequency,
    wrapped,
)
from ...operators.structure import convolved
from .. import tuning

_tapered = Formula(lambda values, mean, taper: (values - mean) * taper)
_seen_detail = Formula(
    lambda values, before, unit, seen: Total(((values - before) * unit) ** 2 * seen)
)
_power = Formula(lambda share, real, imaginary: share * (real**2 + imaginary**2))


@dataclass(frozen=True)
class Segments:
    """Some pieces of each row, beside the data."""

    values: Array  # (rows, pieces, *segment)
    shares: Array  # (rows, pieces): how much of its row each stands for, on the host.


class Periodogram:
    """For `count` observations of `shape`, blurred by a kernel of `kernel_shape`.

    A segment is long enough to resolve the kernel's ripples. Where there are too many segments,
    they are sampled, and loud ones are sure to be among the sample.
    """

    def __init__(self, shape: Shape, kernel_shape: Shape, count: int) -> None:
        ndim = len(shape)
        budget = min(tuning.FITTED_SAMPLES // count, tuning.FITTED_SAMPLES_A_ROW[ndim - 1])
        longest = tuning.LONGEST_SEGMENT[ndim - 1]
        if ndim == 1:
            longest = max(min(longest, budget // tuning.LEAST_SEGMENTS), tuning.SHORTEST_SEGMENT)
        sides = [max(longest, tuning.SEGMENT_TO_KERNEL * k) for k in kernel_shape]
        self.shape = shape
        self.count = count
        self.segment = tuple(
            n if n < 2 * side else side for n, side in zip(shape, sides, strict=True)
        )
        self.grid = fast_shape(self.segment)
        counts = [math.ceil(n / side) for n, side in zip(shape, self.segment, strict=True)]
        self._starts = [
            np.linspace(0, n - side, pieces).astype(int)
            for n, side, pieces in zip(shape, self.segment, counts, strict=True)
        ]
        spans = [
            [slice(at, at + side) for at in starts.tolist()]
            for starts, side in zip(self._starts, self.segment, strict=True)
        ]
        self._spans = list(product(*spans))
        affordable = max(tuning.LEAST_SEGMENTS, budget // math.prod(self.segment))
        self._pieces = min(len(self._spans), affordable)
        # Each frequency's number of independent powers. The first has its mirror image beside it.
        samples = min(math.prod(shape), self._pieces * math.prod(self.segment))
        self.weights = np.full(self.frequency.shape, samples / math.prod(self.grid))
        self.weights[..., 0] /= 2
        self.weights.flat[0] = 0  # The mean is removed.

    @cached_property
    def frequency(self) -> Array:
        return radial_frequency(self.grid)

    @cached_property
    def ramps(self) -> list[int]:
        least = tuning.LEAST_RAMP[len(self.shape) - 1]
        return [max(side // tuning.SEGMENT_TO_RAMP, least) for side in self.segment]

    @cached_property
    def axis_tapers(self) -> list[Array]:
        return [flat_top(side, ramp) for side, ramp in zip(self.segment, self.ramps, strict=True)]

    @cached_property
    def _tapers(self) -> Constant:
        """Flat rows: the usual taper, a short one, and the weights of a mean and of its detail.

        The short one is for segments with much of their detail near an edge. With no taper, loud
        bands would leak into quiet ones.
        """
        ramp = tuning.SHORT_RAMP[len(self.shape) - 1]
        usual = outer_product(self.axis_tapers)
        short = outer_product([flat_top(n, ramp) for n in self.segment])
        seen = usual**2 / (usual**2).mean() - tuning.LEAST_TAPERED_SHARE
        seen[..., 0] = 0  # A difference there would span two lines.
        rows = (
            usual / np.linalg.norm(usual),
            short / np.linalg.norm(short),
            usual / usual.sum(),
            seen,
        )
        return Constant(np.reshape(rows, (len(rows), -1)))

    def expected(self, lags: Array) -> Array:
        """What a process with these lags gives on average, with its leakage on the high side.

        A further first axis holds several processes.
        """
        rows = lags.reshape(-1, *lags.shape[-len(self.shape) :])
        rows = cropped(rows, (len(rows), *self.segment))
        windows = [
            cropped(convolved(taper, taper) / dot(taper, taper), (size // 2 + 1,))
            for taper, size in zip(self.axis_tapers, rows.shape[1:], strict=True)
        ]
        # Lags are even, so those on one side along the last axis give half of the power.
        *middle, centre = (size // 2 for size in rows.shape[1:])
        leakage = 2 * outer_product(windows)[..., centre:] ** tuning.LEAKAGE_ALLOWANCE
        leakage[..., 0] /= 2
        half = rows[..., centre:] * leakage
        half = wrapped(half, (len(rows), *self.grid[:-1], half.shape[-1]), (0, *middle, 0))
        powers = clip(transform(half, self.grid).real, 0, np.inf)
        return np.asarray(powers if lags.ndim > len(self.shape) else powers[0])

    def segments(self, y: Array) -> Segments:
        if self._pieces == len(self._spans):
            pieces = [y[(slice(None), *spans)] for spans in self._spans]
            values = pieces[0][:, None] if len(pieces) == 1 else np.stack(pieces, axis=1)
            return Segments(values, np.full(values.shape[:2], 1 / len(pieces)))
        # Half of the picks are spread evenly over the row, and half over its energy.
        energy = self._energies(y)
        chance = (energy / energy.sum(axis=1, keepdims=True) + 1 / energy.shape[1]) / 2
        marks = (np.arange(self._pieces) + tuning.FIRST_MARK) / self._pieces
        picks = (np.cumsum(chance, axis=1)[:, None, :-1] < marks[:, None]).sum(axis=2)
        values = np.empty((len(y), self._pieces, *self.segment), y.dtype, like=y)
        for pick in np.unique(picks).tolist():
            rows, numbers = np.nonzero(picks == pick)
            # A plain index needs no upload, and no temporary.
            row, number = (rows, numbers) if len(rows) > 1 else (int(rows[0]), int(numbers[0]))
            values[row, number] = y[(row, *self._spans[pick])]
        shares = 1 / np.take_along_axis(chance, picks, axis=1)
        return Segments(values, shares / shares.sum(axis=1, keepdims=True))

    def _energies(self, y: Array) -> Array:
        """(rows, segments), from each segment's range, which no single sample can hide from."""
        least, largest = self._line_extremes(y)
        ranges = self._extremes(largest, np.max) - self._extremes(least, np.min)
        ranges = ranges.reshape(len(y), -1)
        peak = ranges.max(axis=1, keepdims=True)
        return (ranges / np.where(peak > 0, peak, 1)) ** 2 + 1e-12

    def _line_extremes(self, y: Array) -> Array:
        """The least and the largest of each segment's lines, on the host, in one pass."""
        starts, side = self._starts[-1].tolist(), self.segment[-1]
        lines = y.reshape(-1, y.shape[-1])
        if len(starts) * side == y.shape[-1]:  # They tile it.
            found = np.stack(row_extremes(lines.reshape(-1, side)))
        else:
            each = [own for at in starts for own in row_extremes(lines[:, at : at + side])]
            found = np.moveaxis(np.stack(each).reshape(len(starts), 2, -1), 0, -1)
        return to_host(found).reshape(2, *y.shape[:-1], len(starts))

    def _extremes(self, lines: Array, extreme: Callable[..., Array]) -> Array:
        """Of each segment, from those of its lines."""
        for axis, starts in enumerate(self._starts[:-1], 1):
            side = self.segment[axis - 1]
            before = (slice(None),) * axis
            pieces = [extreme(lines[(*before, slice(at, at + side))], axis) for at in starts]
            lines = np.stack(pieces, axis)
        return lines

    def tapered(self, values: Array) -> Array:
        """(rows, pieces, *segment) `values`, without their means, and tapered to unit energy."""
        usual, short, mean_weights, seen = self._tapers.like(values)
        flat = values.reshape(-1, len(usual))
        means = row_dots(flat, mean_weights)[:, None]
        least, largest = row_extremes(flat)
        unit = 1 / (float(largest.max() - least.min()) or 1)  # So that squares stay in range.
        hidden = _seen_detail(flat, Shifted(flat, 1, -1), unit, seen) < 0
        result = _tapered(flat, means, usual)
        if hidden.any():
            result[hidden] = _tapered(flat[hidden], means[hidden], short)
        return result.reshape(values.shape)

    def log_bias(self, segments: Segments) -> Array:
        """For each row, by how much the logarithm of a Gaussian's power falls short on average."""
        from scipy.special import digamma

        independent = 1 / (segments.shares**2).sum(axis=1)
        return np.asarray(np.log(independent) - digamma(independent))

    def powers(self, segments: Segments) -> Array:
        """(rows, *frequencies), on the host."""
        values = segments.values
        parts = [
            to_host(self._mean_powers(values[rows], segments.shares[rows]))
            for rows in row_slices(values, values[0].size)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _mean_powers(self, values: Array, shares: Array) -> Array:
        tapered = self.tapered(values).reshape(-1, *self.segment)
        spectra = transform(tapered, self.grid)
        each = to_device_of(shares.reshape(-1, *[1] * len(self.grid)), values)
        each = np.broadcast_to(each, spectra.shape)  # The first operand sets the precision.
        powers = _power(each, spectra.real, spectra.imag).reshape(*shares.shape, *spectra.shape[1:])
        return powers[:, 0] if shares.shape[1] == 1 else powers.sum(axis=1)
