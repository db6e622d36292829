"""A stationary prior and a noise, from the observations alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...arrays import Array, Batch, Cache, to_device_of, to_host
from ...backends.batch import as_batch
from ...covariances import Covariance, GroupedCov, IsotropicCov, SpectralCov, group_rows, masked
from ...operators.structure import Blur
from ...priors import FittedPrior, GaussianPrior
from .. import tuning
from ..problem import Problem
from ..solvers.exact.bank import posterior_of
from ..solvers.exact.posterior import Posterior
from ..stationary import stationary_lags
from .analysis import Analysis, Pool, analysis_for
from .criteria import retuned
from .extrapolation import extrapolation_doubt
from .gaps import fit_across_gaps
from .grouping import are_spiky, pooled, similar_rows
from .lines import Lines, find_lines
from .loudness import louder
from .periodogram import Periodogram, Segments
from .scoring import Fit
from .separation import Separation, Separator
from .stripes import stripe_variances, without_stripes
from .whittle import Whittle


@dataclass(frozen=True)
class BlindFit:
    """A prior for each group of `noise`."""

    prior: FittedPrior
    noise: GroupedCov
    # For each group, the signal's variance that the split between signal and noise leaves open.
    doubts: Array
    depths: Array  # For each group, how many times the filter magnifies power at most.

    def posterior(self, problem: Problem) -> Posterior:
        return posterior_of(problem, self.prior.members, self.noise, free_mean=True)


@dataclass(frozen=True)
class GroupFit:
    signal: Covariance
    noise: Covariance
    doubt: float
    depth: float
    converged: bool


def joined(problem: Problem, groups: list[GroupFit], labels: Array) -> Fit[BlindFit]:
    blind = BlindFit(
        prior=FittedPrior([GaussianPrior(0, group.signal) for group in groups], labels),
        noise=problem.grouped([group.noise for group in groups], labels),
        doubts=np.array([group.doubt for group in groups]),
        depths=np.array([group.depth for group in groups]),
    )
    return Fit(value=blind, score=0.0, converged=all(group.converged for group in groups))


def group_labels(problem: Problem, powers: Array, weights: Array, kinds: Array) -> Array:
    known = problem.covariance
    if known is not None and len(known) > 1:
        return np.unique(known.labels, return_inverse=True)[1]
    return similar_rows(powers, weights, kinds) if problem.groups is None else problem.groups


def known_member(problem: Problem, rows: slice | Array) -> Covariance | None:
    """The noise that was given for this group of rows."""
    known = problem.covariance
    return None if known is None else known[int(known.labels[rows][0])]


@dataclass(frozen=True)
class _Summary:
    """Of a block of rows."""

    powers: Array  # As `Analysis.summary` gives them, without lines or stripes.
    lines: dict[int, Lines]  # By the row's number in the batch.
    stripes: Array  # (rows, axes)


def _noise_spectrum(periodogram: Periodogram, cov: Covariance) -> Array:
    lags = stationary_lags(cov, periodogram.shape)
    if lags.size == 1:
        return np.full(periodogram.frequency.shape, lags.item())
    return periodogram.expected(lags)


def _summarised(
    analysis: Analysis,
    known: GroupedCov | None,
    earlier: dict[int, Lines] | None,
    y: Array,
    first: int,
) -> list[_Summary]:
    """Of the mean powers, or of the typical ones once an `earlier` pass has found the lines."""
    periodogram = analysis.periodogram
    segments = periodogram.segments(y)
    powers = periodogram.powers(segments)

    def segments_of(row: int) -> Segments:
        return Segments(to_host(segments.values[row : row + 1]), segments.shares[row : row + 1])

    def lines_of(row: int) -> Lines | None:
        if earlier is not None:
            return earlier[first + row]
        explained = None
        if known is not None:
            explained = _noise_spectrum(periodogram, known[int(known.labels[first + row])])
        gain = analysis.gain_of(first + row)
        return find_lines(powers[row], gain, explained, periodogram, segments_of(row))

    lines = {}
    if earlier is None:
        suspects = analysis.may_have_lines(powers, first).tolist()
    else:
        suspects = [row - first for row in earlier if first <= row < first + len(y)]
    for row in suspects:
        if (found := lines_of(row)) is not None:
            lines[first + row] = found
            powers[row] = found.background
    stripes = np.zeros((len(y), y.ndim - 1))
    for row in range(len(y) if y.ndim == 3 else 0):
        stripes[row] = stripe_variances(powers[row], analysis.gain_of(first + row), periodogram)
        if stripes[row].any():
            plain = without_stripes(segments_of(row), stripes[row], periodogram)
            powers[row] = periodogram.powers(plain)[0]
    # No power is known below the rounding of the data's type.
    corners = to_host(segments.values.reshape(len(y), -1)[:, :1]).astype(np.float64)
    rounding = (tuning.ROUNDING_SHARE * np.finfo(y.dtype).eps * corners) ** 2
    means = analysis.summary(powers, segments, is_typical=earlier is not None)
    means += rounding
    return [_Summary(means, lines, stripes)]


def _powers(Y: Batch, summarise: Callable[[Array, int], list[_Summary]]) -> Array:
    return np.concatenate([summary.powers for summary in Y.total(summarise)])


def _spiky(periodogram: Periodogram, y: Array, first: int) -> list[Array]:
    return [are_spiky(periodogram.segments(y).values)]


def fit_by_periodogram(problem: Problem) -> Fit[BlindFit]:
    blur = problem.blur
    assert blur is not None
    analysis = analysis_for(problem.kernel_of(slice(None)), blur.grid, problem.Y.count)
    fit = partial(_fit_batch, problem, analysis, blur)
    return fit_across_gaps(problem, fit, lambda found: found.value.posterior(problem))


def _fit_batch(problem: Problem, analysis: Analysis, blur: Blur, Y: Batch) -> Fit[BlindFit]:
    known = problem.covariance
    is_noise_free = known is None and problem.family.may_be_coloured
    summarise = partial(_summarised, analysis, known)
    summaries: list[_Summary] = Y.total(partial(summarise, None))
    powers = np.concatenate([summary.powers for summary in summaries])
    stripes = np.concatenate([summary.stripes for summary in summaries])
    lines = {row: found for summary in summaries for row, found in summary.lines.items()}
    kinds = stripes.any(axis=1).astype(int)
    is_striped = kinds.any()
    for row, found in lines.items():
        strongest = np.argmax(found.hum + found.tones * analysis.gain_of(row))
        kinds[row] = 2 + strongest // tuning.LINE_NEIGHBOURS
    passes = Cache()  # Over the batch, each made only if it is needed.

    def spiky() -> Array:
        find = partial(Y.total, partial(_spiky, analysis.periodogram))
        return np.concatenate(passes.get_or_make("spiky", find))

    if problem.chooses_prior and Y.count > 1:
        kinds = 2 * kinds + spiky()
    comparable = analysis.comparable(powers)
    if comparable is None:
        is_open = known is None and problem.groups is None and Y.count > tuning.CHECKED_ROWS
        if is_open and (scales := analysis.noise_scales(powers)) is not None:
            return _fit_at_one_scale(problem, blur, Y, scales)
        comparable, kinds = analysis.cells.means(powers), np.arange(Y.count)
    labels = group_labels(problem, comparable, analysis.cells.weights, kinds)

    def typical(pool: Pool, rows: slice | Array, tones: float) -> Whittle:
        find = partial(_powers, Y, partial(summarise, lines))
        return pool.whittle(passes.get_or_make("typical", find)[rows], True, tones=tones)

    numbers = np.arange(Y.count)
    groups = []
    for _, rows in group_rows(labels):
        members = numbers[rows].tolist()
        own = {row: lines[row] for row in members if row in lines} if lines else {}
        tones = sum(np.mean(own[row].tones * analysis.gain_of(row)) for row in own) / len(members)
        given = known_member(problem, rows)
        noise = None if given is None else _noise_spectrum(analysis.periodogram, given)
        pool = analysis.pool(rows)
        whittle = pool.whittle(powers[rows], False, noise, tones)
        split = _split(problem, pool.separator, whittle, given, partial(typical, pool, rows, tones))
        # Other priors need the upper limit of the noise, which their contest can lower.
        is_open = given is None and split.value.is_white and problem.prior is None
        is_hidden = is_open and pool.separator.is_noise_hidden(split.value.levels)
        if is_hidden and problem.bounds is None and not spiky()[rows].any():
            split = pool.separator.quietened(whittle, split)
        if is_hidden:
            split = pool.separator.doubting_hidden_noise(whittle, split)
        group = _group_fit(problem, whittle, given, split)
        if own:
            group = _with_lines(
                group, [*own.values()], len(members), analysis.periodogram, is_noise_free
            )
        if is_noise_free and is_striped and stripes[rows].any():
            group = replace(group, noise=_with_stripes(group.noise, stripes[rows].mean(axis=0)))
        if given is None:
            group = replace(group, noise=masked(group.noise, blur.mask))
        groups.append(group)
    return joined(problem, groups, labels)


def _fit_at_one_scale(problem: Problem, blur: Blur, Y: Batch, scales: Array) -> Fit[BlindFit]:
    """For a bank whose noise is in proportion to these `scales`, as a channel's gain makes it."""
    inverse = 1 / scales.reshape(-1, *[1] * len(blur.grid))

    def divided(y: Array, first: int) -> Array:
        return y * to_device_of(inverse[first : first + len(y)], y, y.dtype)

    analysis = analysis_for(problem.kernel_of(slice(None)) * inverse, blur.grid, Y.count)
    fit = _fit_batch(problem, analysis, blur, as_batch(Y.signals(divided, Y.shape), "Y", Y.shape))
    shared = fit.value
    classes = (2 * np.log(scales.max() / scales) // np.log(tuning.NOISE_CLASS)).astype(int)
    pairs = classes * len(shared.noise) + shared.noise.labels
    _, firsts, labels = np.unique(pairs, return_index=True, return_inverse=True)
    sources = shared.noise.labels[firsts]
    factors = pooled(scales[:, None] ** 2, labels).ravel()
    noises = [
        masked(louder(shared.noise[source].unmasked, factor), blur.mask)
        for source, factor in zip(sources.tolist(), factors.tolist(), strict=True)
    ]
    blind = BlindFit(
        prior=FittedPrior([shared.prior.members[source] for source in sources], labels),
        noise=problem.grouped(noises, labels),
        doubts=shared.doubts[sources],
        depths=shared.depths[sources],
    )
    return replace(fit, value=blind)


def _split(
    problem: Problem,
    separator: Separator,
    whittle: Whittle,
    given: Covariance | None,
    typical: Callable[[], Whittle],
) -> Fit[Separation]:
    if given is not None:
        return separator.despite_given_noise(whittle, typical)
    if problem.family.may_be_coloured and problem.criterion == "likelihood":
        return separator.with_any_noise(whittle, problem.family.colour_price, typical)
    return separator.despite_white_noise(whittle, typical)


def _group_fit(
    problem: Problem, whittle: Whittle, given: Covariance | None, fit: Fit[Separation]
) -> GroupFit:
    cells = whittle.cells
    levels = retuned(whittle, fit.value.levels, problem.criterion, given is not None)
    unit = whittle.unit / cells.peak_gain
    signal, noise = whittle.parts(levels)
    share = signal / (signal + noise)
    separation = Separation(levels, fit.value.is_white)
    return GroupFit(
        signal=SpectralCov(cells.knots, unit * np.exp(levels.signal), cells.ndim),
        noise=given or fitted_noise(whittle, separation),
        doubt=unit * (fit.value.doubt + extrapolation_doubt(cells, separation, share)),
        depth=float((share**2 / cells.gain).max()),
        converged=fit.converged,
    )


def fitted_noise(whittle: Whittle, separation: Separation) -> Covariance:
    if separation.is_white:
        return IsotropicCov(var=whittle.unit * math.exp(separation.levels.noise[0]))
    power = whittle.unit * np.exp(separation.levels.noise)
    return SpectralCov(whittle.cells.knots, power, whittle.cells.ndim)


def _with_lines(
    group: GroupFit, lines: list[Lines], count: int, periodogram: Periodogram, takes_hum: bool
) -> GroupFit:
    def raised(cov: Covariance, peaks: Array) -> Covariance:
        if not peaks.any():
            return cov
        power = cov.spectrum(periodogram.grid) + peaks
        return SpectralCov(periodogram.frequency, power, resolution=periodogram.grid[0])

    hum = takes_hum * np.sum([found.hum for found in lines], axis=0) / count
    return replace(
        group,
        signal=raised(group.signal, np.sum([found.tones for found in lines], axis=0) / count),
        noise=raised(group.noise, hum),
        doubt=group.doubt + sum(found.doubt for found in lines) / count,
    )


def _with_stripes(noise: Covariance, variances: Array) -> Covariance:
    if isinstance(noise, SpectralCov):
        return SpectralCov(noise.frequencies, noise.power, noise.ndim, variances)
    return SpectralCov([0], [noise.std**2], len(variances), variances)
