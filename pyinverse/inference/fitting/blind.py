"""A prior and a noise level from the observations alone.

The prior's spectrum is ``level / (corner + L)^slope``, where L is the Laplacian's symbol.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np

from ...arrays import Array, Batch, Shape, require_memory, to_device_of, to_host
from ...covariances import GroupedCov, StationaryCov
from ...covariances.spectra import fast_shape, outer_product
from ...operators.structure import Blur, convolved
from ...priors import FittedPrior, GaussianPrior
from ..plan import fits_by_periodogram
from ..problem import Problem
from ..solvers.exact.posterior import Posterior
from ..stationary import stationary_lags
from .scoring import Fit
from .whittle import Cells, Periodogram, fit_across_gaps, fit_powers, pooled

_LEVEL, _SLOPE, _CORNER, _NOISE = range(4)  # All but the slope are logarithms.
# Where the data cannot tell a weak noise from none, this takes the largest that they allow.
_LOG_PRIOR_GRADIENT = np.array([0, 0, 0, 0.25])
_STEEPEST = 3.0
_QUIETEST = 1e-10  # The least noise, as a share of the observations' power.
_REACH = (2048, 48, 12)  # Of the prior's root, in 1-D, 2-D and 3-D.


@dataclass(frozen=True)
class BlindFit:
    """A prior for each group of `noise`; its signals have unknown constant levels."""

    prior: FittedPrior
    noise: GroupedCov
    slopes: Array

    def posterior(self, problem: Problem) -> Posterior:
        return Posterior(problem.A, self.prior, self.noise)


def laplacian_symbol(grid: Shape) -> Array:
    """At each frequency of a real FFT."""
    frequencies = [*map(np.fft.fftfreq, grid[:-1]), np.fft.rfftfreq(grid[-1])]
    return sum(np.ix_(*(4 * np.sin(np.pi * f) ** 2 for f in frequencies)), np.zeros(()))


def smooth_covariance(shape: Shape, level: float, slope: float, corner: float) -> StationaryCov:
    """As the autocorrelation of a short filter, so that it is semidefinite and cheap to apply.

    That leaves out power at the very lowest frequencies, which the data fix anyway.
    """
    from scipy.fft import irfftn

    longest = min(_REACH[len(shape) - 1], 2 * max(shape))
    corner = max(corner, (3 / longest) ** 2)
    reach = [min(longest, math.ceil(12 / corner**0.5)) if n > 1 else 0 for n in shape]
    grid = fast_shape(tuple(4 * r + 1 for r in reach))
    root = irfftn(math.sqrt(level) * (corner + laplacian_symbol(grid)) ** (-slope / 2), grid)
    root = root[np.ix_(*(np.arange(-r, r + 1) for r in reach))]
    # Flat in the middle and smooth at its ends, so that the taper leaks nothing to high
    # frequencies.
    root *= outer_product([np.exp(-12 * (np.arange(-r, r + 1) / max(r, 1)) ** 4) for r in reach])
    lags = convolved(root, root)
    return StationaryCov(lags[len(lags) // 2 :] if len(shape) == 1 else lags)


@dataclass(frozen=True)
class _Bins:
    """Directions in which y's components are independent, merged where the model is alike."""

    summary: Callable[[Array], Array]  # From observations to (rows, bins) powers.
    gain: Array
    symbol: Array
    weights: Array
    noise_shape: Array  # The noise's power, for a level of one.
    fixed: tuple[float, float] | None = None  # The slope and corner, where the gain includes them.

    def block_summary(self, y: Array, first: int) -> list[Array]:
        """No power is known below the rounding of the data's type."""
        mean_square = to_host((y.reshape(len(y), -1).astype(np.float64) ** 2).mean(axis=1))
        return [self.summary(y) + (np.finfo(y.dtype).eps * 1e-2) ** 2 * mean_square[:, None]]

    def model(self, parameters: Array) -> tuple[Array, Array]:
        level, slope, corner, noise = parameters.T[..., None]
        shifted = np.exp(corner) + self.symbol
        signal, noise = (
            self.gain * np.exp(level) * shifted**-slope,
            np.exp(noise) * self.noise_shape,
        )
        parts = [
            signal,
            -signal * np.log(shifted),
            -signal * slope * np.exp(corner) / shifted,
            noise,
        ]
        return signal + noise, np.stack(parts, axis=2) / (signal + noise)[..., None]


