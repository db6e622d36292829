"""Chooses among priors by an estimate of each one's error, which needs no truth.

Stein's unbiased risk estimate is the residual's energy, plus twice what the estimate follows of the
noise. A second solve, with a little more noise, measures that. Both pass through an inverse filter,
so that they count as errors in the signal and not in the observation.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array, to_device_of, to_host
from ...backends.arithmetic import dot, multiply, powers
from ...backends.fourier import filtered, inverse_transform, transform
from ...covariances.spectra import flat_top, outer_product, radial_frequency
from ...priors import Prior
from ...progress import Progress
from .. import tuning
from ..solvers.periodic.estimates import Effort, estimate, estimates
from ..solvers.periodic.grid import beside, spectral_means
from ..solvers.periodic.window import Window
from .scoring import Fit, best_fit


@dataclass(frozen=True)
class Choice:
    """A candidate and one of its variants, by number. None is the stationary prior."""

    candidate: int | None
    variant: int = 0
    iterations: int | None = None  # Where splitting is to stop, if before it has settled.

    def prior(self, candidates: list[Prior], window: Window) -> Prior | None:
        if self.candidate is None:
            return None
        variants = candidates[self.candidate].variants(window.spectra.scale, window.blur.shape)
        return variants[min(self.variant, len(variants) - 1)]


def is_gaussian(window: Window) -> bool:
    """Whether the pilot's estimate and its detail look so. If so, no prior beats the stationary."""
    spectra = window.spectra
    x = window.pilot.x
    if window.likelihood is not None or bool((window.clipped(x) != x).any()):
        return False
    hidden = spectra.hidden
    inside = window.blur.well_seen  # The estimate fades outside, which would pass for heavy tails.
    for gains in (1.0, np.sqrt(hidden)):
        power = gains**2 * spectra.signal * (1 - hidden)
        variance = spectral_means(power, window.blur.grid) + 1e-300
        # Each row of a bank has its own.
        variance = variance.reshape(window.blur.level_shares.shape)
        standard = filtered(x - window.level, beside(gains / variance**0.5, x))[inside]
        squares = standard.astype(np.float64) ** 2
        if not squares.any():  # A constant has nothing to choose by.
            continue
        kurtosis = float((squares**2).mean() / (squares.mean() ** 2 + 1e-300)) - 3
        # A kurtosis scatters with the fourth power of the correlations, and not the second.
        shapes = (power / variance).reshape(-1, *hidden.shape[-len(window.blur.grid) :])
        correlations = inverse_transform(shapes, window.blur.grid)
        independent = squares.size / (
            float(np.square(correlations**2).sum()) / len(shapes) + 1e-300
        )
        chance = min(tuning.KURTOSIS_ERRORS * math.sqrt(24 / independent), tuning.LARGEST_KURTOSIS)
        if abs(kurtosis) > tuning.LEAST_KURTOSIS + chance:
            return False
    return True


def noise_share(window: Window, risk: float) -> float:
    """Of the window's noise that can be real. No error is negative, so a `risk` that is so beyond
    chance shows that the stationary fit took some signal for noise."""
    if window.likelihood is not None:
        return 1.0
    spectra = window.spectra
    precision = window.blur.precision(spectra.signal, tuning.JUDGED_NOISE * spectra.noise)
    passed = window.blur.gain * (spectra.signal * precision) ** 2 * spectra.noise
    passed /= float(passed.max()) or 1
    independent = window.y.size * spectra.mean(passed) ** 2 / (spectra.mean(passed**2) or 1)
    chance = tuning.RISK_ERRORS * math.sqrt(2 / (independent or 1))
    return max(1 + risk, tuning.LEAST_NOISE_SHARE) if risk < -tuning.LEAST_DEFICIT - chance else 1.0


