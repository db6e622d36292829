"""The noise of greatest marginal likelihood under a dense Gaussian or mixture prior."""

import math
import operator
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...arrays import Array, to_device_of, to_host
from ...covariances import GroupedCov, group_rows
from ...priors.components import Components
from ...priors.forms import Form
from .. import tuning
from ..plan import affords_rich_families
from ..problem import Problem
from ..solvers.exact.dense import DenseModel
from .families import ISOTROPIC, NoiseFamily
from .optimizers import optimizer_for
from .scoring import Fit, best_fit


def fit_by_matrices(problem: Problem, form: Form) -> Fit[GroupedCov]:
    """Picks the family, and who shares a noise, as far as `problem` leaves those open."""
    model = DenseModel(problem.A, form)
    family = problem.family
    # One observation cannot fix a noise that is not stationary.
    groupings = problem.groupings if family.is_stationary else problem.groupings[:1]
    fits: list[Fit[GroupedCov]] = []
    for labels in groupings:
        likelihood = MarginalLikelihood(problem, model, labels)
        if affords_rich_families(len(likelihood.counts), form.components, likelihood.m):
            candidates = family.candidates(problem.A.out_shape, likelihood.counts.mean())
        else:
            candidates = [ISOTROPIC if fits else family.simplest]
        for candidate in candidates:
            to_beat = max((fit.score for fit in fits), default=-math.inf)
            fits.append(likelihood.fit(candidate, to_beat))
    return best_fit(fits)


class _Sums(dict[int, tuple[Any, ...]]):
    """The arguments of each group's `Optimizer.update`."""

    def __add__(self, other: "_Sums") -> "_Sums":
        shared = {
            g: tuple(map(operator.add, self[g], other[g])) for g in self.keys() & other.keys()
        }
        return _Sums(self | other | shared)


def _flat(y: Array) -> Array:
    return y.reshape(len(y), -1).astype(np.float64, copy=False)


def _white_sums(parts: Components, levels: Array, labels: Array, y: Array, first: int) -> Array:
    """For each group: the log likelihood, and the squared residual and its expectation."""
    y = _flat(y)
    own = labels[first : first + len(y)]
    terms = np.empty((3, len(y)), like=y)
    for seen in parts.weigh(y, to_device_of(levels[own], y)):
        squares = np.einsum("rkn,rkn->rk", seen.solved, seen.solved)
        terms[0, seen.rows] = seen.log_density
        terms[1, seen.rows] = (seen.weights * squares).sum(axis=1)
        terms[2, seen.rows] = (seen.weights * seen.precisions.sum(axis=2)).sum(axis=1)
    return np.stack([np.bincount(to_device_of(own, y), row, len(levels)) for row in terms])


def _coloured_sums(
    model: DenseModel, noises: dict[int, Array], labels: Array, y: Array, first: int
) -> _Sums:
    sums = _Sums()
    y = _flat(y)
    for group, rows in group_rows(labels[first : first + len(y)]):
        if group in noises:
            parts = model.components(noises[group])
            value = 0.0
            outer = 0.0
            shares = 0.0
            for seen in parts.weigh(y[rows], 0.0):
                solved = seen.solved.swapaxes(0, 1)
                outer = outer + (solved * seen.weights.T[:, :, None]).swapaxes(1, 2) @ solved
                value = value + seen.log_density.sum()
                shares = shares + seen.weights.sum(axis=0)
            weighted = parts.bases * (to_host(shares)[:, None] / parts.values)[:, None]
            found, expected = (
                (left @ parts.bases.mT).sum(axis=0)
                for left in (parts.bases @ to_host(outer), weighted)
            )
            sums[group] = float(value), found - expected, expected
    return sums


def _scatters(centre: Array, labels: Array, y: Array, first: int) -> Array:
    y = _flat(y) - to_device_of(centre, y)
    scatters = np.zeros((labels.max() + 1, len(centre), len(centre)), like=y)
    for group, rows in group_rows(labels[first : first + len(y)]):
        scatters[group] = y[rows].T @ y[rows]
    return scatters


