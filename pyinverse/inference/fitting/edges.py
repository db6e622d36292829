"""A check of a fit with almost no noise, on the edges that the periodogram's taper hides.

Recordings often start or end with a transient of their filters. A model that allows for next to no
noise would magnify it without limit.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Array, to_host
from ...backends.fourier import filtered
from ...covariances import Covariance, IsotropicCov, SpectralCov, group_rows
from .. import tuning
from ..problem import Problem
from ..solvers.periodic.grid import beside
from ..solvers.periodic.window import Spectra, Window
from .blind import BlindFit


def with_edges_explained(problem: Problem, blind: BlindFit) -> BlindFit:
    """With the floor of each group's noise raised for as long as the exact likelihood gains."""
    blur = problem.blur
    assert blur is not None
    if problem.covariance is not None or not blur.is_uniform or len(blur.grid) > 1:
        return blind
    doubtful = [g for g, depth in enumerate(blind.depths.tolist()) if depth > tuning.CHECKED_DEPTH]
    if not doubtful:
        return blind
    signals = [member.gaussian.cov for member in blind.prior.members if member.gaussian]
    noises = [blind.noise[group] for group in range(len(blind.noise))]
    firsts = {
        group: np.arange(problem.Y.count)[rows][0] for group, rows in group_rows(blind.noise.labels)
    }
    length = min(blur.grid[0], max(tuning.CHECKED_SAMPLES, 4 * blur.convolution.kernel.size))
    ends = dict(problem.Y.total(partial(_ends, {int(firsts[g]) for g in doubtful}, length)))
    for group in doubtful:
        kernel = problem.kernel_of(firsts[group][None])
        noises[group] = _raised(kernel, signals[group], noises[group], ends[firsts[group]])
    return replace(blind, noise=problem.grouped(noises, blind.noise.labels))


def _ends(rows: set[int], length: int, y: Array, first: int) -> list[tuple[int, Array]]:
    return [
        (row, np.stack([to_host(y[row - first, :length]), to_host(y[row - first, -length:])]))
        for row in rows
        if first <= row < first + len(y)
    ]


def _cost(kernel: Array, signal: Covariance, noise: Covariance, y: Array) -> float:
    """Twice the negative log likelihood of a sample."""
    spectra = Spectra(kernel, y.shape[1:], signal, noise, y)
    innovation = Window.of(spectra, y.astype(np.float64), None).pilot.innovation
    energy = np.vdot(innovation, filtered(innovation, beside(spectra.precision, innovation)))
    return float(energy) / y.size - spectra.mean(np.log(spectra.precision))


def _raised(kernel: Array, signal: Covariance, noise: Covariance, y: Array) -> Covariance:
    cost = _cost(kernel, signal, noise, y)
    while True:
        if isinstance(noise, SpectralCov):
            power = np.maximum(noise.power, 10 * noise.power.min())
            louder: Covariance = SpectralCov(noise.frequencies, power, resolution=noise.resolution)
        else:
            louder = IsotropicCov(var=10 * noise.std**2)
        trial = _cost(kernel, signal, louder, y)
        if not trial < cost - tuning.EDGE_GAIN:
            return noise
        noise = louder
        cost = trial
