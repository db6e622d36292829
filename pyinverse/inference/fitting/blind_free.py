"""A blind fit with no matrix, for large operators that are no blur.

The prior is a power law in the cosine basis, and the noise is white or known. Each turn solves for
the observation, and for some that the model itself made. The likelihood is greatest where both
leave estimates and residuals of the same power, so their ratios give the next model. These are
MacKay's updates, with simulation in place of the traces.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...arrays import Array, Shape, to_device_of, to_host
from ...backends.random import philox_normals
from ...covariances import Covariance, GroupedCov, IsotropicCov, group_rows
from ...covariances.cosine import cosine_transform
from ...covariances.spectra import cosine_filter
from ...likelihoods.base import row_sums
from ...linalg.cg import LinearMap, conjugate_gradients
from ...operators import Operator
from ...operators.probing import cosine_gains
from ...priors import FittedPrior
from ...priors.reflected import ReflectedPrior
from ...priors.terms import Differences, cosine_frequencies
from ..problem import Problem
from .blind import BlindFit, known_member
from .scoring import Fit

_TURNS = 60
# Of the log likelihood that a turn promises. The data's own scatter is worth 0.5 a parameter.
_TOLERANCE = 0.1
# Observations are simulated until they hold so many samples, up to so many of them.
_SIMULATED_SAMPLES = 1 << 13
_MOST_SIMULATED = 4
# A turn's solve stops at this error, in posterior standard deviations, or after so many steps.
_SOLVE_ERROR = 0.01
_SOLVE_ITERATIONS = 200
_FIRST_NOISE = 1e-2  # As a share of the observation's variance.
_QUIETEST = 1e-10  # The least noise, as a share of its power.
_LARGEST_STEP = 30.0  # The factor by which one turn may change the noise's variance.
# Past this typical ratio of signal to noise power, no solve shows what only the prior decides.
# After so many turns the spectrum then stays as it is.
_CLEAREST = 1e4
_LEAST_TURNS = 3
_BANDS = 48  # Even in the logarithm of the Laplacian's symbol.
_SLOPES = np.linspace(0, 4, 41)  # Of the power in that symbol.
_CORNERS = 24
# Observations share a fit if their powers all lie within this factor of each other's.
_ALIKE = 1.5


@dataclass(frozen=True)
class _RowFit:
    bands: Array  # The signal's power in each band.
    level: float  # Its power in the constant cosine.
    noise: float  # The noise's variance, or its factor on a known noise, which is one.
    weights: Array  # How many cosines the data determine in each band.
    converged: bool


class _Bands:
    """Of the cosines of a signal of `shape`. The constant one is band 0, and has its own power."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        symbol = Differences().power_gain(cosine_frequencies(shape)).ravel()
        lowest = symbol[1:].min()
        edges = np.geomspace(lowest / 1.01, 1.01 * symbol.max(), _BANDS)
        self._labels = np.unique(np.digitize(symbol, edges), return_inverse=True)[1]
        self.symbol = self.sums(symbol)[1:] / np.bincount(self._labels)[1:]
        corners = np.geomspace(lowest / 4, symbol.max(), _CORNERS)
        logs = np.log(corners[:, None] + self.symbol)
        self._laws = -(_SLOPES[:, None, None] * logs).reshape(-1, len(self.symbol))

    def sums(self, values: Array) -> Array:
        """Over each band, and over any leading axes."""
        return np.bincount(self._labels, values.reshape(-1, len(self._labels)).sum(axis=0))

    def power(self, bands: Array, level: float) -> Array:
        return np.append(level, bands)[self._labels].reshape(self.shape)

    def likeliest(self, energy: Array, weights: Array) -> Array:
        """The power law for `weights` independent cosines in each band, of this total `energy`."""
        scales = np.exp(-self._laws) @ energy / weights.sum()
        best = np.argmin(weights.sum() * np.log(scales) + self._laws @ weights)
        return np.asarray(scales[best] * np.exp(self._laws[best]))


def _gain(ratio: Array | float, count: Array | float) -> float:
    """In the log likelihood of `count` values, when their variance moves by `ratio` to theirs."""
    return float(np.sum(count * (ratio - 1 - np.log(ratio)))) / 2


