"""What the data show before a prior is chosen: their spectra, their outliers, and excerpts."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Batch, Cache, to_device_of, to_host
from ..backends.arithmetic import copy
from ..backends.batch import as_batch
from ..backends.contract import Shifted
from ..backends.fusion import Formula
from ..covariances import Covariance, group_rows
from ..priors import FittedPrior
from . import tuning
from .fitting.blind import BlindFit
from .fitting.ends import end_corrections, may_be_cut_off
from .fitting.noise import fit_blind
from .fitting.outliers import clicks, piled_up, without_stuck
from .frame import Frame
from .problem import Problem
from .solvers.periodic.window import Spectra, Window

_distance = Formula(lambda a, b: abs(a - b))


@dataclass(frozen=True)
class Screened:
    """A block of observations. Its arrays are (rows, *shape) on the frame's grid."""

    y: Array  # With a prediction in place of each outlier.
    outliers: Array  # Flags, on the host.
    limits: Array  # The side, ±1, on which a sample saturated, and otherwise 0.
    is_changing: bool


@dataclass(frozen=True)
class Excerpt:
    """Some rows of one group, about their sharpest detail. Small ones are on the host."""

    group: int
    kernel: Array  # Or one for each row.
    detail: float
    y: Array
    weights: Array | None


@dataclass(frozen=True)
class Survey:
    frame: Frame
    blind: BlindFit
    converged: bool
    # The windows of the last block that showed no outliers, by its first row and their group. A
    # batch of one block is then not solved twice.
    _clean: Cache = field(default_factory=Cache, init=False)
    _spectra: Cache = field(default_factory=Cache, init=False)  # The last of a whole signal.

    def keep(self, first: int, group: int, window: Window) -> None:
        if any(kept != first for kept, _ in list(self._clean)):
            self._clean.clear()
        self._clean[first, group] = window

    def kept(self, first: int, group: int) -> Window | None:
        window: Window | None = self._clean.pop((first, group), None)
        return window

    def groups(self, first: int, count: int) -> Iterator[tuple[int, Any]]:
        return group_rows(self.blind.noise.labels[first : first + count])

    def weights(self, group: int, outliers: Array | None) -> Array | None:
        """Of the group's rows that have these `outliers`."""
        shared = self.frame.stationary_noise(self.blind.noise[group])[1]
        if outliers is None or not outliers.any():
            return None if shared is None else shared[None]
        return ~outliers * (1.0 if shared is None else shared)

    def window(self, group: int, kernel: Array, y: Array, weights: Array | None) -> Window:
        """For rows of any shape, at even gain."""
        return Window.of(self.spectra(group, kernel, y), y, weights)

    def spectra(self, group: int, kernel: Array, y: Array) -> Spectra:
        make = partial(Spectra, kernel, y.shape[1:], *self.covariances(group), y)
        if self.frame.bank is not None or y.shape[1:] != self.frame.shape:
            return make()
        key = group, str(y.device)
        spectra: Spectra = self._spectra.get(key) or make()
        self._spectra.clear()
        self._spectra[key] = spectra
        return spectra

    def covariances(self, group: int) -> tuple[Covariance, Covariance]:
        """Of the signal and of the stationary noise."""
        form = self.blind.prior.members[group].gaussian
        assert form is not None
        return form.cov, self.frame.stationary_noise(self.blind.noise[group])[0]


def survey(
    problem: Problem, checks_ends: bool, finds_outliers: bool, expects_outliers: bool
) -> tuple[Survey, Batch, Any]:
    """For Gaussian noise.

    With it come the observations, with any ends that were cut off made good, and the states of
    `Batch.advance`: for each block a `Screened`, or None if it has no outliers.
    """
    assert problem.blur is not None
    frame = Frame(problem.blur, problem.bank)
    found = _surveyed(frame, problem)
    blocks = None
    screen = partial(_screened, expects_outliers)
    if checks_ends and _is_long_line(frame):
        looks = problem.Y.advance(partial(_first_look, found, screen if finds_outliers else None))
        if problem.Y.total_of(looks, lambda look: look.corrections is not None):
            problem = replace(problem, Y=_rebuilt(problem.Y, _with_ends, looks))
            found = _surveyed(frame, problem)
        elif finds_outliers:
            blocks = problem.Y.advance(lambda y, first, look: look.screened, looks)
    Y = problem.Y
    for turn in range(tuning.SCREENINGS if finds_outliers else 0):
        if turn or blocks is None:
            blocks = Y.advance(partial(screen, found, turn), blocks)
        if not Y.total_of(blocks, lambda block: block is not None and block.is_changing):
            break
        cleaned = _rebuilt(Y, partial(_without_outliers, frame), blocks)
        found = _surveyed(frame, replace(problem, Y=cleaned))
    return found, Y, blocks


