"""Whittle's likelihood of a signal spectrum plus a noise spectrum, and the fit that maximises it.

The logarithm of each spectrum is straight between knots. Frequencies that no such model can tell
apart are merged into cells.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...arrays import Array
from ...backends import backend_for
from ...backends.contract import WhittleFit
from .. import tuning
from .scoring import deviances

_RIGID = 1e8  # The strength of a penalty that ties a level.
_RUNAWAY = 70.0  # No data call for a level this far from their own.


def knot_frequencies(length: int, ndim: int, highest: float) -> Array:
    """For segments of `length`: even in octaves at the low end, and in frequency above that."""
    lowest = 2 / length
    even = min(tuning.KNOTS_A_TURN[ndim - 1], length / tuning.SAMPLES_A_KNOT[ndim - 1])
    dense = np.append(0, np.geomspace(lowest / 10, highest * (1 + 1e-9), 500))
    warped = tuning.KNOTS_AN_E_FOLD * np.log1p(dense / lowest) + even * dense
    return np.interp(np.linspace(0, warped[-1], int(warped[-1]) + 2), warped, dense)


@dataclass(frozen=True, eq=False)
class Cells:
    """Groups of a periodogram's frequencies. Each array has an entry for each cell."""

    knots: Array  # Their frequencies.
    place: Array  # Counted in knots.
    gain: Array  # Of power, relative to `peak_gain`.
    peak_gain: float
    weights: Array  # The independent powers that one observation has in it.
    ndim: int
    order: Array  # Of the frequencies, cell by cell.
    starts: Array  # Of each cell in that order.
    sizes: Array

    @classmethod
    def of(cls, frequency: Array, gain: Array, weights: Array, length: int) -> Self:
        """The `gain` may have a first axis, with a row for each of several observations."""
        knots = knot_frequencies(length, frequency.ndim, float(frequency.max()) or 0.5)
        weights = np.broadcast_to(weights, gain.shape).ravel()
        used = np.flatnonzero(weights)
        place = np.interp(frequency, knots, np.arange(len(knots)))
        place = np.broadcast_to(place, gain.shape).ravel()[used]
        peak = float(gain.max()) or 1.0
        relative = np.maximum(gain.ravel()[used] / peak, tuning.LEAST_GAIN)
        rung = np.round(-tuning.CELLS_AN_E_FOLD * np.log(relative))
        keys = (np.floor(2 * place) * (rung.max() + 1) + rung).astype(np.uint16)
        order = np.argsort(keys, kind="stable")
        sizes = np.bincount(keys)
        sizes = sizes[sizes > 0]
        starts = np.cumsum(sizes) - sizes
        return cls(
            knots=knots,
            place=np.add.reduceat(place[order], starts) / sizes,
            gain=np.add.reduceat(relative[order], starts) / sizes,
            peak_gain=peak,
            weights=np.add.reduceat(weights[used[order]], starts),
            ndim=frequency.ndim,
            order=used[order],
            starts=starts,
            sizes=sizes,
        )

    @classmethod
    def flat(cls, gain: Array) -> Self:
        """For independent real components with these gains, all under one level."""
        peak = float(gain.max()) or 1.0
        each = np.arange(len(gain))
        return cls(
            knots=np.array([0, 0.5]),
            place=np.full(len(gain), 0.5),
            gain=np.maximum(gain / peak, tuning.LEAST_GAIN),
            peak_gain=peak,
            weights=np.full(len(gain), 0.5),
            ndim=1,
            order=each,
            starts=each,
            sizes=np.ones(len(gain)),
        )

    def means(self, values: Array) -> Array:
        """From (rows, *frequencies) to (rows, cells)."""
        flat = values.reshape(len(values), -1)
        gathered = flat.take(self.order, axis=1) if self._run is None else flat[:, self._run]
        return np.add.reduceat(gathered, self.starts, axis=1) / self.sizes

    @cached_property
    def _run(self) -> slice | None:
        """The `order`, if the frequencies are in it already."""
        is_run = (np.diff(self.order) == 1).all()
        return slice(self.order[0], self.order[-1] + 1) if is_run else None

    @cached_property
    def shares(self) -> Array:
        """Of the frequencies."""
        return np.asarray(self.weights / self.weights.sum())

    @cached_property
    def white(self) -> Array:
        return np.ones(len(self.place))

    @cached_property
    def frequency(self) -> Array:
        return np.interp(self.place, np.arange(len(self.knots)), self.knots)

    @cached_property
    def log_frequency(self) -> Array:
        return np.log(self.frequency)

    @cached_property
    def hats(self) -> Array:
        """(cells, knots): each knot's share of each cell."""
        return np.maximum(0, 1 - abs(self.place[:, None] - np.arange(len(self.knots))))

    @cached_property
    def knot_weights(self) -> Array:
        return np.asarray(self.weights @ self.hats + 1e-9)

    @cached_property
    def to_knots(self) -> Array:
        """(cells, knots): the weights of a mean about each knot. An empty knot takes its nearest
        cells."""
        weights = self.hats * self.weights[:, None]
        distance = abs(self.place[:, None] - np.arange(len(self.knots)))
        weights += 1e-9 * (distance == distance.min(axis=0))
        return np.asarray(weights / weights.sum(axis=0))

    @cached_property
    def knot_gain(self) -> Array:
        return np.asarray(self.gain @ self.to_knots)

    @cached_property
    def spacing(self) -> Array:
        """Between knots, in the logarithm of frequency."""
        return np.diff(np.log(self.knots + self.knots[1] / 2))

    @cached_property
    def bend_spacing(self) -> Array:
        """In 1-D a power law is one in the gain of a difference, as a random walk's spectrum is.
        It levels off at the highest frequency, and that is then no sign of noise."""
        if self.ndim > 1:
            return self.spacing
        return np.diff(
            np.log(np.sin(np.pi * np.minimum(self.knots, 0.5)) + np.pi * self.knots[1] / 2)
        )

    @cached_property
    def band(self) -> Array:
        """The interval between knots that each cell lies in."""
        return self.place.astype(int)