def _spectral_bins(blur: Blur, known: GroupedCov | None) -> _Bins:
    periodogram = Periodogram(blur)
    gain = periodogram.expected(blur.autocorrelation).ravel()
    symbol, noise = laplacian_symbol(periodogram.segment).ravel(), np.ones_like(gain)
    if known is not None:
        lags = stationary_lags(known[0], blur.grid)[0]
        noise = periodogram.expected(lags / lags.max()).ravel().clip(1e-14) if lags.any() else noise
    keys = 8 * np.log(symbol + 1e-30), 4 * np.log(gain / gain.max() + 1e-14), 4 * np.log(noise)
    cells = Cells(periodogram, *keys)

    def summary(y: Array) -> Array:
        return cells.means(to_host(periodogram.powers(y)))

    return _Bins(summary, cells.means(gain), cells.means(symbol), cells.weights, cells.means(noise))


def _dense_bins(problem: Problem, known: GroupedCov | None, slope: float) -> _Bins:
    from scipy.linalg import eigh, null_space

    A, shape, corner = problem.A, problem.A.in_shape, (3 / max(problem.A.in_shape)) ** 2
    require_memory(6 * sum(A.shape) ** 2, "Fitting a prior for this operator", "Give a prior.")
    dense, noise = A.to_dense(), np.eye(A.shape[0])
    if known is not None and np.all(known[0].std):
        noise = known[0].to_dense(A.out_shape) / np.mean(known[0].std ** 2) + 1e-12 * noise
    prior = smooth_covariance(shape[-3:], 1, slope, corner).to_dense(shape)
    # Each signal's constant level is unknown, so its direction says nothing.
    level = dense.sum(axis=1)[None]
    rest = (
        null_space(level)
        if len(dense) > 1 and np.sum(level**2) > 1e-3 * np.sum(dense**2)
        else np.eye(len(dense))
    )
    gain, axes = eigh(rest.T @ dense @ prior @ dense.T @ rest, rest.T @ noise @ rest)
    axes, ones = rest @ axes, np.ones_like(gain)

    def summary(y: Array) -> Array:
        return to_host((y.reshape(len(y), -1) @ to_device_of(axes, y)) ** 2)

    return _Bins(summary, gain.clip(0), ones, ones / 2, ones, (slope, corner))


def _fit_groups(
    bins: _Bins, powers: Array, counts: Array, levels: Array | None
) -> tuple[Array, Array, bool]:
    """As `fit_powers`. Fits are in units of the row's own power."""
    size = np.maximum(powers @ bins.weights / bins.weights.sum(), 1e-100)
    units, gain = np.log(size), float(np.log(bins.gain.max() or 1))
    lowest = float(np.log(bins.symbol.min() / 4))
    low = np.array([-60 - gain, 0, lowest, math.log(_QUIETEST)])
    high = np.array([30 - gain, 0 if bins.fixed else _STEEPEST, 3, 3])
    low, high = np.tile(low, (len(size), 1)), np.tile(high, (len(size), 1))
    if levels is not None:
        low[:, _NOISE] = high[:, _NOISE] = np.log(np.maximum(levels / size, _QUIETEST))
    relative, fits = powers / size[:, None], []
    for slope in [0.0] if bins.fixed else [0.5, 2.0]:
        shape = bins.gain * (np.exp(lowest + 3) + bins.symbol) ** -slope
        quiet = np.quantile(relative / bins.noise_shape, 0.25, axis=1) + _QUIETEST
        start = np.stack(
            np.broadcast_arrays(
                -np.log(np.average(shape, weights=bins.weights) or 1),
                slope,
                lowest + 3,
                np.log(quiet),
            ),
            axis=1,
        )
        fits.append(
            fit_powers(
                bins.model, start, relative, bins.weights, low, high, counts, _LOG_PRIOR_GRADIENT
            )
        )
    all_parameters, all_values, converged = map(np.array, zip(*fits, strict=True))
    best = all_values.argmax(axis=0), np.arange(len(powers))
    parameters = all_parameters[best] + units[:, None] * [1, 0, 0, 1]
    return (
        parameters,
        all_values[best] - counts * units * bins.weights.sum(),
        bool(converged[best[0]].all()),
    )


