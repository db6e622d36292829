"""Periodograms of observations, and Whittle's likelihood for models of them."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from ...arrays import Array, Batch, row_slices, scipy_for, to_device_of
from ...covariances.spectra import cropped, outer_product, spectrum_on
from ...operators.gaps import GapFiller
from ...operators.structure import Blur, convolved
from ..problem import Problem
from ..solvers.exact.posterior import Posterior
from .scoring import Fit, Value

# model(parameters (fits, p)) is the power (fits, bins), and its logarithm's gradient (fits, bins,
# p).
Model = Callable[[Array], tuple[Array, Array]]

_FILLS = 6


class Periodogram:
    """The mean power of Hann-tapered segments. Untapered, loud bands leak into quiet ones, and the
    noise comes out several times too high."""

    def __init__(self, blur: Blur) -> None:
        grid, kernel = blur.grid, blur.convolution.kernel.shape
        longest = (8192, 512, 64)[len(grid) - 1]
        self.grid = grid
        self.segment = tuple(min(n, max(longest, 4 * k)) for n, k in zip(grid, kernel, strict=True))
        self._tapers = [np.hanning(size + 2)[1:-1] for size in self.segment]
        self._starts = [
            np.linspace(0, n - size, math.ceil(2 * (n - size) / size) + 1).astype(int).tolist()
            for n, size in zip(grid, self.segment, strict=True)
        ]
        # How many independent powers a frequency stands for. The taper wastes half of each axis,
        # and overlap wins most of that back.
        worth = math.prod(
            n / size - 0.49 if n > 1 else 1 for n, size in zip(grid, self.segment, strict=True)
        )
        self.weights = np.full((*self.segment[:-1], self.segment[-1] // 2 + 1), worth)
        self.weights[..., 0] /= 2
        self.weights.flat[0] = 0  # The mean is removed.

    def frequency(self) -> Array:
        """Each frequency's distance from zero in turns a sample, up to one half."""
        axes = [*map(np.fft.fftfreq, self.segment[:-1]), np.fft.rfftfreq(self.segment[-1])]
        return np.minimum(np.sqrt(sum(np.ix_(*(f**2 for f in axes)))), 0.5).ravel()

    def expected(self, lags: Array) -> Array:
        """What a process with these lags gives on average."""
        lags = cropped(lags, self.segment)
        windows = [convolved(taper, taper) / (taper @ taper) for taper in self._tapers]
        window = outer_product(
            [cropped(w, (k // 2 + 1,)) for w, k in zip(windows, lags.shape, strict=True)]
        )
        return spectrum_on(lags * window, self.segment).clip(0)

    def powers(self, y: Array) -> Array:
        """(rows, frequencies)."""
        taper, axes = outer_product(self._tapers), tuple(range(1, y.ndim))
        share, taper = (
            to_device_of(taper / taper.sum(), y),
            to_device_of(taper / np.linalg.norm(taper), y),
        )
        total, corners = 0.0, list(product(*self._starts))
        for corner in corners:
            window = (
                slice(start, start + size) for start, size in zip(corner, self.segment, strict=True)
            )
            piece = y[(slice(None), *window)]
            piece = (piece - (piece * share).sum(axis=axes, keepdims=True)) * taper
            spectrum = scipy_for(y, "fft").rfftn(piece, axes=axes)
            total = total + (spectrum.real**2 + spectrum.imag**2)
        return np.reshape(total, (len(y), -1)) / len(corners)


class Cells:
    """Frequencies merged where all `keys` round alike, and so where any model is much the same."""

    def __init__(self, periodogram: Periodogram, *keys: Array) -> None:
        used = np.flatnonzero(periodogram.weights)
        joined = sum(np.round(key[used]) * 4096.0**place for place, key in enumerate(keys))
        cells = np.unique(joined, return_inverse=True)[1]
        self._order, self._counts = used[np.argsort(cells, kind="stable")], np.bincount(cells)
        self.weights = self.means(periodogram.weights.ravel()) * self._counts

    def means(self, values: Array) -> Array:
        starts = np.cumsum(self._counts) - self._counts
        return np.add.reduceat(values[..., self._order], starts, axis=-1) / self._counts


def pooled(rows: Array, labels: Array) -> Array:
    """The mean of each group's rows."""
    counts = np.bincount(labels)
    sums = np.add.reduceat(rows[np.argsort(labels, kind="stable")], np.cumsum(counts) - counts)
    return sums / counts[:, None]


def fit_powers(
    model: Model,
    start: Array,
    powers: Array,
    weights: Array,
    low: Array,
    high: Array,
    counts: Array | None = None,
    log_prior_gradient: Array | None = None,
) -> tuple[Array, Array, bool]:
    """The parameters that fit each row of `powers` by Fisher scoring, their log likelihoods, and
    whether all converged.

    Each row is the mean of `counts` periodograms. The log prior is linear in the parameters.
    """
    lows, highs = np.broadcast_to(low, start.shape), np.broadcast_to(high, start.shape)
    counts = np.ones(len(start)) if counts is None else counts
    pulls = (
        np.zeros(start.shape[1]) if log_prior_gradient is None else log_prior_gradient
    ) / counts[:, None]

    def likelihood(expected: Array, rows: Array) -> Array:
        return -(np.log(expected) + powers[rows] / expected) @ weights

    parameters, values = np.clip(start, low, high), np.empty(len(start))
    converged = True
    for part in row_slices(start, powers.shape[1] * (start.shape[1] + 4)):
        rows = np.arange(len(start))[part]
        damping, (expected, slopes) = np.full(len(rows), 1e-2), model(parameters[rows])
        values[rows] = likelihood(expected, rows)
        for _ in range(150):
            now, low, high = parameters[rows], lows[rows], highs[rows]
            gradient = (((powers[rows] / expected - 1) * weights)[:, None] @ slopes)[:, 0] + pulls[
                rows
            ]
            free = ~((now <= low) & (gradient <= 0) | (now >= high) & (gradient >= 0))
            fisher = (slopes.mT * weights) @ slopes * free[:, None] * free[:, :, None]
            scale = np.diagonal(fisher, 0, 1, 2)
            fisher += (damping[:, None] * (scale + 1e-2 / counts[rows, None]))[:, None] * np.eye(
                start.shape[1]
            )
            move = np.linalg.solve(fisher, (gradient * free)[..., None])[..., 0]
            trial = np.clip(
                now + move / np.maximum(1, abs(move).max(axis=1, keepdims=True) / 3), low, high
            )
            new_expected, new_slopes = model(trial)
            gain = likelihood(new_expected, rows) - values[rows]
            progress = counts[rows] * (gain + np.sum(pulls[rows] * (trial - now), axis=1))
            better = progress > 0
            parameters[rows[better]], values[rows[better]] = (
                trial[better],
                values[rows[better]] + gain[better],
            )
            expected[better], slopes[better] = new_expected[better], new_slopes[better]
            damping = np.where(better, np.maximum(damping / 5, 1e-9), damping * 10)
            going = np.where(
                better, progress > 1e-3 + 1e-8 * weights.sum() * counts[rows], damping < 1e4
            )
            if not going.any():
                break
            rows, damping, expected, slopes = (
                rows[going],
                damping[going],
                expected[going],
                slopes[going],
            )
        else:
            converged = False
    return parameters, counts * values, converged


def fit_across_gaps(
    problem: Problem,
    blur: Blur,
    fit: Callable[[Batch], Fit[Value]],
    posterior: Callable[[Value], Posterior],
) -> Fit[Value]:
    """`fit` needs whole observations. Gaps are drawn from the last fit, in turn with refitting."""
    if blur.mask is None:
        return fit(problem.Y)
    mask, Y = blur.mask, problem.Y
    fitted = fit(
        type(Y)(Y.signals(partial(_interpolated, GapFiller(mask)), blur.grid), Y.name, blur.grid)
    )
    for turn in range(_FILLS):
        filler = posterior(fitted.value)
        redraw = partial(_redrawn, blur, filler, turn)
        fitted = fit(type(Y)(Y.signals(redraw, mask.in_shape), Y.name, blur.grid))
    return replace(fitted, converged=fitted.converged and filler.converged)


def _interpolated(filler: GapFiller, y: Array, first: int) -> Array:
    level = y.mean(axis=1, keepdims=True)
    return filler(y - level) + level.reshape(-1, *[1] * len(filler.out_shape))


def _redrawn(blur: Blur, posterior: Posterior, turn: int, y: Array, first: int) -> Array:
    y = y.astype(np.float64)
    x = posterior.draw_rows(y, first, 1, key=turn).reshape(-1, *posterior.A.in_shape)
    noises = (
        posterior.noise[int(label)] for label in posterior.noise.labels[first : first + len(y)]
    )
    noise = [
        cov.unmasked.sample(blur.grid, rng=[turn, 1, first + row]) for row, cov in enumerate(noises)
    ]
    assert blur.mask is not None
    guess = blur.convolution(x) + to_device_of(np.stack(noise), y)
    return guess + blur.mask.adjoint(y - blur.mask(guess))
