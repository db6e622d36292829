"""A blind fit by matrices, for short signals and for operators that are no blur.

The prior is a power law, and the noise is white or known. In the basis that makes both diagonal,
Whittle's likelihood is exact.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Array, require_memory, to_device_of, to_host
from ...covariances import SpectralCov, group_rows
from .. import tuning
from ..problem import Problem
from ..solvers.exact.level import is_level_visible
from .blind import BlindFit, GroupFit, fitted_noise, group_labels, joined, known_member
from .criteria import retuned
from .grouping import pooled
from .scoring import Fit, best_fit
from .separation import Separation
from .whittle import Cells, Levels, Penalties, Whittle


class _Basis:
    """For the prior whose power falls as this `slope` of the Laplacian's symbol."""

    def __init__(self, problem: Problem, dense: Array, noise: Array, slope: float) -> None:
        shape = problem.A.in_shape
        corner = max(3 / max(shape), 3 / SpectralCov.root_reach(min(len(shape), 3))) ** 2
        frequencies = np.append(0, np.geomspace(corner**0.5 / 50, 0.5, 60))
        power = (corner + 4 * np.sin(np.pi * frequencies) ** 2) ** -slope
        self.cov = SpectralCov(frequencies, power, min(len(shape), 3))
        # Each signal's constant level is unknown, so its direction says nothing.
        level = dense.sum(axis=1)[None]
        passed = float(np.sum(level**2) / (np.sum(dense**2) or 1))
        drops_level = len(dense) > 1 and is_level_visible(passed, self.cov)
        # All is NumPy's, since SciPy's BLAS has threads of its own, which would fight with those.
        rest = np.linalg.qr(level.T, "complete")[0][:, 1:] if drops_level else np.eye(len(dense))
        white = np.linalg.solve(np.linalg.cholesky(rest.T @ noise @ rest), rest.T)
        seen = white @ dense
        gain, axes = np.linalg.eigh(seen @ self.cov.to_dense(shape) @ seen.T)
        self.cells = Cells.flat(gain)
        self._axes = white.T @ axes

    def powers(self, y: Array, first: int) -> list[Array]:
        flat = y.reshape(len(y), -1).astype(np.float64)
        rounding = (tuning.ROUNDING_SHARE * np.finfo(y.dtype).eps) ** 2 * (flat**2).mean(axis=1)
        return [to_host((flat @ to_device_of(self._axes, flat)) ** 2 + rounding[:, None])]

    def fit(self, problem: Problem, power: Array, rows: slice | Array, count: int) -> Fit[GroupFit]:
        given = known_member(problem, rows)
        colour = None if given is None else np.full(len(power), np.mean(given.std**2))
        whittle = Whittle(self.cells, power, count, colour)
        penalties = Penalties(2).with_flat_signal()
        penalties = penalties.with_flat_noise() if given is None else penalties.with_known_noise()
        quiet = np.log(np.quantile(whittle.power, 0.25)) if given is None else 0.0
        start = Levels(np.full(2, -np.log(self.cells.gain.mean())), np.full(2, quiet))
        levels = whittle.fit(start, penalties)
        score = whittle.log_likelihood(np.add(*whittle.parts(levels)))
        levels = retuned(whittle, levels, problem.criterion, given is not None)
        unit = whittle.unit / self.cells.peak_gain * np.exp(levels.signal[0])
        group = GroupFit(
            signal=SpectralCov(self.cov.frequencies, unit * self.cov.power, self.cov.ndim),
            noise=given or fitted_noise(whittle, Separation(levels, is_white=True)),
            doubt=0.0,
            depth=1.0,
            converged=levels.converged,
        )
        return Fit(group, score, levels.converged)


def fit_by_eigenvectors(problem: Problem) -> Fit[BlindFit]:
    A = problem.A
    require_memory(6 * sum(A.shape) ** 2, "Fitting a prior for this operator", "Give a prior.")
    noise = np.eye(A.shape[0])
    known = problem.covariance
    if known is not None and np.all(known[0].std):
        noise = known[0].to_dense(A.out_shape) / np.mean(known[0].std ** 2) + 1e-12 * noise
    bases = list(map(partial(_Basis, problem, A.to_dense(), noise), tuning.DENSE_SLOPES))
    powers = [np.concatenate(problem.Y.total(basis.powers)) for basis in bases]
    labels = group_labels(problem, powers[0], bases[0].cells.weights, np.zeros(problem.Y.count))
    counts = np.bincount(labels)
    means = [pooled(own, labels) for own in powers]
    groups = []
    for group, rows in group_rows(labels):
        fits = [
            basis.fit(problem, mean[group], rows, counts[group])
            for basis, mean in zip(bases, means, strict=True)
        ]
        best = best_fit(fits)
        groups.append(replace(best.value, converged=best.converged))
    return joined(problem, groups, labels)
