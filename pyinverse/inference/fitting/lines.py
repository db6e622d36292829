"""Narrow peaks in a 1-D spectrum, which are too sharp for its knots: tones, or hum."""

import math
from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from .. import tuning
from .periodogram import Periodogram, Segments


@dataclass(frozen=True)
class Lines:
    """One observation's. Each array has the power at each frequency of the periodogram."""

    background: Array  # The periodogram without the lines.
    tones: Array  # In the signal's units.
    hum: Array
    doubt: float  # The variance that the signal would gain or lose if they were sorted wrongly.


def _threshold(periodogram: Periodogram) -> float:
    """The ratio to the background that chance hardly ever reaches, anywhere in the batch."""
    odds = math.log(periodogram.count * periodogram.frequency.size) + tuning.LINE_ODDS
    return 1 + odds / math.sqrt(max(periodogram.weights[1], 1))


def may_have_lines(powers: Array, periodogram: Periodogram) -> Array:
    """The rows with a frequency far above its neighbours. It is much quicker than `find_lines`."""
    if powers.ndim > 2 or powers.shape[1] < 2 * tuning.LINE_NEIGHBOURS:
        return np.zeros(0, int)
    width = tuning.LINE_NEIGHBOURS // 4
    count = powers.shape[1] // width
    # With the rows innermost, NumPy's loops are long ones even for short signals.
    blocks = powers.T[: count * width].reshape(count, width, -1).swapaxes(0, 1).copy()
    sums = np.empty((count + 4, len(powers)))
    blocks.sum(axis=0, out=sums[2:-2])
    sums[:2] = blocks[1 : tuning.LOWEST_LINE, 0].sum(axis=0) * (width / (tuning.LOWEST_LINE - 1))
    sums[-2:] = sums[-6:-4]
    blocks[: tuning.LOWEST_LINE, 0] = 0
    peaks = blocks.max(axis=0)
    peaks[-1] = powers[:, (count - 1) * width :].max(axis=1)
    # A line may straddle two blocks, so each is compared with those two away.
    limits = _threshold(periodogram) / (2 * width) * (sums[:-4] + sums[4:])
    return (peaks > limits).any(axis=0).nonzero()[0]


def find_lines(
    power: Array, gain: Array, known: Array | None, periodogram: Periodogram, segments: Segments
) -> Lines | None:
    """For one row. A `known` noise spectrum may explain lines."""
    from scipy.ndimage import label, median_filter

    weight = float(periodogram.weights[1])
    level = np.maximum(
        median_filter(power, tuning.LINE_NEIGHBOURS, mode="mirror"),
        gain * median_filter(power / gain, tuning.LINE_NEIGHBOURS, mode="mirror"),
    )
    level = level / (1 - (1 - np.log(2)) / max(weight, 1)) + 1e-300  # From median to mean.
    prominence = power / (level if known is None else np.maximum(level, known))
    prominence[: tuning.LOWEST_LINE] = 0
    covered = np.zeros(len(power), bool)
    for peak in np.flatnonzero(prominence > _threshold(periodogram)):
        # As far as the taper's leakage stays above the background.
        skirt = int(2 + min(prominence[peak] ** 0.5 / 2, 7 * prominence[peak] ** (1 / 6)))
        covered[max(1, peak - skirt) : peak + skirt + 1] = True
    if not covered.any():
        return None
    bins = np.arange(len(power))
    level = np.exp(np.interp(bins, bins[~covered], np.log(level[~covered])))
    excess = np.where(covered, np.maximum(power - level, 0), 0)

    envelope = _Envelope(periodogram, segments)
    steady = _hum_among_pulses(envelope, excess)
    if steady is not None:  # Their lines go on below the noise, which a smooth spectrum allows for.
        hum = excess * steady
        return Lines(power - hum, tones=np.zeros_like(power), hum=_widened(hum), doubt=0.0)

    # The rest of the signal stands above the quietest band, and above all that the lines may leak.
    strongest = np.argsort(excess)[-tuning.LINE_NEIGHBOURS :]
    spread = excess[strongest] / (1 + (np.pi * (bins[:, None] - strongest)) ** 2)
    leakage = spread.sum(axis=1)
    # What a line leaks into a notch beside it has passed at the line's gain, and not the notch's.
    line_gain = np.maximum(gain, (spread * gain[strongest]).sum(axis=1) / (leakage + 1e-300))
    is_signal = ~covered & (level > 3 * np.maximum(level.min(), leakage))
    is_signal &= gain > tuning.STOP_BAND**2 * gain.max()
    rest = float(np.sum(level[is_signal] / gain[is_signal])) / len(power)
    has_rest = is_signal.mean() > tuning.LEAST_REST
    is_pulsed = has_rest and envelope.is_pulsed(is_signal)
    in_pass_band = line_gain > tuning.PASS_BAND * gain.max()
    passing = float(np.sum(excess / line_gain, where=in_pass_band)) / len(power)
    is_hum = np.zeros(len(power), bool)
    doubt = 0.0
    numbers, count = label(covered)
    for number in range(1, count + 1):
        line = numbers == number
        variance = float(np.sum(excess[line] / line_gain[line])) / len(power)
        passed = np.average(gain[line], weights=excess[line]) / gain.max()
        stands_out = prominence[line].max() > tuning.LEAST_HUM_PROMINENCE
        outweighs_rest = has_rest and variance > tuning.LEAST_REST * rest
        outweighs_tones = 0 < tuning.SWOLLEN_TONE * passing < variance
        is_swollen = passed < tuning.STOP_BAND / 3 and (outweighs_rest or outweighs_tones)
        is_hum[line] = (is_pulsed and stands_out) or is_swollen or passed < tuning.NO_GAIN
        if (has_rest or is_swollen) and stands_out and not is_pulsed:
            swelling = is_swollen * variance / (rest + passing)
            doubt += variance / 2 / (1 + (swelling / tuning.LARGEST_DOUBT) ** 2)
    return Lines(
        background=np.where(covered, level, power),
        tones=_widened(excess * ~is_hum / line_gain),
        hum=_widened(excess * is_hum),
        doubt=doubt,
    )