class Penalties:
    """The log prior of the levels, as `backends.contract.WhittleFit` takes it."""

    def __init__(self, knots: int) -> None:
        self.table = np.zeros((2 * knots, 2, 6))
        self.signal_bends = self.table[0:-4:2, 0]
        self.signal_steps = self.table[0:-2:2, 1]
        self.noise_steps = self.table[1:-2:2, 0]
        self.noise_levels = self.table[1::2, 1]

    def with_flat_signal(self) -> Self:
        self.signal_steps[:] = -1, 1, 0, _RIGID, _RIGID, 0
        return self

    def with_smooth_signal(self, cells: Cells) -> Self:
        """A power law costs next to nothing. A 1-D spectrum may have peaks, and an image's may
        bend down but hardly up."""
        before = cells.bend_spacing[:-1]
        after = cells.bend_spacing[1:]
        scale, upward, downward = tuning.SIGNAL_BENDS[cells.ndim > 1]
        self.signal_bends[:, 0] = (before + after) / (2 * before * scale)
        self.signal_bends[:, 2] = (before + after) / (2 * after * scale)
        self.signal_bends[:, 1] = -self.signal_bends[:, 0] - self.signal_bends[:, 2]
        self.signal_bends[:, 3:] = upward, downward, cells.ndim == 1
        self.signal_steps[:, 1] = 1 / (tuning.USUAL_SLOPE * cells.spacing)
        self.signal_steps[:, 0] = -self.signal_steps[:, 1]
        self.signal_steps[:, 3:5] = tuning.SLOPE_STRENGTH
        return self

    def with_flat_noise(self) -> Self:
        self.noise_steps[:] = -1, 1, 0, _RIGID, _RIGID, 0
        return self

    def with_smooth_noise(self, stiffness: Array | float) -> Self:
        """A change costs by its size, so the noise stays level where the signal hides it."""
        self.noise_steps[:, :2] = np.array([-1, 1]) / tuning.NOISE_STEP_SCALE
        self.noise_steps[:, 3:5] = tuning.NOISE_STEP_STRENGTH * np.reshape(stiffness, (-1, 1))
        return self

    def with_known_noise(self, is_loose: Array | bool = False) -> Self:
        """Its levels are held at zero, so it is the `colour` that the fit is given."""
        self.noise_levels[:, 0] = 1
        self.noise_levels[:, 3:5] = np.where(is_loose, tuning.LOOSE_HOLD, _RIGID).reshape(-1, 1)
        return self


