"""The noise of greatest marginal likelihood under a dense Gaussian or mixture prior."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...arrays import Array, to_device_of, to_host
from ...covariances import Covariance, GroupedCov, IsotropicCov, group_rows
from ...linalg.semidefinite import symmetrized
from ...priors.components import Components
from ..exact import DenseModel
from ..problem import Problem
from .families import information_penalty, nearest, pseudo_observations

_MOST_ITERATIONS = 500
_TOLERANCE = 1e-3  # Of a group's log likelihood: far less than its sampling error.
_QUIETEST = 1e-13  # Share of the observations' power.


@dataclass(frozen=True)
class NoiseFit:
    noise: GroupedCov
    score: float  # The log likelihood, less the penalty for parameters.
    converged: bool


class _Sums(dict[int, tuple[float, Array]]):
    """Each group's log likelihood, and twice its gradient in the noise covariance."""

    def __add__(self, other: "_Sums") -> "_Sums":
        for group, (value, slope) in other.items():
            before = self.get(group, (0.0, 0.0))
            self[group] = before[0] + value, before[1] + slope
        return self


def _flat(y: Array) -> Array:
    return y.reshape(len(y), -1).astype(np.float64, copy=False)


def _white_sums(parts: Components, levels: Array, labels: Array, y: Array, first: int) -> Array:
    """For each group: the log likelihood, and the squared residual and its expectation."""
    y, own = _flat(y), labels[first : first + len(y)]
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
    sums, y = _Sums(), _flat(y)
    for group, rows in group_rows(labels[first : first + len(y)]):
        if group in noises:
            parts = model.components(noises[group])
            value, outer, shares = 0.0, 0.0, 0.0
            for seen in parts.weigh(y[rows], 0.0):
                solved = seen.solved.swapaxes(0, 1)
                outer = outer + (solved * seen.weights.T[:, :, None]).swapaxes(1, 2) @ solved
                value, shares = value + seen.log_density.sum(), shares + seen.weights.sum(axis=0)
            excess = to_host(outer) - (to_host(shares)[:, None] / parts.values)[:, None] * np.eye(parts.n)
            sums[group] = float(value), (parts.bases @ excess @ parts.bases.mT).sum(axis=0)
    return sums


def _scatters(centre: Array, labels: Array, y: Array, first: int) -> Array:
    y = _flat(y) - to_device_of(centre, y)
    scatters = np.zeros((labels.max() + 1, len(centre), len(centre)), like=y)
    for group, rows in group_rows(labels[first : first + len(y)]):
        scatters[group] = y[rows].T @ y[rows]
    return scatters