def _rebuilt(Y: Batch, change: Callable[[Array, int, Any], Array], states: Any) -> Batch:
    return as_batch(Y.signals_of(Y.advance(change, states), lambda y: y, Y.shape), "Y", Y.shape)


def _without_outliers(frame: Frame, y: Array, first: int, block: Screened | None) -> Array:
    return y if block is None else frame.observed(block.y)


def _surveyed(frame: Frame, problem: Problem) -> Survey:
    """A stationary prior that an earlier call fitted takes the place of the new one."""
    fit = fit_blind(problem)
    blind = fit.value
    if problem.prior is not None:
        labels = blind.noise.labels
        given = [problem.prior.for_rows(row, 1) for row in np.unique(labels, return_index=True)[1]]
        members = [
            own.members[0] if own.free_level else fitted
            for own, fitted in zip(given, blind.prior.members, strict=True)
        ]
        blind = replace(blind, prior=FittedPrior(members, labels))
    return Survey(frame, blind, fit.converged)


def _is_long_line(frame: Frame) -> bool:
    blur = frame.blur
    taps = blur.convolution.kernel.size
    is_line = len(blur.grid) == 1 and blur.is_window and blur.is_uniform
    return is_line and taps > 1 and blur.grid[0] >= tuning.SIGNAL_TO_KERNEL * taps


class _FirstLook(NamedTuple):
    """At a block. Its ends and its outliers are judged from one solve."""

    corrections: Array | None  # As `end_corrections` gives them, if any end was cut off.
    screened: Screened | None


def _first_look(
    found: Survey, screen: Callable[..., Screened | None] | None, y: Array, first: int, _: None
) -> _FirstLook:
    frame = found.frame
    corrections = np.zeros((2, len(y), len(frame.kernel) - 1))
    for group, rows in found.groups(first, len(y)):
        window = found.window(
            group, frame.kernel_of(rows, first), y[rows], found.weights(group, None)
        )
        found.keep(first, group, window)
        doubted = np.arange(len(y))[rows][may_be_cut_off(window)]
        if len(doubted):
            corrections[:, doubted] = end_corrections(
                frame.kernel_of(doubted, first), *found.covariances(group), y, doubted
            )
    if corrections.any():
        return _FirstLook(corrections, None)
    return _FirstLook(None, screen and screen(found, 0, y, first, None))


def _with_ends(y: Array, first: int, look: _FirstLook) -> Array:
    if look.corrections is None:
        return y
    start, end = to_device_of(look.corrections, y, y.dtype)
    mended = y.copy()
    mended[:, : start.shape[1]] += start
    mended[:, -end.shape[1] :] += end
    return mended


def _screened(
    expects_outliers: bool, found: Survey, turn: int, y: Array, first: int, before: Screened | None
) -> Screened | None:
    observed = found.frame.gridded(y)
    flagged: dict[int, Array | None] = {}
    if before is None:
        limits = piled_up(observed) if turn == 0 else None
        flagged = _first_clicks(expects_outliers, found, observed, first)
        if limits is None and all(flags is None for flags in flagged.values()):
            return None  # Most blocks are clean, and need no flag for each sample.
        limits = np.zeros(observed.shape, np.int8) if limits is None else limits
        for group, rows in found.groups(first, len(y)):
            if flagged[group] is not None and limits[rows].any():
                limits[rows] = without_stuck(limits[rows], flagged[group])
        before = Screened(observed, limits != 0, limits, is_changing=False)
    cleaned = before.y
    outliers = before.outliers.copy()
    limits = before.limits.copy()
    is_felt = False
    for group, rows in found.groups(first, len(y)):
        window = found.kept(first, group)
        is_masked = outliers[rows].any()
        if window is None or is_masked:
            kernel = found.frame.kernel_of(rows, first)
            window = found.window(
                group, kernel, before.y[rows], found.weights(group, outliers[rows])
            )
        flags = flagged[group] if flagged and not is_masked else clicks(window, expects_outliers)
        new = np.zeros(window.y.shape, bool) if flags is None else flags & ~outliers[rows]
        outliers[rows] |= new
        if not outliers[rows].any():
            if before.y is observed:
                found.keep(first, group, window)
            continue
        places = np.unravel_index(np.flatnonzero(outliers[rows]), new.shape)
        in_block = (np.arange(len(y))[rows][places[0]], *places[1:])
        sides = limits[in_block]
        errors = np.zeros(len(sides))
        if new.any():
            errors = window.left_out_errors(places)
            if sides.any() or _is_felt(window, places, errors):  # The guess is too rough.
                window = window.with_weights(found.weights(group, outliers[rows]))
                errors[:] = 0
        last, given = to_host(before.y[in_block]), to_host(observed[in_block])
        predicted = last + to_host(window.pilot.filled[places] - window.y[places]) - errors
        beyond = sides * (predicted - given)
        if turn >= tuning.SATURATION_TURNS and not beyond.sum() > 0:  # It is a true plateau.
            outliers[in_block] = sides == 0
            limits[rows] = 0
        mended = np.where(outliers[in_block] & (beyond >= 0), predicted, given)
        is_felt |= _is_felt(window, places, mended - last)
        cleaned = copy(cleaned) if cleaned is before.y else cleaned
        cleaned[in_block] = to_device_of(mended, y, y.dtype)
    if not outliers.any() and not before.outliers.any():
        return None
    is_changing = is_felt and (outliers != before.outliers).any()
    is_changing |= limits.any() and turn < tuning.SATURATION_TURNS
    return Screened(cleaned, outliers, limits, bool(is_changing))


