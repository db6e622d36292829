"""DMSP and DAEP: noisy gradient descent under a denoiser, for any noise covariance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...arrays import Array, on_host, to_device_of
from ...backends.deferred import deferred_checks
from ...backends.random import philox_normals
from ...covariances import GroupedCov
from ...linalg import LinAlgError
from ...linalg.cg import signal_dots
from ...linalg.errors import warn_unconverged
from ...operators import Operator
from ...progress import Progress
from .. import tuning
from ..fitting.m_step import maximising_noise, residual_sums
from ..plan import probes_every_column
from ..problem import Problem
from ..scales import in_safe_precision


@dataclass(frozen=True)
class Descent:
    x: Array
    noise: GroupedCov
    drift: float  # Over the last tenth of the steps, in the denoiser's σ.
    converged: bool


class Curvature:
    """Each observation's largest eigenvalue of ``Aᵀ Se⁻¹ A``, by a power iteration that goes on."""

    def __init__(self, A: Operator, like: Array) -> None:
        start = np.random.default_rng(0).standard_normal((1, *A.in_shape))
        self._A = A
        self._vector = np.repeat(to_device_of(start, like), len(like), axis=0)

    def update(self, noise: GroupedCov, iterations: int) -> Array:
        for _ in range(iterations):
            image = self._A.adjoint(noise.solve_rows(self._A(self._vector)))
            size = np.sqrt(signal_dots(image, image, image.ndim - 1))
            self._vector = image / np.where(size > 0, size, 1)
        return size


def _noise_estimator(problem: Problem) -> Callable[[Array], GroupedCov]:
    """From residuals to the noise of equations (S7) and (S8), unless that is known."""
    known = problem.covariance
    if known is not None:
        return lambda residual: known
    A = problem.A
    n = A.shape[1]
    family = problem.family.simplest
    labels = problem.groupings[0]
    counts = np.bincount(labels)
    if probes_every_column(A):
        probes = np.eye(n) * n**0.5
    else:
        probes = np.random.default_rng(0).standard_normal((tuning.SMOOTHING_PROBES, n))
    images = math.sqrt(2) * problem.given_prior.sigma * A(probes.reshape(-1, *A.in_shape))
    smoothing = np.multiply.outer(counts, residual_sums(family, images[None], labels[:1] * 0, 1)[0])

    def estimate(residual: Array) -> GroupedCov:
        sums = residual_sums(family, residual[:, None], labels, len(counts))
        return maximising_noise(family, sums + to_device_of(smoothing, sums), labels, A.out_shape)

    return estimate


@deferred_checks()
def descend(
    problem: Problem, x: Array, method: str, *, steps: int, key: int, report: Progress
) -> Descent:
    """By "dmsp" or "daep", from `x`. A noise that is not known is estimated at each step, or on
    a device at every few, since that takes a wait."""
    A = problem.A
    y, x = in_safe_precision(problem.Y.rows(), x)
    prior = problem.given_prior
    sigma = prior.sigma
    noise_for = _noise_estimator(problem)
    weight = (tuning.DAEP_WEIGHT if method == "daep" else 1) / sigma**2
    velocity = np.zeros_like(x)
    curvature = Curvature(A, y)
    checkpoint = x
    for step in range(steps):
        is_due = on_host(x) or (steps - 1 - step) % tuning.CHECK_INTERVAL == 0
        residual = A(x) - y
        if step == 0 or (is_due and problem.covariance is None):
            noise = noise_for(residual)
            largest = curvature.update(noise, 1 if step else tuning.POWER_ITERATIONS)
            rate = (tuning.DESCENT_RATE / (largest + weight)).astype(x.dtype)
        noisy = x + sigma * philox_normals(x, key, step)
        shift = x - prior.denoise_rows(noisy, sigma)
        if method == "daep":
            shift -= prior.vjp_rows(noisy, shift)
        gradient = A.adjoint(noise.solve_rows(residual)) + weight * shift
        velocity = tuning.MOMENTUM * velocity - rate * gradient
        if step == steps * 9 // 10:
            checkpoint = x
        x = x + velocity
        if is_due and not np.isfinite(x).all():
            raise LinAlgError(
                f"{method} diverged at step {step}. Check that the denoiser suits the data."
            )
        report.step()
    drift = float(np.sqrt(np.mean(((x - checkpoint) / sigma) ** 2)))
    converged = drift <= tuning.LARGEST_DRIFT
    if not converged:
        warn_unconverged(f"{method} still moved by {drift:.1f} σ over its last steps. Raise steps.")
    return Descent(x=x, noise=noise, drift=drift, converged=converged)