def _fit_row(A: Operator, bands: _Bands, y: Array, known: Covariance | None) -> _RowFit:
    """For one float64 observation, as (1, *shape)."""
    ndim = len(bands.shape)
    m, n = A.shape
    copies = n // int(np.prod(bands.shape))
    gains = cosine_gains(A)
    base = known or IsotropicCov(std=1)
    weigh = base.solver(A.out_shape)
    precision = float(np.mean(base.std**-2.0))
    count = int(np.clip(_SIMULATED_SAMPLES // m, 1, _MOST_SIMULATED))
    white = philox_normals(np.empty((count, n), like=y), 0, 0).reshape(count, *A.in_shape)
    hiss = to_device_of(base.sample(A.out_shape, count, rng=1), y)

    power = float((y**2).mean()) or 1.0
    noise = 1.0 if known else _FIRST_NOISE * (float(y.var()) or power)
    spectrum = 1 / (bands.symbol + bands.symbol.min())
    spectrum *= power * m / float(np.sum(gains * bands.power(spectrum, spectrum[0])) or 1)
    level = float(spectrum[0])
    x = np.zeros((1 + count, *A.in_shape), like=y)
    for turn in range(_TURNS):
        prior = bands.power(spectrum, level)
        simulated = A(cosine_filter(np.sqrt(prior))(white)) + noise**0.5 * hiss
        observed = np.concatenate([y, simulated])
        data = gains * precision / noise
        x = _refined(A, weigh, noise, prior, data, observed, x)
        residual = observed - A(x)
        misfits = to_host(row_sums(residual * weigh(residual))) + 1e-300
        squares = to_host(cosine_transform(x, ndim) ** 2)
        energy = bands.sums(squares[0]) + _QUIETEST * bands.sums(squares[1:])
        weights = bands.sums(squares[1:] / prior) / count + 1e-300
        is_faint = turn >= _LEAST_TURNS and np.median(data * prior) > _CLEAREST
        fitted = spectrum if is_faint else bands.likeliest(energy[1:] + 1e-300, weights[1:])
        ratio = np.clip(misfits[0] / misfits[1:].mean(), 1 / _LARGEST_STEP, _LARGEST_STEP)
        ratio = 1.0 if known else max(ratio, _QUIETEST * power / noise)
        observed_power = energy[1:] / weights[1:] + 1e-300
        promise = _gain(observed_power / spectrum, weights[1:])
        promise -= _gain(observed_power / fitted, weights[1:])
        promise += _gain(ratio, misfits[1:].mean() / noise)
        spectrum = fitted
        level = level if is_faint else max(float(fitted[0]), float(energy[0]) / copies)
        noise *= float(ratio)
        if is_settled := promise < _TOLERANCE or not y.any():
            break
    return _RowFit(spectrum, level, noise, weights[1:], is_settled)


def _refined(
    A: Operator, weigh: LinearMap, noise: float, prior: Array, data: Array, y: Array, x: Array
) -> Array:
    """The posterior means, from `x`. `data` is about their precision for each cosine."""
    inverse = cosine_filter(1 / prior)
    # In these units the posterior is nearly white, so a residual is about the error.
    scaled = cosine_filter(1 / np.sqrt(data + 1 / prior))

    def precision(u: Array) -> Array:
        v = scaled(u)
        return scaled(A.adjoint(weigh(A(v))) / noise + inverse(v))

    pull = scaled(A.adjoint(weigh(y - A(x))) / noise - inverse(x))
    size = float(row_sums(pull**2).max() / A.shape[1]) ** 0.5
    rtol = min(_SOLVE_ERROR / (size or 1), 0.5)
    step = conjugate_gradients(
        precision, pull, None, x.ndim - 1, rtol, _SOLVE_ITERATIONS, may_stall=True
    )
    return x + scaled(step.x)


def _fit_rows(
    A: Operator, bands: _Bands, known: GroupedCov | None, y: Array, first: int
) -> list[_RowFit]:
    rows = y.astype(np.float64)
    noises = [
        None if known is None else known[int(known.labels[first + row])] for row in range(len(y))
    ]
    return [_fit_row(A, bands, rows[row : row + 1], noises[row]) for row in range(len(y))]


def _similar(fits: list[_RowFit]) -> Array:
    """Labels that join each observation to the first that is like it."""
    leaders: list[_RowFit] = []
    labels = []
    for fit in fits:
        label = next((k for k, leader in enumerate(leaders) if _are_alike(fit, leader)), None)
        if label is None:
            label = len(leaders)
            leaders.append(fit)
        labels.append(label)
    return np.array(labels)


def _are_alike(a: _RowFit, b: _RowFit) -> bool:
    signal = np.average(abs(np.log(a.bands / b.bands)), weights=a.weights + b.weights)
    return bool(max(signal, abs(np.log(a.noise / b.noise))) < np.log(_ALIKE))


def fit_without_matrices(problem: Problem) -> Fit[BlindFit]:
    known = problem.covariance
    bands = _Bands(problem.signal_shape)
    fits: list[_RowFit] = problem.Y.total(partial(_fit_rows, problem.A, bands, known))
    labels = _similar(fits) if problem.groups is None else problem.groups
    if known is not None and len(known) > 1:
        labels = np.unique(known.labels, return_inverse=True)[1]
    priors = []
    noises = []
    for _, rows in group_rows(labels):
        own = [fits[row] for row in np.arange(len(fits))[rows]]
        spectrum = np.mean([fit.bands for fit in own], axis=0)
        priors.append(ReflectedPrior(bands.power(spectrum, max(fit.level for fit in own))))
        variance = np.mean([fit.noise for fit in own])
        noises.append(known_member(problem, rows) or IsotropicCov(var=variance))
    blind = BlindFit(
        prior=FittedPrior(priors, labels),
        noise=problem.grouped(noises, labels),
        doubts=np.zeros(len(priors)),
        depths=np.ones(len(priors)),
    )
    return Fit(value=blind, score=0.0, converged=all(fit.converged for fit in fits))
