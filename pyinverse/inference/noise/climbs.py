"""One group's search for the noise of greatest likelihood, a proposal at a time.

All groups propose together, so that one pass over the data serves them all.
"""

import math
from abc import ABC, abstractmethod
from functools import reduce

import numpy as np

from ...arrays import Array, Shape
from ...covariances import AutoregressiveCov, Covariance
from ...covariances.lattice import raised_order
from ...linalg.semidefinite import symmetrized
from .families import information_penalty, nearest, parameter_count, pseudo_observations

TOLERANCE = 1e-3  # Of a group's log likelihood: far less than its sampling error.
_LOOK_AHEAD = 4


class Climb(ABC):
    def __init__(self, start: Covariance, shape: Shape, count: int) -> None:
        self.shape, self.count, self.m = shape, count, math.prod(shape)
        self.best, self.score, self.gain, self.done = start, -math.inf, math.inf, False
        self.propose(start)

    def propose(self, trial: Covariance) -> None:
        self.trial, self.trial_matrix = trial, trial.to_dense(self.shape)

    @abstractmethod
    def update(self, value: float, slope: Array, precision: Array) -> None:
        """The trial's log likelihood, twice its gradient, and the sum of y's precision matrices."""


class StretchedEM(Climb):
    """EM. A step is stretched in the logarithm for as long as that keeps gaining."""

    def __init__(self, family: str, shape: Shape, count: int, level: float) -> None:
        super().__init__(
            nearest(family, level * np.eye(math.prod(shape)), shape, count), shape, count
        )
        self.family, self.level, self.matrix = family, level, self.trial_matrix
        self.extra, self.target = pseudo_observations(family, self.m, count), self.matrix
        self.objective, self.stretch, self.stalls = -math.inf, 1.0, 0
        # Chance alone adds half a unit of likelihood for each parameter.
        self.negligible = TOLERANCE * max(1, parameter_count(family, self.m) / 20)

    def update(self, value: float, slope: Array, precision: Array) -> None:
        score = value - information_penalty(self.trial, self.m, self.count)
        objective, relative = score, self.trial_matrix / self.level
        if self.extra:
            misfit = np.linalg.slogdet(relative).logabsdet + np.trace(np.linalg.inv(relative))
            objective -= self.extra / 2 * (misfit - self.m)
        if objective > self.objective:
            self.gain = objective - self.objective
            self.best, self.matrix, self.objective, self.score = (
                self.trial,
                self.trial_matrix,
                objective,
                score,
            )
            expected = self.count * self.matrix + self.matrix @ slope @ self.matrix
            prior = self.extra * self.level * np.eye(self.m)
            self.target = symmetrized(expected + prior) / (self.count + self.extra)
            self.stalls = self.stalls + 1 if self.gain < self.negligible else 0
            self.stretch, self.done = 2 * self.stretch, self.stalls >= 4
        else:
            self.stretch, self.done = max(1.0, self.stretch / 8), self.stretch == 1
        if self.done:
            self.gain = 0.0
        else:
            self.propose(self._stretched())

    def _stretched(self) -> Covariance:
        def power(ratios: Array) -> Array:
            return np.exp(np.clip(self.stretch * np.log(ratios.clip(1e-12)), -3, 3))

        if self.family == "diagonal":
            now = np.diagonal(self.matrix)
            matrix = np.diag(now * power(np.diagonal(self.target) / now))
        else:
            lower = np.linalg.cholesky(self.matrix + 1e-12 * self.level * np.eye(self.m))
            ratios, axes = np.linalg.eigh(
                np.linalg.solve(lower, np.linalg.solve(lower, self.target).T)
            )
            factor = lower @ axes * np.sqrt(power(ratios))
            matrix = factor @ factor.T
        return nearest(self.family, matrix, self.shape, self.count)


class AutoregressiveScoring(Climb):
    """Fisher scoring: EM crawls along the ridges between coefficients.

    The parameters are the log level and the atanh of each reflection coefficient. The order rises
    while the scores of the next few promise more than their penalty.
    """

    def __init__(self, shape: Shape, count: int, level: float) -> None:
        self.point, self.move, self.value = np.log([level]) / 2, np.zeros(1), -math.inf
        super().__init__(_process(self.point), shape, count)

    def update(self, value: float, slope: Array, precision: Array) -> None:
        if value <= self.value:
            self.move /= 4
            self.done = abs(self.move).max() < 1e-3
        else:
            self.point, self.value = self.point + self.move, value
            score = value - information_penalty(self.trial, self.m, self.count)
            if score > self.score:
                self.best, self.score = self.trial, score
            self._aim(slope, precision / self.count)
        if self.done:
            self.gain = 0.0
        else:
            self.propose(_process(self.point + self.move))

    def _aim(self, slope: Array, precision: Array) -> None:
        size = len(self.point)
        wider = np.pad(self.point, (0, min(_LOOK_AHEAD, min(self.shape[-1], 33) - size)))
        changes = np.stack(
            [_process(wider + step).to_dense(self.shape) for step in 1e-6 * np.eye(len(wider))]
        )
        changes = (changes - self.trial_matrix) / 1e-6
        gradient, products = np.tensordot(changes, slope, 2) / 2, precision @ changes
        fisher = self.count / 2 * np.tensordot(products, products, ([1, 2], [2, 1])) + 0.1 * np.eye(
            len(wider)
        )
        moves = [np.linalg.solve(fisher[:k, :k], gradient[:k]) for k in range(size, len(wider) + 1)]
        gains = np.array([move @ gradient[: len(move)] / 2 for move in moves])
        net = gains - np.arange(len(gains)) * math.log(max(self.count * self.m, 8)) / 2
        added = 1 + int(np.argmax(net[1:] > 0)) if gains[0] < 0.3 and (net[1:] > 0).any() else 0
        self.point, self.gain = wider[: size + added], max(float(net.max()), 0.0)
        self.move = moves[added] / max(1, abs(moves[added]).max())
        self.move = (
            np.clip(
                self.move + self.point,
                [-np.inf] + [-5] * (len(self.point) - 1),
                [np.inf] + [5] * (len(self.point) - 1),
            )
            - self.point
        )
        self.done = gains[added] < 10 * TOLERANCE


def _process(parameters: Array) -> AutoregressiveCov:
    error_filter: Array = reduce(raised_order, np.tanh(parameters[1:]), np.ones(1))
    return AutoregressiveCov.from_error_filter(error_filter, math.exp(2 * parameters[0]))


def start_climb(family: str, shape: Shape, count: int, level: float) -> Climb:
    if family == "autoregressive":
        return AutoregressiveScoring(shape, count, level)
    return StretchedEM(family, shape, count, level)
