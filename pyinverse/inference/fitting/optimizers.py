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
from .. import tuning
from .families import NoiseFamily
from .scoring import schwarz_penalty


class Optimizer(ABC):
    def __init__(self, family: NoiseFamily, start: Covariance, shape: Shape, count: int) -> None:
        self.family = family
        self.shape = shape
        self.count = count
        self.m = math.prod(shape)
        self.best = start
        self.score = -math.inf
        self.gain = math.inf
        self.done = False
        self.propose(start)

    def propose(self, trial: Covariance) -> None:
        self.trial = trial
        self.trial_matrix = trial.to_dense(self.shape)

    def trial_score(self, log_likelihood: float) -> float:
        return float(self.family.score(log_likelihood, self.m, self.count, self.trial))

    @abstractmethod
    def update(self, value: float, slope: Array, precision: Array) -> None:
        """The trial's log likelihood, twice its gradient, and the sum of y's precision matrices."""


class OverrelaxedEM(Optimizer):
    """EM. A step is lengthened, in the logarithm, for as long as that keeps gaining."""

    def __init__(self, family: NoiseFamily, shape: Shape, count: int, level: float) -> None:
        white = family.nearest(level * np.eye(math.prod(shape)), shape, count)
        super().__init__(family, white, shape, count)
        self.level = level
        self.matrix = self.trial_matrix
        self.extra = family.pseudo_observations(self.m, count)
        self.target = self.matrix
        self.objective = -math.inf
        self.overrelaxation = 1.0
        self.stalls = 0
        # Chance alone adds half a unit of likelihood for each parameter.
        self.negligible = tuning.FIT_TOLERANCE * max(1, family.parameter_count(self.m) / 20)

    def update(self, value: float, slope: Array, precision: Array) -> None:
        score = self.trial_score(value)
        objective = score
        relative = self.trial_matrix / self.level
        if self.extra:
            misfit = np.linalg.slogdet(relative).logabsdet + np.trace(np.linalg.inv(relative))
            objective -= self.extra / 2 * (misfit - self.m)
        if objective > self.objective:
            self.gain = objective - self.objective
            self.best = self.trial
            self.matrix = self.trial_matrix
            self.objective = objective
            self.score = score
            expected = self.count * self.matrix + self.matrix @ slope @ self.matrix
            prior = self.extra * self.level * np.eye(self.m)
            self.target = symmetrized(expected + prior) / (self.count + self.extra)
            self.stalls = self.stalls + 1 if self.gain < self.negligible else 0
            self.overrelaxation = 2 * self.overrelaxation
            self.done = self.stalls >= 4
        else:
            self.done = self.overrelaxation == 1
            self.overrelaxation = max(1.0, self.overrelaxation / 8)
        if self.done:
            self.gain = 0.0
        else:
            self.propose(self._overrelaxed())

    def _overrelaxed(self) -> Covariance:
        def power(ratios: Array) -> Array:
            return np.exp(np.clip(self.overrelaxation * np.log(ratios.clip(1e-12)), -3, 3))

        if self.family.covariance.is_independent:
            now = np.diagonal(self.matrix)
            matrix = np.diag(now * power(np.diagonal(self.target) / now))
        else:
            lower = np.linalg.cholesky(self.matrix + 1e-12 * self.level * np.eye(self.m))
            ratios, axes = np.linalg.eigh(
                np.linalg.solve(lower, np.linalg.solve(lower, self.target).T)
            )
            factor = lower @ axes * np.sqrt(power(ratios))
            matrix = factor @ factor.T
        return self.family.nearest(matrix, self.shape, self.count)


class AutoregressiveScoring(Optimizer):
    """Fisher scoring: EM crawls along the ridges between coefficients.

    The parameters are the log level and the atanh of each reflection coefficient. The order rises
    while the scores of the next few promise more than their penalty.
    """

    def __init__(self, family: NoiseFamily, shape: Shape, count: int, level: float) -> None:
        self.point = np.log([level]) / 2
        self.move = np.zeros(1)
        self.value = -math.inf
        super().__init__(family, _process(self.point), shape, count)

    def update(self, value: float, slope: Array, precision: Array) -> None:
        if value <= self.value:
            self.move /= 4
            self.done = bool(abs(self.move).max() < 1e-3)
        else:
            self.point = self.point + self.move
            self.value = value
            score = self.trial_score(value)
            if score > self.score:
                self.best = self.trial
                self.score = score
            self._aim(slope, precision / self.count)
        if self.done:
            self.gain = 0.0
        else:
            self.propose(_process(self.point + self.move))

    def _aim(self, slope: Array, precision: Array) -> None:
        size = len(self.point)
        wider = np.pad(
            self.point,
            (0, min(tuning.LOOK_AHEAD, min(self.shape[-1], tuning.HIGHEST_ORDER + 1) - size)),
        )
        changes = np.stack(
            [_process(wider + step).to_dense(self.shape) for step in 1e-6 * np.eye(len(wider))]
        )
        changes = (changes - self.trial_matrix) / 1e-6
        gradient = np.tensordot(changes, slope, 2) / 2
        products = precision @ changes
        fisher = self.count / 2 * np.tensordot(products, products, ([1, 2], [2, 1])) + 0.1 * np.eye(
            len(wider)
        )
        moves = [np.linalg.solve(fisher[:k, :k], gradient[:k]) for k in range(size, len(wider) + 1)]
        gains = np.array([move @ gradient[: len(move)] / 2 for move in moves])
        net = gains - np.arange(len(gains)) * schwarz_penalty(1, self.count * self.m)
        added = 1 + int(np.argmax(net[1:] > 0)) if gains[0] < 0.3 and (net[1:] > 0).any() else 0
        self.point = wider[: size + added]
        self.gain = max(float(net.max()), 0.0)
        target = self.point + moves[added] / max(1, abs(moves[added]).max())
        target[1:] = target[1:].clip(-5, 5)  # Further out, the process is all but unstable.
        self.move = target - self.point
        self.done = gains[added] < 10 * tuning.FIT_TOLERANCE


def _process(parameters: Array) -> AutoregressiveCov:
    error_filter: Array = reduce(raised_order, np.tanh(parameters[1:]), np.ones(1))
    return AutoregressiveCov.from_error_filter(error_filter, math.exp(2 * parameters[0]))


def optimizer_for(family: NoiseFamily, shape: Shape, count: int, level: float) -> Optimizer:
    if family.covariance is AutoregressiveCov:
        return AutoregressiveScoring(family, shape, count, level)
    return OverrelaxedEM(family, shape, count, level)
