"""Splits the observations' spectrum into the signal's and the noise's.

Only their sum is seen, so noise is white unless one of two things speaks against that.

- The fingerprint. A signal carries the kernel's fine ripples, and noise does not.
- Coincidence. A signal does not know the kernel, so its spectrum will not rise just where the
  kernel's gain falls.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Array
from .. import tuning
from .scoring import Fit, best_fit
from .whittle import Cells, Levels, Penalties, Whittle


@dataclass(frozen=True)
class Separation:
    levels: Levels
    is_white: bool
    doubt: float = 0.0  # The variance that the rejected split adds to the signal, in fit units.


class Separator:
    """Holds all that depends only on the kernel."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        gain = cells.knot_gain / cells.knot_gain.max()
        self._gain = gain
        self._between = np.sqrt(gain[1:] * gain[:-1])
        self._fall = -np.diff(np.log(gain))
        self._white = self._smooth().with_flat_noise()

    def _smooth(self) -> Penalties:
        """Where the kernel is weak and has no fingerprint, a signal seldom levels off to match the
        noise."""
        penalties = Penalties(len(self.cells.knots)).with_smooth_signal(self.cells)
        weak = (self._is_plain & (self._between < tuning.PASS_BAND))[1:]
        if self.cells.ndim == 1:
            penalties.signal_bends[weak, 3] *= tuning.WEAK_BEND
        return penalties

    @cached_property
    def _known(self) -> Penalties:
        return self._smooth().with_known_noise()

    @cached_property
    def _is_plain(self) -> Array:
        """The intervals in which the kernel leaves no fingerprint."""
        log_gain = np.log(self.cells.gain)
        spread = log_gain**2 @ self.cells.to_knots - (log_gain @ self.cells.to_knots) ** 2
        return np.asarray(np.sqrt(spread.clip(0))[1:] < tuning.LEAST_RIPPLE + abs(self._fall))

    @cached_property
    def _suspicion(self) -> Array:
        """What a coincidence counts in each interval: more if it is deep, and less if there is a
        fingerprint to go by."""
        depth = np.clip(-np.log10(self._between) / 1.5, 0, tuning.DEEPEST_COINCIDENCE)
        depth += tuning.SHALLOW_COINCIDENCE
        return np.asarray(depth * np.where(self._is_plain, 1, tuning.RIPPLED_COINCIDENCE))

    def _cautious(self) -> Penalties:
        """Without a fingerprint, a signal that rises into the stop band pays for it."""
        penalties = self._smooth()
        stopped = self._is_plain & (self._between < tuning.STOP_BAND)
        step = np.sign(self._fall[stopped]) / tuning.RISE_SCALE
        penalties.signal_steps[stopped, 0] = -step
        penalties.signal_steps[stopped, 1] = step
        penalties.signal_steps[stopped, 3:5] = 1, 0
        return penalties

    @cached_property
    def _coloured(self) -> Penalties:
        """Without a fingerprint, noise bends freely only where the kernel has little gain."""
        stiffness = np.clip(np.sqrt(self._between / tuning.EVEN_GAIN), *tuning.STIFFNESS_RANGE)
        return self._cautious().with_smooth_noise(np.where(self._is_plain, stiffness, 1))

    def with_known_noise(self, whittle: Whittle) -> Fit[Separation]:
        noise = whittle.colour @ self.cells.to_knots
        start = Levels(self._first_signal(whittle, noise), np.zeros_like(noise))
        levels = self._fitted(whittle, start, self._known)
        return Fit(Separation(levels, is_white=False), levels.log_posterior, levels.converged)

    def despite_given_noise(
        self, whittle: Whittle, typical: Callable[[], Whittle]
    ) -> Fit[Separation]:
        """Noise that was given too low is no reason to take the rest of it for signal."""
        given = self.with_known_noise(whittle)
        cost = self._coincidence_cost(given.value.levels)
        if cost < tuning.LEAST_COINCIDENCE:
            return given
        plain = Whittle(
            self.cells,
            whittle.unit * whittle.power,
            whittle.count,
            tones=whittle.unit * whittle.tones,
        )
        free = self.with_any_noise(plain, tuning.DENIED_COLOUR_PRICE, typical)
        if self._coincidence_cost(free.value.levels) > cost - tuning.LEAST_COINCIDENCE:
            return given
        levels = replace(given.value.levels, signal=free.value.levels.signal)
        return replace(free, value=replace(given.value, levels=levels))

    def despite_white_noise(
        self, whittle: Whittle, typical: Callable[[], Whittle]
    ) -> Fit[Separation]:
        """Noise that is plainly coloured is not taken for signal, though it is modelled as white.

        Its level is then the one where the filter passes from signal to noise.
        """
        fit = self.with_any_noise(whittle, tuning.DENIED_COLOUR_PRICE, typical)
        levels = fit.value.levels
        share = self._signal_share(whittle, levels)
        level = np.average(
            levels.noise, weights=self.cells.knot_weights * share * (1 - share) + 1e-300
        )
        levels = replace(levels, noise=np.full_like(levels.noise, level))
        return replace(fit, value=Separation(levels, is_white=True))

    def with_white_noise(self, whittle: Whittle) -> Fit[Separation]:
        upper = whittle.knot_power * whittle.uncertainty
        noise = np.full(len(upper), upper.min())
        start = Levels(self._first_signal(whittle, noise), np.log(noise))
        return _as_white(self._fitted(whittle, start, self._white))

    def is_noise_hidden(self, levels: Levels) -> bool:
        """Whether white noise rules at no frequency. The data then give only its upper limit."""
        least_signal = float((self.cells.knot_gain * np.exp(levels.signal)).min())
        noise = math.exp(levels.noise[0])
        return noise < tuning.RULING_NOISE * (noise + least_signal)

    def quietened(self, whittle: Whittle, loud: Fit[Separation]) -> Fit[Separation]:
        """With far less white noise, if the signal is then as smooth. That loses little if it is
        wrong, and gains much if it is right."""
        return self._lowered(whittle, loud, loud.value.levels.noise - tuning.QUIETENING)

    def _lowered(
        self, whittle: Whittle, loud: Fit[Separation], noise: Array, slack: float = 0.0
    ) -> Fit[Separation]:
        """With this white `noise`, unless that loses more log likelihood than the `slack`."""
        levels = loud.value.levels
        start = Levels(self._first_signal(whittle, np.exp(noise)), np.zeros_like(noise))
        colour = whittle.unit * math.exp(noise[0]) * self.cells.white
        held = self._fitted(whittle.with_colour(colour), start, self._known)
        # The pull on the noise's level is no evidence for it.
        if held.log_posterior + slack < levels.log_posterior - tuning.NOISE_PULL * levels.noise[0]:
            return loud
        quiet = replace(loud.value, levels=replace(held, noise=noise))
        return Fit(quiet, loud.score, held.converged)

    def doubting_hidden_noise(self, whittle: Whittle, fit: Fit[Separation]) -> Fit[Separation]:
        """White noise may be as strong as the least power, and would then pass the filter."""
        signal, noise = whittle.parts(fit.value.levels)
        possible = tuning.POSSIBLE_NOISE * whittle.knot_power.min()
        passed = (signal / (signal + noise)) ** 2 / self.cells.gain
        doubt = float(np.maximum(possible - noise, 0) * passed @ self.cells.shares)
        return replace(fit, value=replace(fit.value, doubt=fit.value.doubt + doubt))

    def with_any_noise(
        self, whittle: Whittle, price: float, typical: Callable[[], Whittle]
    ) -> Fit[Separation]:
        """Coloured noise must win by `price`, in log likelihood.

        A signal's own peaks can pass for a missing fingerprint in the mean powers. So the noise is
        judged on the `typical` powers, which are worked out only if the white fit leaves room.
        """
        return self._white_or_coloured(whittle, self.with_white_noise(whittle), price, typical)

    def _white_or_coloured(
        self, whittle: Whittle, white: Fit[Separation], price: float, typical: Callable[[], Whittle]
    ) -> Fit[Separation]:
        misfit = 0.0
        if len(self._rippled_cells[0]):
            misfit = (self._misfits(whittle, white.value.levels) - self._chance_misfits).sum()
        coincidence = self._coincidence_cost(white.value.levels)
        suspicion = 2 * (coincidence + max(misfit, 0))
        if suspicion >= price * tuning.CLEAN_PRICE_SHARE:  # The least that the price can be.
            price *= _price_share(whittle, white.value.levels)
        if suspicion < price:
            return white
        robust = typical()
        chosen = self._compared(robust, self.with_white_noise(robust).value.levels, price)
        if chosen.value.is_white and coincidence < price:
            return replace(white, value=replace(white.value, doubt=chosen.value.doubt))
        # Back on the mean powers, the noise may move from there only where it plainly rules.
        levels = chosen.value.levels
        shift = math.log(robust.unit / whittle.unit)
        colour = whittle.unit * np.exp(self.cells.hats @ levels.noise + shift)
        held = whittle.with_colour(colour)
        start = Levels(levels.signal + shift, np.zeros_like(levels.noise))
        is_free = self._signal_share(robust, levels) < tuning.SEEN_SHARE
        penalties = self._cautious().with_known_noise(is_free)
        final = self._fitted(
            held, start, penalties.with_flat_noise() if chosen.value.is_white else penalties
        )
        found = replace(
            chosen.value, levels=replace(final, noise=final.noise + levels.noise + shift)
        )
        return Fit(found, final.log_posterior, chosen.converged and final.converged)

    def _compared(self, whittle: Whittle, white: Levels, price: float) -> Fit[Separation]:
        rivals = [
            self._fitted(whittle, start, self._coloured)
            for start in self._coloured_starts(whittle, white)
        ]
        white_cost, *rival_costs = _shortfall_costs([white, *rivals])
        if len(self._rippled_cells[0]):
            # Where the powers scatter more than any split explains, they are worth less.
            whittle = whittle.discounted(self._dispersion(whittle, [white, *rivals]))
            rivals = [self._fitted(whittle, rival, self._coloured) for rival in rivals]

        def scored(levels: Levels, cost: float) -> Fit[Separation]:
            cost += self._misfits(whittle, levels).sum()
            cost += self._coincidence_cost(levels)
            return Fit(Separation(levels, is_white=levels is white), -cost, levels.converged)

        plain = scored(white, white_cost)
        coloured = best_fit(
            scored(rival, cost + price + _drowning_cost(whittle, rival))
            for rival, cost in zip(rivals, rival_costs, strict=True)
        )
        if best_fit([plain, coloured]) is plain:
            return self._in_doubt(whittle, plain, coloured)
        levels = coloured.value.levels
        if np.ptp(levels.noise) < np.log(tuning.NEARLY_WHITE):
            # The white fit may only have been stuck, with its signal chasing the noise's ripples.
            start = replace(levels, noise=np.full(len(self._gain), np.median(levels.noise)))
            second = self._fitted(whittle, start, self._cautious().with_flat_noise())
            if levels.log_posterior - second.log_posterior < price:
                return Fit(Separation(second, is_white=True), coloured.score, second.converged)
        return self._in_doubt(whittle, coloured, plain)

    def under_prior(
        self,
        whittle: Whittle,
        may_be_coloured: bool,
        price: float,
        typical: Callable[[], Whittle],
        kernel_shows_colour: Callable[[], bool],
    ) -> Fit[Separation]:
        """Where the gain holds a prior's spectrum, so that the signal's should be flat.

        Colour may be only the prior's misfit. So it counts where the fit bears the prior out, or
        where the kernel alone shows it.
        """
        corrected = smooth = self.with_white_noise(whittle)
        knots = len(self._gain)
        share = whittle.knot_power / self.cells.knot_gain
        signal = np.full(knots, np.log(np.median(share[self._gain > tuning.STOP_BAND])))
        start = replace(corrected.value.levels, signal=signal)
        white = whittle.fit(start, Penalties(knots).with_flat_signal().with_flat_noise())
        if white.noise[0] < start.noise[0]:
            # Power that the prior accounts for is not noise, unless the data show that it is.
            corrected = self._lowered(whittle, corrected, white.noise, price / 2)
        corrected = replace(corrected, score=corrected.score - price / 2)
        if not may_be_coloured:
            return best_fit([_as_white(white), corrected])
        levels = whittle.fit(start, Penalties(knots).with_flat_signal().with_smooth_noise(1.0))
        split = Separation(levels, is_white=False)
        coloured = Fit(split, levels.log_posterior - price, levels.converged)
        free = self._white_or_coloured(whittle, smooth, price, typical)
        sees_colour = not free.value.is_white
        prior_holds = _bears_prior_out(whittle, levels)
        fits = [_as_white(white), coloured] if prior_holds else [_as_white(white)]
        if not (sees_colour and prior_holds):
            fits.append(corrected)
        free = replace(free, score=free.value.levels.log_posterior - 1.5 * price)
        if sees_colour and best_fit([*fits, free]) is free:
            is_needed = best_fit(fits) is corrected
            if _bears_prior_out(whittle, free.value.levels) or (
                is_needed and kernel_shows_colour()
            ):
                return free
        return best_fit(fits)

    def _first_signal(self, whittle: Whittle, noise: Array) -> Array:
        power = whittle.knot_power
        signal = np.log(
            np.maximum(power - noise, 0.1 * np.minimum(noise, 1)) / self.cells.knot_gain
        )
        excess = power / (noise * whittle.uncertainty)
        return _capped(signal, seen=excess >= min(2, excess.max()))

    def _signal_share(self, whittle: Whittle, levels: Levels) -> Array:
        signal, noise = whittle.parts(levels)
        return np.asarray(signal / (signal + noise) @ self.cells.to_knots)

    def _fitted(self, whittle: Whittle, start: Levels, penalties: Penalties) -> Levels:
        levels = whittle.fit(start, penalties)
        share = self._signal_share(whittle, levels)
        seen = share >= min(tuning.SEEN_SHARE, share.max())
        return Levels(
            _capped(levels.signal, seen), levels.noise, levels.log_posterior, levels.converged
        )

    def _rises(self, signal: Array) -> Array:
        """In each interval, as far as the gain falls to match."""
        limit = abs(self._fall)
        return np.minimum(
            np.maximum(np.sign(self._fall) * (signal[1:] - signal[:-1]), -limit), limit
        )

    def _coincidence_cost(self, levels: Levels) -> float:
        """Of the largest climb of the signal's spectrum against the gain."""
        heights = (self._rises(levels.signal) * self._suspicion).cumsum()
        lows = np.minimum.accumulate(np.minimum(heights, 0))
        return float(tuning.COINCIDENCE_COST * (heights - lows).max())

    def _misfits(self, whittle: Whittle, levels: Levels) -> Array:
        """In each interval with a fingerprint, the deviance that no level could remove."""
        cells, band = self._rippled_cells
        if not len(cells):
            return np.zeros(0)
        weights = whittle.weights[cells]
        ratio = (whittle.power / np.add(*whittle.parts(levels)))[cells]
        ratio *= (np.bincount(band, weights) / np.bincount(band, weights * ratio))[band]
        return -np.bincount(band, weights * np.log(ratio))

    @cached_property
    def _chance_misfits(self) -> Array:
        """Those of a stationary Gaussian signal."""
        return tuning.TEMPERING / 2 * (np.bincount(self._rippled_cells[1]) - 0.99)

    def _dispersion(self, whittle: Whittle, fits: list[Levels]) -> Array:
        """For each cell, how many times chance the best of `fits` misses by, near it."""
        least = np.min([self._misfits(whittle, levels) for levels in fits], axis=0)
        found, chance = (np.convolve(v, [1, 2, 1])[1:-1] for v in (least, self._chance_misfits))
        cells, band = self._rippled_cells
        dispersion = np.ones(len(whittle.power))
        dispersion[cells] = np.maximum(found / chance, 1)[band]
        return dispersion

    @cached_property
    def _rippled_cells(self) -> tuple[Array, Array]:
        """Their numbers, and a label for the interval of each."""
        cells = np.flatnonzero(~self._is_plain[self.cells.band])
        return cells, np.unique(self.cells.band[cells], return_inverse=True)[1]

    def _coloured_starts(self, whittle: Whittle, white: Levels) -> list[Levels]:
        """One takes the coincidences out of the white fit, and one splits each band evenly."""
        power = whittle.knot_power
        gain = self.cells.knot_gain
        steps = np.where(self._rises(white.signal) > 0, 0, np.diff(white.signal))
        signal = np.append(0, np.cumsum(steps))
        peak = np.argmax(gain)
        signal = np.minimum(signal + white.signal[peak] - signal[peak], white.signal)
        noise = np.maximum(power - gain * np.exp(signal), np.minimum(np.exp(white.noise), power))
        half = _capped(np.log(power / 2 / gain), seen=self._gain > tuning.STOP_BAND / 3)
        return [Levels(signal, np.log(noise)), Levels(half, np.log(power / 2))]

    def _in_doubt(
        self, whittle: Whittle, chosen: Fit[Separation], other: Fit[Separation]
    ) -> Fit[Separation]:
        """With the error that the estimate would have if the `other` split were the true one."""
        weights = self.cells.shares
        shares = []
        for fit in (chosen, other):
            signal, noise = whittle.parts(fit.value.levels)
            shares.append(signal / (signal + noise))
        amplified = weights * whittle.power / self.cells.gain
        gap = float((shares[0] - shares[1]) ** 2 @ amplified)
        own = float(shares[0] ** 2 @ amplified)
        chance = 1 / (1 + np.exp(min((chosen.score - other.score) / tuning.DOUBT_SCALE, 50)))
        # A signal far larger than the one that is seen for sure is not believed.
        doubt = chance * gap / (1 + (gap / (own + 1e-300) / tuning.LARGEST_DOUBT) ** 2)
        return replace(chosen, value=replace(chosen.value, doubt=doubt))


