"""Chooses among priors by an estimate of each one's error, which needs no truth."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...backends.fourier import filtered, inverse_transform
from ...priors import Prior
from ...progress import Progress
from .. import tuning
from ..solvers.periodic.estimates import Effort, estimate, estimates
from ..solvers.periodic.grid import beside, spectral_means
from ..solvers.periodic.window import Window
from .judge import Judge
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


@dataclass(frozen=True)
class Outcome:
    choice: Choice
    risks: dict[str, float]  # The least of each kind that was tried.
    noise_share: float  # The real noise's variance, over the window's.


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


def choose_prior(window: Window, candidates: list[Prior], with_stationary: bool) -> Outcome:
    judge = Judge(window)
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
    share = judge.real_share(min(risks.values()))
    if share == 1 and with_stationary:  # A prior that is forced on the data leaves a residual too.
        share = judge.understatement()
    best = best_fit(fits, tie=0)
    prior = best.value.prior(candidates, window)
    if not with_stationary or prior is None or not prior.has_convex_terms:
        return Outcome(best.value, risks, share)
    # Its spikes or edges are a bet on frequencies that the risk hardly sees. It must win clearly.
    # Under bounds every prior sharpens.
    mild = best_fit(mild_fits, tie=0)
    lead = tuning.SHARPENING_LEAD[len(window.blur.shape) - 1]
    if window.bounds is None and mild.score > best.score - lead:
        return Outcome(mild.value, risks, share)
    stop = _stop(judge, prior, risks[prior.name])
    return Outcome(replace(best.value, iterations=stop), risks, share)


def noise_share_under(window: Window, prior: Prior | None) -> float:
    """Of the window's noise, that can be real."""
    judge = Judge(window)
    x = estimate(judge.window, prior, judge.effort, Progress("", None)).x
    return judge.real_share(judge.risk(x))


def _stop(judge: Judge, prior: Prior, risk: float) -> int | None:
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


def _search(judge: Judge, variants: list[Prior], to_beat: float) -> tuple[int, float]:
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