class _Judge:
    """Solvers take its `window`, whose first rows are the original ones."""

    def __init__(self, window: Window) -> None:
        spectra = window.spectra
        self._original = window
        precision = window.blur.precision(spectra.signal, tuning.JUDGED_NOISE * spectra.noise)
        self._inverse = window.blur.adjoint_gains(spectra.signal * precision, window.y)
        self._unseen = (tuning.JUDGED_NOISE * spectra.noise * precision) ** 2
        self.unseen_share = spectra.mean(self._unseen)
        frequency = radial_frequency(window.blur.grid)
        self._bands = (frequency / frequency.max() * tuning.JUDGED_BANDS).astype(int).ravel()
        usual = tuning.SPECTRUM_MARGIN * np.stack([spectra.signal] * len(window.y))
        self._usual_sizes = self._unseen_sizes(usual)
        self._fading = _fading(window)
        self._taper = _edge_taper(window)
        iterations = tuning.CONTEST_ITERATIONS[len(window.blur.shape) - 1]
        self.effort = Effort(iterations=iterations)
        count = min(max(1, tuning.PROBED_SAMPLES // window.y.size), tuning.MOST_PROBES)
        probes = [_noise_like(window, seed) for seed in range(count)]
        self.window = window.with_perturbed_rows([tuning.PROBE_SIZE * probe for probe in probes])
        self._probes = [self._as_signal(probe) for probe in probes]
        self._unit = float(np.mean([dot(probe, probe) for probe in self._probes])) + 1e-300

    def _as_signal(self, values: Array) -> Array:
        return filtered(multiply(values, self._taper), self._inverse, self._original.blur.grid)

    def _unseen_sizes(self, power: Array) -> Array:
        """In each band, the root of the rows' `power` that the filter does not see."""
        return np.sqrt(
            np.bincount(self._bands, to_host((self._unseen * power).sum(axis=0)).ravel())
        )

    def _invented(self, x: Array) -> float:
        """The least error beyond the filter's band: that of having more power there than the
        signal's spectrum does."""
        window = self._original
        inside = (x[window.blur.seen] - window.level) * self._fading
        power = powers(transform(inside, window.blur.grid)) / window.y[0].size
        surplus = np.maximum(self._unseen_sizes(power) - self._usual_sizes, 0)
        return float(surplus @ surplus * window.y[0].size / power[0].size)

    def risk(self, x: Array) -> float:
        """In units of the noise that the filter lets through."""
        y = self._original.y
        plain, *perturbed = self.window.predicted(x).reshape(-1, *y.shape)
        residual = self._as_signal(plain - y)
        followed = np.mean(
            [
                dot(self._as_signal(prediction - plain), probe) / tuning.PROBE_SIZE
                for prediction, probe in zip(perturbed, self._probes, strict=True)
            ]
        )
        error = dot(residual, residual) + 2 * float(followed) + self._invented(x[: len(y)])
        risk = error / self._unit - 1
        return risk if math.isfinite(risk) else math.inf


def _fading(window: Window) -> Array:
    tapers = [flat_top(n, n // tuning.SEGMENT_TO_RAMP) for n in window.blur.shape]
    return to_device_of(outer_product(tapers), window.y, window.y.dtype)


def _edge_taper(window: Window) -> Array:
    """Zero in gaps. Under loud hum or rumble it also fades at the edges, where those would leak."""
    noise = to_host(window.spectra.noise)
    leaks = noise.max() > tuning.LEAKING_NOISE * np.median(noise)
    taper = _fading(window) if leaks else np.ones_like(window.y[:1])
    return taper if window.weights is None else taper * (window.weights > 0)


def _noise_like(window: Window, seed: int) -> Array:
    """A draw of the noise, with signs for normals since they measure with less scatter."""
    blur = window.blur
    y = window.y
    signs = 2.0 * np.random.default_rng(seed).integers(2, size=(len(y), *blur.grid)) - 1
    white = to_device_of(signs, y, y.dtype)
    if window.likelihood is None:
        noise = filtered(white, beside(np.sqrt(window.spectra.noise), y))[blur.seen]
    else:
        prediction = window.predicted(window.pilot.x)
        noise = white[blur.seen] / np.sqrt(window.likelihood.information(y, prediction))
    if window.weights is None:
        return noise
    return (
        noise * (window.weights > 0) / np.sqrt(np.maximum(window.weights, tuning.NEGLIGIBLE_EXTRA))
    )


def choose_prior(
    window: Window, candidates: list[Prior], with_stationary: bool
) -> tuple[Choice, dict[str, float]]:
    """The choice, and the least risk of each kind that was tried."""
    judge = _Judge(window)
    fits = []
    risks = {}
    if with_stationary:
        x = estimate(judge.window, None, judge.effort, Progress("", None)).x
        risks["stationary"] = judge.risk(x)
        fits.append(Fit(Choice(None), tuning.STATIONARY_LEAD - risks["stationary"], True))
    mild_fits = fits.copy()
    for number, candidate in enumerate(candidates):
        variants = candidate.variants(window.spectra.scale, window.blur.shape)
        variant, risk = _search(judge, variants, min(risks.values(), default=math.inf))
        risks[candidate.name] = risk
        lead = (
            tuning.POSITIVE_LEAD * judge.unseen_share if variants[0].multiplicative_steps else 0.0
        )
        fits.append(Fit(Choice(number, variant), lead - risk, True))
        if not (candidate.has_convex_terms or candidate.needs_positive_kernel):
            mild_fits.append(fits[-1])
    best = best_fit(fits, tie=0)
    prior = best.value.prior(candidates, window)
    if not with_stationary or prior is None or not prior.has_convex_terms:
        return best.value, risks
    # Its spikes or edges are a bet on frequencies that the risk hardly sees. It must win clearly.
    # Under bounds every prior sharpens.
    mild = best_fit(mild_fits, tie=0)
    lead = tuning.SHARPENING_LEAD[len(window.blur.shape) - 1]
    if window.bounds is None and mild.score > best.score - lead:
        return mild.value, risks
    return replace(best.value, iterations=_stop(judge, prior, risks[prior.name])), risks


def risk_under(window: Window, prior: Prior | None) -> float:
    judge = _Judge(window)
    return judge.risk(estimate(judge.window, prior, judge.effort, Progress("", None)).x)


def _stop(judge: _Judge, prior: Prior, risk: float) -> int | None:
    """The contest saw a short run. A longer one may go on to invent detail, so it is judged too."""
    iterations = judge.effort.iterations
    assert iterations is not None
    while 4 * iterations <= tuning.JUDGED_ITERATIONS[judge.window.y.ndim - 2]:
        longer = estimate(judge.window, prior, Effort(4 * iterations), Progress("", None))
        if judge.risk(longer.x) > risk + tuning.LONGER_RUN_RISK:
            break
        if longer.converged:
            return None
        iterations *= 4
    return iterations


def _makes_spikes(prior: Prior, window: Window) -> bool:
    return prior.has_convex_terms and prior.terms(window.spectra.scale)[0].is_separable


def _search(judge: _Judge, variants: list[Prior], to_beat: float) -> tuple[int, float]:
    """The best variant and its risk. They are in order, so it walks downhill."""
    risks: dict[int, float] = {}
    if variants[0].multiplicative_steps is not None:
        price = tuning.STEP_PRICE * (1 - judge.unseen_share)
        for number, x in enumerate(estimates(judge.window, variants, judge.effort)):
            # Among risks that are much the same, fewer steps are the safer.
            risks[number] = judge.risk(x)
            best = min(risks, key=lambda n: risks[n] + price * n)
            if number >= best + tuning.PATIENCE:
                break
        return best, risks[best]

    def risk_of(number: int) -> float:
        if number not in risks:
            (x,) = estimates(judge.window, variants[number : number + 1], judge.effort)
            risks[number] = judge.risk(x)
        return risks[number]

    best = usual = (len(variants) - 1) // 2
    # False spikes lie mostly in the frequencies that the risk does not see.
    price = tuning.LIGHTNESS_PRICE * judge.unseen_share * _makes_spikes(variants[0], judge.window)

    def cost_of(number: int) -> float:
        return risk_of(number) + price * max(usual - number, 0)

    if risk_of(best) < to_beat + tuning.HOPELESS_RISK:
        for way in (1, -1):
            while 0 <= best + way < len(variants) and cost_of(best + way) < cost_of(best):
                best += way
    return best, risks[best]