def _first_clicks(are_expected: bool, found: Survey, y: Array, first: int) -> dict[int, Array]:
    """By group, for gridded rows that have shown no outlier yet. It keeps their windows."""
    flagged = {}
    for group, rows in found.groups(first, len(y)):
        window = found.kept(first, group) or found.window(
            group, found.frame.kernel_of(rows, first), y[rows], found.weights(group, None)
        )
        found.keep(first, group, window)
        flagged[group] = clicks(window, are_expected)
    return flagged


def _is_felt(window: Window, places: tuple[Array, ...], changes: Array) -> bool:
    """Whether changing these samples by so much would bear on the fit of any row."""
    energies = np.bincount(places[0], changes**2 / window.spectra.noise_variance)
    return bool(energies.max() > tuning.FELT_ENERGY * window.y[0].size)


def excerpts(problem: Problem, found: Survey, blocks: Any) -> list[Excerpt]:
    """One for each group."""
    by_block = problem.Y.advance(partial(_excerpts, found), blocks)
    ranked = sorted(problem.Y.total_of(by_block, list), key=attrgetter("detail"))
    return sorted({excerpt.group: excerpt for excerpt in ranked}.values(), key=attrgetter("group"))


def _excerpts(found: Survey, y: Array, first: int, block: Screened | None) -> list[Excerpt]:
    frame = found.frame
    ndim = len(frame.shape)
    sides = [
        max(tuning.EXCERPT_SIDE[ndim - 1], tuning.EXCERPT_TO_KERNEL[ndim - 1] * k)
        for k in frame.kernel.shape
    ]
    size = [n if n < 1.5 * side else side for n, side in zip(frame.shape, sides, strict=True)]
    # Small rows are mostly border, so it is their grids that must add up to one excerpt's.
    border = np.add(frame.kernel.shape, tuning.BORDER_ROOM[ndim - 1])
    count = max(1, math.prod(tuning.EXCERPT_SIDE[ndim - 1] + border) // math.prod(size + border))
    whole = frame.as_window(frame.gridded(y) if block is None else block.y, first)
    detail = _distance(whole, Shifted(whole, ndim, 1))
    detail[..., -1] = 0
    detail = detail.reshape(len(y), -1)
    sharpest = np.argmax(detail, axis=1)
    heights = to_host(detail[np.arange(len(y), like=y), sharpest])
    sharpest = to_host(sharpest)
    result = []
    for group, rows in found.groups(first, len(y)):
        members = np.arange(len(y))[rows]
        members = members[np.argsort(-heights[members], kind="stable")[:count]]
        weights = found.weights(group, None if block is None else block.outliers[members])
        spans = [
            _span(np.unravel_index(sharpest[row], frame.shape), size, frame.shape)
            for row in members
        ]
        if weights is not None:
            weights = np.stack([weights[k % len(weights)][span] for k, span in enumerate(spans)])
        pieces = np.stack(
            [whole[row][span] for row, span in zip(members.tolist(), spans, strict=True)]
        )
        if pieces.size < tuning.LEAST_DEVICE_EXCERPT:
            pieces = to_host(pieces)
        kernel = frame.kernel_of(members, first)
        result.append(Excerpt(group, kernel, float(heights[members[0]]), pieces, weights))
    return result


def _span(centre: tuple[Any, ...], size: list[int], shape: tuple[int, ...]) -> tuple[slice, ...]:
    starts = np.clip(np.array(centre) - np.array(size) // 2, 0, np.subtract(shape, size))
    return tuple(slice(start, start + n) for start, n in zip(starts.tolist(), size, strict=True))