class MarginalLikelihood:
    """For one way of grouping the observations."""

    def __init__(self, problem: Problem, model: DenseModel, labels: Array) -> None:
        self.problem = problem
        self.model = model
        self.labels = labels
        self.counts = np.bincount(labels)
        self.m = problem.A.shape[0]

    @cached_property
    def _scatters(self) -> Array | None:
        """Under one Gaussian these hold all that matters of the data, so it is read only once."""
        if len(self.model.weights) > 1 or len(self.counts) * self.m > self.counts.sum():
            return None
        return to_host(
            self.problem.Y.total(partial(_scatters, self.model.blurred_means[0], self.labels))
        )

    def _sums(self, noises: dict[int, Array]) -> _Sums:
        if self._scatters is None:
            return _Sums(
                self.problem.Y.total(partial(_coloured_sums, self.model, noises, self.labels))
            )
        sums = _Sums()
        for group, noise in noises.items():
            parts = self.model.components(noise)
            count = self.counts[group]
            precision = parts.bases[0] / parts.values[0] @ parts.bases[0].T
            product = precision @ self._scatters[group]
            logdet = np.linalg.slogdet(2 * np.pi * (self.model.blurred[0] + noise)).logabsdet
            value = -(np.trace(product) + count * logdet) / 2
            sums[group] = value, product @ precision - count * precision, count * precision
        return sums

    def _white_sums(self) -> Callable[[Array], Array]:
        parts = self.model.components(None)
        if self._scatters is None:
            return lambda v: to_host(
                self.problem.Y.total(partial(_white_sums, parts, v, self.labels))
            )
        power = np.sum(parts.bases[0] * (self._scatters @ parts.bases[0]), axis=1)

        def sums(levels: Array) -> Array:
            total = parts.values + levels[:, None]
            counts = self.counts[:, None]
            terms = (
                -(power / total + counts * np.log(2 * np.pi * total)) / 2,
                power / total**2,
                counts / total,
            )
            return np.sum(terms, axis=2)

        return sums

    @cached_property
    def isotropic(self) -> Fit[GroupedCov]:
        """By MacKay's fixed point, which takes far fewer steps than EM where the noise is weak."""
        sums = self._white_sums()
        scale = float(np.trace(self.model.blurred, axis1=1, axis2=2).max()) / self.m or 1.0
        levels = np.full(len(self.counts), scale)
        before = np.full(len(self.counts), -np.inf)
        for _ in range(tuning.FIT_ITERATIONS):
            values, found, expected = sums(levels)
            moving = abs(values - before) > tuning.FIT_TOLERANCE / 10
            if not moving.any():
                break
            updated = np.maximum(
                levels * np.maximum(found / expected, 1e-2), tuning.QUIETEST * scale
            )
            levels = np.where(moving, updated, levels)
            before = values
        return Fit(
            value=self.problem.grouped(levels, self.labels),
            score=float(ISOTROPIC.score(values, self.m, self.counts).sum()),
            converged=not moving.any(),
        )

    def fit(self, family: NoiseFamily, to_beat: float) -> Fit[GroupedCov]:
        """From the isotropic fit. It gives up once `to_beat` is out of reach."""
        levels = self.isotropic.value.levels
        if family.allows_white or levels is None:
            return self.isotropic
        optimizers = [
            optimizer_for(family, self.problem.A.out_shape, count, level)
            for count, level in zip(self.counts.tolist(), levels, strict=True)
        ]
        for iteration in range(tuning.FIT_ITERATIONS):
            active = {g: each.trial_matrix for g, each in enumerate(optimizers) if not each.done}
            within_reach = sum(
                each.score + tuning.HOPELESS_GAINS * each.gain for each in optimizers
            )
            if not active or (iteration > 5 and within_reach < to_beat):
                break
            for group, sums in self._sums(active).items():
                optimizers[group].update(*sums)
        return Fit(
            value=self.problem.grouped([each.best for each in optimizers], self.labels),
            score=sum(each.score for each in optimizers),
            converged=not active,
        )
