"""Chooses a prior and its weight under any operator, by how well it predicts held-out samples.

That needs no noise level, which the stationary fit can get wrong where a signal has sharp edges.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array, to_host
from ...covariances import Covariance, GroupedCov, masked
from ...likelihoods import GaussianNoise
from ...operators import Mask, Operator
from ...operators.real_form import convolution_behind
from ...priors import Prior
from ...priors.terms import Scale
from ...progress import Progress
from ..circular import CircularModel
from ..problem import Problem
from ..scales import in_safe_precision
from ..solvers.data_step import data_step_for
from ..solvers.exact.bank import posterior_of
from ..solvers.exact.posterior import Posterior
from ..solvers.splitting import alternate
from ..start import term_scale
from .loudness import louder

_HELD_OUT = 8  # One sample in so many.
# The quantile at which their errors are capped. Nothing else says what a few samples are, such as
# the lowest frequencies of a spectrum, and their errors would drown the rest.
_CAPPED_FROM = 0.97
_STEP = 2.5  # Between two weights that are tried.
_MOST_STEPS = 7  # From the usual weight.
# ADMM starts from the last weight's estimate, and need not settle for a comparison.
_ITERATIONS = 40
_TOLERANCE = 1e-3
_LEAD = 2.0  # Standard errors by which a penalty must beat the stationary prior.
# The mean fourth power of a modulus, over its squared mean square. A Gaussian signal has 2.
_HEAVY_TAILS = 2.3
_LEAST_LEAD = 0.01  # And the share of the error by which it must.
_LEAST_GAIN = 0.002  # The share of the error by which a further step must lower it.


@dataclass(frozen=True)
class Verdict:
    candidate: Prior | None  # None is the stationary prior.
    factor: float  # On the noise's variance, under which the candidate's usual weight is best.
    noise_factor: float  # On the noise's variance, to bring it between the errors that were seen.
    errors: dict[str, float]  # The least held-out error of each kind, over the noise's variance.


def weighted(candidate: Prior, factor: float, scale: Scale, shape: tuple[int, ...]) -> Prior:
    """With its usual weight times `factor`. Weights are in inverse units of the signal."""
    assert scale.rms_difference is not None
    finer = replace(
        scale, precision=scale.precision * factor**2, rms_difference=scale.rms_difference / factor
    )
    variants = candidate.variants(finer, shape)
    return variants[len(variants) // 2]


def _circular_model(A: Operator, stationary: Prior, noise: Covariance) -> CircularModel | None:
    assert stationary.gaussian is not None
    return CircularModel.of(A, stationary.gaussian.cov, noise)


def _has_heavy_tails(parts: Array) -> bool:
    """Whether a complex estimate, or its differences, are spikier than a Gaussian signal."""
    x = to_host(parts).astype(np.float64)
    for values in (x - x.mean(axis=-1, keepdims=True), np.diff(x)):
        power = ((values / (abs(values).max() or 1)) ** 2).sum(axis=1)
        if np.mean(power**2) > _HEAVY_TAILS * np.mean(power) ** 2:
            return True
    return False


@dataclass(frozen=True)
class _Trial:
    x: Array
    held: Array  # The squared error of each held-out sample, over its noise's variance.
    kept: float  # The mean of that over the others.

    @property
    def error(self) -> float:
        return float(self.held.mean())


class _Split:
    """Of observations that share the `stationary` prior and the `noise`."""

    def __init__(self, problem: Problem, stationary: Prior, noise: Covariance) -> None:
        A = problem.operator_of(slice(None))
        y = problem.Y.rows()
        order = np.random.default_rng(0).permutation(A.shape[0]).reshape(A.out_shape)
        self._keep = order % _HELD_OUT > 0
        mask = Mask(self._keep)
        self._whole = A
        self._observed = y
        self._variances = noise.std**2
        self._bounds = problem.bounds
        self._A = mask @ A
        self._y = mask(y)
        self._noise = masked(noise, mask)
        model = _circular_model(A, stationary, noise)
        if model is None:
            pilot = Posterior(self._A, stationary, self._noise, free_mean=True)
            self.linear = self._judged(pilot.mean_rows(self._y, 0))
        else:  # Gaps would spoil its preconditioner. Leaving one sample out has a formula.
            shared = problem.grouped([noise], np.zeros(len(y), int))
            pilot = posterior_of(problem, stationary, shared, free_mean=True)
            whole = self._judged(pilot.mean_rows(y, 0))
            self.linear = replace(whole, held=whole.held / model.residual_share**2)
        self._scale = term_scale(self._A, self._y, slice(None), self._likelihood(1), pilot)

    def _likelihood(self, factor: float) -> GaussianNoise:
        return GaussianNoise(GroupedCov([louder(self._noise, factor)], np.zeros(len(self._y), int)))

    def _judged(self, x: Array) -> _Trial:
        squares = to_host(self._whole(x) - self._observed).astype(float) ** 2 / self._variances
        held = squares[:, ~self._keep].ravel()
        capped = np.minimum(held, np.quantile(held, _CAPPED_FROM))
        return _Trial(x, capped, float(squares[:, self._keep].mean()))

    def tried(self, prior: Prior, factor: float, x: Array) -> _Trial:
        """A louder noise stands for a heavier weight, since that keeps ADMM at its pace."""
        scale = replace(self._scale, precision=self._scale.precision / factor)
        if prior.is_open:
            prior = weighted(prior, 1, self._scale, self._A.in_shape)
        terms = prior.terms(scale)
        if self._bounds is not None:
            terms = self._bounds.added_to(terms, scale)
        y, x = in_safe_precision(self._y, x)
        step, terms = data_step_for(self._A, y, self._likelihood(factor), terms, x)
        silent = Progress("", None)
        found = alternate(step, terms, x, tol=_TOLERANCE, iterations=_ITERATIONS, report=silent)
        return self._judged(found.x)

    def search(self, candidate: Prior, to_beat: float) -> tuple[float, _Trial]:
        """The best factor on the noise. It walks downhill."""
        place = 0
        best = self.tried(candidate, 1, self.linear.x)
        for way in (1, -1):
            while abs(place + way) <= _MOST_STEPS:
                trial = self.tried(candidate, _STEP ** (place + way), best.x)
                if not trial.error < (1 - _LEAST_GAIN) * best.error:
                    break
                pace = trial.error / best.error
                place += way
                best = trial
                if best.error * pace ** (_MOST_STEPS - abs(place)) > to_beat:
                    break  # At this pace it cannot win.
            if place:
                break
        return _STEP**place, best


def judge(
    problem: Problem, stationary: Prior, noise: Covariance, candidates: list[Prior]
) -> Verdict:
    """Held-out samples say nothing under correlated noise, so then the usual choice stands."""
    with_stationary = problem.chooses_prior
    if not noise.is_independent:
        return Verdict(None if with_stationary else candidates[0], 1.0, 1.0, {})
    split = _Split(problem, stationary, noise)
    if with_stationary and convolution_behind(problem.A) and not _has_heavy_tails(split.linear.x):
        return Verdict(None, 1.0, 1.0, {})
    plain = split.linear if problem.bounds is None else split.tried(stationary, 1, split.linear.x)
    errors = {"stationary": plain.error} if with_stationary else {}
    trials = []
    for candidate in candidates:
        factor, trial = split.search(candidate, min(errors.values(), default=math.inf))
        errors[candidate.name] = trial.error
        trials.append((candidate, factor, trial))
    winner, factor, best = min(trials, key=lambda entry: entry[2].error)
    lead = plain.held - best.held
    needed = max(_LEAD * lead.std() / math.sqrt(lead.size), _LEAST_LEAD * plain.error)
    if with_stationary and not lead.mean() > needed:
        return Verdict(None, 1.0, 1.0, errors)
    # An estimate follows some of the noise that it saw, and none of the rest.
    noise_factor = min(max(1.0, best.kept), best.error) or 1.0
    return Verdict(winner, factor, noise_factor, errors)