def _retuned(bins: _Bins, parameters: Array, power: Array, criterion: str, known: bool) -> Array:
    """With the ratio of signal to noise chosen by another criterion, and the shape kept."""
    shifts = np.linspace(-12, 12, 481)
    trials = parameters + shifts[:, None] * [1, 0, 0, 0]
    left = bins.model(trials)[1][..., _NOISE]  # The share of each component left as residual.
    shares = bins.weights / bins.weights.sum()
    residual = (left**2 * power / bins.noise_shape) @ shares
    if criterion == "discrepancy":
        return trials[np.argmin(abs(np.log(residual + 1e-300) - parameters[_NOISE]))]
    best = np.argmin(residual / (left @ shares) ** 2)
    change = (
        0 if known else np.log(residual[best] / (left[best] @ shares) + 1e-300) - parameters[_NOISE]
    )
    return trials[best] + change * np.array([1, 0, 0, 1])


class _Candidate:
    """The fit for one way of grouping the observations."""

    def __init__(self, bins: _Bins, powers: Array, labels: Array, known: GroupedCov | None) -> None:
        self._bins, self._labels, self._means = bins, labels, pooled(powers, labels)
        firsts, counts = np.unique(labels, return_index=True)[1], np.bincount(labels)
        self._covs = [known[group] for group in known.labels[firsts]] if known else None
        levels = np.array([np.mean(cov.std**2) for cov in self._covs]) if self._covs else None
        self._parameters, values, self._converged = _fit_groups(bins, self._means, counts, levels)
        data = np.maximum(counts * bins.weights.sum(), 8)
        self.score = values.sum() - (1 if bins.fixed else 2) * np.log(data).sum()

    def finished(self, problem: Problem) -> Fit[BlindFit]:
        criterion = problem.criterion
        bins, parameters = self._bins, self._parameters
        if criterion != "likelihood":
            retune = partial(_retuned, bins, criterion=criterion, known=bool(self._covs))
            parameters = np.array(list(map(retune, parameters, self._means)))
        shapes = [bins.fixed or (row[_SLOPE], math.exp(row[_CORNER])) for row in parameters]
        priors = [
            GaussianPrior(0, smooth_covariance(problem.A.in_shape[-3:], math.exp(level), *shape))
            for level, shape in zip(parameters[:, _LEVEL], shapes, strict=True)
        ]
        noise = problem.grouped(self._covs or np.exp(parameters[:, _NOISE]), self._labels)
        found = BlindFit(
            prior=FittedPrior(priors, self._labels), noise=noise, slopes=np.array(shapes)[:, 0]
        )
        return Fit(value=found, score=self.score, converged=self._converged)


def fit_smooth_prior(problem: Problem) -> Fit[BlindFit]:
    known = problem.covariance
    groupings = problem.groupings
    if known and len(known) > 1:
        groupings = [np.unique(known.labels, return_inverse=True)[1]]
    blur = problem.blur if fits_by_periodogram(problem) else None
    choices = (
        [_spectral_bins(blur, known)]
        if blur
        else [_dense_bins(problem, known, s) for s in (0, 1, 2)]
    )

    def fit(batch: Batch) -> Fit[BlindFit]:
        candidates = []
        for bins in choices:
            powers = np.concatenate(batch.total(bins.block_summary))
            candidates += [_Candidate(bins, powers, labels, known) for labels in groupings]
        return max(candidates, key=attrgetter("score")).finished(problem)

    if blur is None:
        return fit(problem.Y)
    return fit_across_gaps(problem, blur, fit, lambda found: found.posterior(problem))