@dataclass(frozen=True)
class Levels:
    """The logarithm of each spectrum at the knots, in the units of the fit."""

    signal: Array
    noise: Array
    log_posterior: float = 0.0
    converged: bool = True


class Whittle:
    """For the mean `power` of `count` observations, whose noise has the shape `colour`.

    `tones` is the variance of the signal's lines, which were taken out of it. Powers are in units
    of their mean, so that no fit depends on the data's units.
    """

    def __init__(
        self, cells: Cells, power: Array, count: int, colour: Array | None = None, tones: float = 0
    ) -> None:
        self.cells = cells
        self.unit = max(float(power @ cells.shares), 1e-250)
        self.power = power / self.unit + tuning.QUIETEST_FITTED
        self.colour = cells.white if colour is None else colour / self.unit + tuning.QUIETEST_FITTED
        self.count = count
        self.tones = tones / self.unit
        # No real spectrum is quite the model's, so no cell may count for too much.
        tempered = tuning.TEMPERING * count * cells.weights
        self.weights = tempered / (1 + tempered / tuning.HEAVIEST_CELL[cells.ndim > 1])

    @cached_property
    def knot_power(self) -> Array:
        return np.asarray(self.power @ self.cells.to_knots)

    @cached_property
    def uncertainty(self) -> Array:
        """Two standard errors of that, as a factor."""
        return np.asarray(1 + 2 / np.sqrt(self.weights @ self.cells.hats + 1e-9))

    def with_colour(self, colour: Array) -> Self:
        """For a noise of that shape, in the data's units."""
        shaped = copy.copy(self)
        shaped.colour = colour / self.unit + tuning.QUIETEST_FITTED
        return shaped

    def discounted(self, factors: Array) -> Self:
        """With each cell's weight divided by its factor."""
        lighter = copy.copy(self)
        lighter.weights = self.weights / factors
        vars(lighter).pop("uncertainty", None)
        return lighter

    def fit(self, start: Levels, penalties: Penalties) -> Levels:
        pull = min(1.0, float(self.weights.sum()) / tuning.LEAST_DATA)  # Or few data lose to it.
        levels = self._fit(start, penalties, pull)
        if abs(levels.signal).max() <= _RUNAWAY:
            return levels
        if levels.signal.max() > _RUNAWAY:  # A knot had too few data to hold it against the pull.
            levels = self._fit(start, penalties, 0.0)
        return replace(levels, signal=levels.signal.clip(-_RUNAWAY, _RUNAWAY))

    def _fit(self, start: Levels, penalties: Penalties, pull: float) -> Levels:
        levels = np.empty((1, 2 * len(start.signal)))
        levels[0, 0::2] = start.signal
        levels[0, 1::2] = start.noise
        scores = np.empty((1, 3))
        backend_for(levels).whittle(
            WhittleFit(
                place=self.cells.place,
                gain=self.cells.gain[None],
                colour=self.colour[None],
                power=self.power[None],
                weight=self.weights[None],
                penalties=penalties.table,
                signal_pull=tuning.SIGNAL_PULL * pull,
                noise_pull=tuning.NOISE_PULL * pull,
                tolerance=tuning.WHITTLE_TOLERANCE,
                iterations=tuning.FIT_ITERATIONS,
                levels=levels,
                scores=scores,
            )
        )
        likelihood, prior, converged = scores[0].tolist()
        return Levels(levels[0, 0::2], levels[0, 1::2], likelihood + prior, bool(converged))

    def parts(self, levels: Levels) -> tuple[Array, Array]:
        """The power of the blurred signal and of the noise, in each cell."""
        hats = self.cells.hats
        signal = self.cells.gain * np.exp(hats @ levels.signal)
        return signal, self.colour * np.exp(hats @ levels.noise)

    def noise_ratio(self, levels: Levels) -> float:
        """The noise's variance over the blurred signal's."""
        signal, noise = (float(self.cells.shares @ part) for part in self.parts(levels))
        return noise / (signal + self.tones + 1e-300)

    def log_likelihood(self, expected: Array) -> float:
        """Untempered, and in the data's units."""
        terms = deviances(self.power * self.unit, expected * self.unit)
        return -self.count * float(self.cells.weights @ terms)