class _Envelope:
    """The local power of the detail in some of a row's frequencies."""

    def __init__(self, periodogram: Periodogram, segments: Segments) -> None:
        from scipy.fft import rfft

        (self._size,) = periodogram.grid
        ramp = periodogram.ramps[0]
        self._untapered = slice(ramp, periodogram.segment[0] - ramp)
        self._spectra = rfft(periodogram.tapered(segments.values.astype(float)), self._size)

    def quiet_and_mean(self, passed: Array, samples: int) -> tuple[float, float]:
        from scipy.fft import irfft
        from scipy.ndimage import uniform_filter1d

        detail = np.diff(irfft(self._spectra * passed, self._size)[..., self._untapered])
        envelope = uniform_filter1d(detail**2, samples)
        return float(np.median(envelope)), float(envelope.mean())

    def is_pulsed(self, passed: Array) -> bool:
        """Whether these frequencies come and go. A steady line is then no part of them."""
        quiet, mean = self.quiet_and_mean(passed, tuning.ENVELOPE_SAMPLES)
        return quiet < tuning.PULSED_MEDIAN * mean


def _hum_among_pulses(envelope: _Envelope, excess: Array) -> Array | None:
    """If the lines are those of regular pulses, the frequencies of any hum among them.

    Without one of their lines the pauses ring, and without the hum they fall silent.
    """
    peaks = 1 + np.flatnonzero((excess[1:-1] > excess[:-2]) & (excess[1:-1] > excess[2:]))
    steady = np.zeros(len(excess), bool)
    peaks = peaks[np.argsort(-excess[peaks])]
    heights = excess[peaks[tuning.HUM_LINES - 1 : tuning.LEAST_COMB]]
    if len(peaks) < tuning.LEAST_COMB or heights[-1] < tuning.FAINTEST_HARMONIC * heights[0]:
        return None
    bins = np.arange(len(excess))
    band = bins <= peaks.max() + tuning.LINE_NEIGHBOURS  # Past the lines there is only noise.
    quiet, mean = envelope.quiet_and_mean(band, tuning.PAUSE_SAMPLES)
    for peak in peaks[: tuning.HUM_LINES].tolist():
        distance = np.maximum(abs(bins - peak) - 1, 1)
        is_leakage = (excess > 0) & (excess <= excess[peak] / distance**2)
        trial = steady | (is_leakage & (distance < tuning.LINE_NEIGHBOURS / 2))
        without = envelope.quiet_and_mean(band & ~trial, tuning.PAUSE_SAMPLES)
        if without[0] < tuning.STEADY_QUIETING * quiet:
            steady = trial
            quiet, mean = without
    # What a lone tone leaks comes and goes too, but is faint.
    has_rest = excess[~steady].sum() > tuning.LEAST_REST * excess.sum()
    return steady if has_rest and quiet < tuning.PAUSED_MEDIAN * mean else None


def _widened(power: Array) -> Array:
    return np.convolve(power, [0.25, 0.5, 0.25], "same")