class NoiseLikelihood:
    """For one way of grouping the observations."""

    def __init__(self, problem: Problem, model: DenseModel, labels: Array) -> None:
        self.problem, self.model, self.labels = problem, model, labels
        self.counts, self.m = np.bincount(labels), problem.A.shape[0]

    @cached_property
    def _scatters(self) -> Array | None:
        """Under one Gaussian these hold all that matters of the data, so it is read only once."""
        if len(self.model.weights) > 1 or len(self.counts) * self.m > self.counts.sum():
            return None
        return to_host(self.problem.Y.total(partial(_scatters, self.model.blurred_means[0], self.labels)))

    def _sums(self, noises: dict[int, Array]) -> _Sums:
        if self._scatters is None:
            return _Sums(self.problem.Y.total(partial(_coloured_sums, self.model, noises, self.labels)))
        sums = _Sums()
        for group, noise in noises.items():
            parts, count = self.model.components(noise), self.counts[group]
            precision = parts.bases[0] / parts.values[0] @ parts.bases[0].T
            product = precision @ self._scatters[group]
            logdet = np.linalg.slogdet(2 * np.pi * (self.model.blurred[0] + noise)).logabsdet
            value = -(np.trace(product) + count * logdet) / 2
            sums[group] = value, product @ precision - count * precision
        return sums

    def _white_sums(self) -> Callable[[Array], Array]:
        parts = self.model.components(None)
        if self._scatters is None:
            return lambda v: to_host(self.problem.Y.total(partial(_white_sums, parts, v, self.labels)))
        power = np.sum(parts.bases[0] * (self._scatters @ parts.bases[0]), axis=1)

        def sums(levels: Array) -> Array:
            total, counts = parts.values + levels[:, None], self.counts[:, None]
            terms = -(power / total + counts * np.log(2 * np.pi * total)) / 2, power / total**2, counts / total
            return np.sum(terms, axis=2)

        return sums

    @cached_property
    def isotropic(self) -> NoiseFit:
        """By MacKay's fixed point, which takes far fewer steps than EM where the noise is weak."""
        sums = self._white_sums()
        scale = float(np.trace(self.model.blurred, axis1=1, axis2=2).max()) / self.m or 1.0
        levels, before = np.full(len(self.counts), scale), np.full(len(self.counts), -np.inf)
        for _ in range(_MOST_ITERATIONS):
            values, found, expected = sums(levels)
            moving = abs(values - before) > _TOLERANCE / 10
            if not moving.any():
                break
            updated = np.maximum(levels * np.maximum(found / expected, 1e-2), _QUIETEST * scale)
            levels, before = np.where(moving, updated, levels), values
        penalty = np.log(np.maximum(self.counts * self.m, 8)).sum() / 2
        noise = self.problem.grouped(levels, self.labels)
        return NoiseFit(noise, float(values.sum() - penalty), not moving.any())

    def fit(self, family: str, to_beat: float = -math.inf) -> NoiseFit:
        """By over-relaxed EM from the isotropic fit. It gives up once `to_beat` is out of reach."""
        levels = self.isotropic.noise.levels
        if family == "isotropic" or levels is None:
            return self.isotropic
        shape = self.problem.A.out_shape
        climbs = [_Climb(family, shape, *group) for group in zip(self.counts, levels, strict=True)]
        for iteration in range(_MOST_ITERATIONS):
            active = {g: climb.trial_matrix for g, climb in enumerate(climbs) if not climb.done}
            score = sum(climb.score for climb in climbs)
            if not active or (iteration > 5 and score + 30 * sum(c.gain for c in climbs) < to_beat):
                break
            for group, (value, slope) in self._sums(active).items():
                climbs[group].update(value, slope)
        noise = self.problem.grouped([climb.best for climb in climbs], self.labels)
        return NoiseFit(noise, sum(climb.score for climb in climbs), not active)


class _Climb:
    """One group's EM. A step is stretched in the logarithm for as long as that keeps gaining."""

    def __init__(self, family: str, shape: tuple[int, ...], count: int, level: float) -> None:
        self.family, self.shape, self.count, self.level = family, shape, count, level
        self.m = math.prod(shape)
        self.extra = pseudo_observations(family, self.m, count)
        self.trial_matrix = self.matrix = self.target = level * np.eye(self.m)
        self.trial = self.best = nearest(family, self.matrix, shape, count)
        self.objective = self.score = -math.inf
        self.gain, self.stretch, self.stalls, self.done = math.inf, 1.0, 0, False

    def update(self, value: float, slope: Array) -> None:
        score = value - information_penalty(self.trial, self.m, self.count)
        objective, relative = score, self.trial_matrix / self.level
        if self.extra:
            misfit = np.linalg.slogdet(relative).logabsdet + np.trace(np.linalg.inv(relative))
            objective -= self.extra / 2 * (misfit - self.m)
        if objective > self.objective:
            self.gain = objective - self.objective
            self.best, self.matrix, self.objective, self.score = self.trial, self.trial_matrix, objective, score
            expected = self.count * self.matrix + self.matrix @ slope @ self.matrix
            prior = self.extra * self.level * np.eye(self.m)
            self.target = symmetrized(expected + prior) / (self.count + self.extra)
            self.stalls = self.stalls + 1 if self.gain < _TOLERANCE * max(1, self.m / 50) else 0
            self.stretch, self.done = 2 * self.stretch, self.stalls >= 4
        else:
            self.stretch, self.done = max(1.0, self.stretch / 8), self.stretch == 1
        if self.done:
            self.gain = 0.0
        else:
            self.trial = self._stretched()
            self.trial_matrix = self.trial.to_dense(self.shape)

    def _stretched(self) -> Covariance:
        def power(ratios: Array) -> Array:
            return np.exp(np.clip(self.stretch * np.log(ratios.clip(1e-12)), -3, 3))

        if self.family == "diagonal":
            now = np.diagonal(self.matrix)
            matrix = np.diag(now * power(np.diagonal(self.target) / now))
        else:
            lower = np.linalg.cholesky(self.matrix + 1e-12 * self.level * np.eye(self.m))
            ratios, axes = np.linalg.eigh(np.linalg.solve(lower, np.linalg.solve(lower, self.target).T))
            factor = lower @ axes * np.sqrt(power(ratios))
            matrix = factor @ factor.T
        return nearest(self.family, matrix, self.shape, self.count)