def _as_white(levels: Levels) -> Fit[Separation]:
    return Fit(Separation(levels, is_white=True), levels.log_posterior, levels.converged)


def _bears_prior_out(whittle: Whittle, levels: Levels) -> bool:
    """Whether they explain the powers, and leave the signal about the strength of the gain."""
    cells = whittle.cells
    signal, noise = whittle.parts(levels)
    ratio = whittle.power / (signal + noise)
    deviance = 2 * np.mean(whittle.weights * (ratio - 1 - np.log(ratio)))
    expected = cells.peak_gain * (cells.shares @ cells.gain)
    found = whittle.unit * (cells.shares @ signal)
    return bool(deviance < tuning.FITTING_DEVIANCE and found > tuning.FITTING_STRENGTH * expected)


def _shortfall_costs(fits: list[Levels]) -> list[float]:
    """Real spectra follow no prior closely, so only a fit that is far behind the best pays."""
    best = max(fit.log_posterior for fit in fits)
    shortfalls = (best - fit.log_posterior - tuning.FREE_SHORTFALL for fit in fits)
    return [tuning.SHORTFALL_COST * max(shortfall, 0) for shortfall in shortfalls]


def _drowning_cost(whittle: Whittle, levels: Levels) -> float:
    """A recording is made for its signal, so it is seldom nearly all noise."""
    ratio = whittle.noise_ratio(levels)
    excess = math.log(max(ratio / tuning.DROWNING_RATIO, 1))
    return tuning.DROWNING_COST * (2 * ratio / (1 + ratio) + excess)


def _price_share(whittle: Whittle, white: Levels) -> float:
    """Of the price of coloured noise. No instrument is as clean as a white fit makes one whose
    noise was filtered."""
    cleanness = -math.log10(whittle.noise_ratio(white) + 1e-300)
    low, high = tuning.IMPLAUSIBLY_CLEAN
    way = min(max((cleanness - low) / (high - low), 0), 1)
    return 1 + way * (tuning.CLEAN_PRICE_SHARE - 1)


def _capped(signal: Array, seen: Array) -> Array:
    """Where noise hides it, no higher than at the nearest knots where it is `seen`."""
    places = seen.nonzero()[0]
    if not len(places):
        return np.full_like(signal, -np.inf)
    below = seen.cumsum() - 1
    levels = signal[places]
    nearest = np.maximum(levels.take(below, mode="clip"), levels.take(below + ~seen, mode="clip"))
    return np.minimum(signal, nearest)
