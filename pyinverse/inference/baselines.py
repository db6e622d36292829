"""DMSP and DAEP: noisy gradient descent under a denoiser, for any noise covariance."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, require_integer, returned_like, to_device_of
from ..backends.random import philox_normals
from ..covariances import GroupedCov
from ..linalg import LinAlgError
from ..linalg.cg import signal_dots
from ..linalg.errors import warn_unconverged
from ..operators import Operator
from ..priors import Prior
from ..progress import Callback, Progress
from .noise import fitted_noise, residual_sums
from .problem import DENSE_SIZE, Problem, random_key
from .result import Result
from .starts import first_estimate, linear_pilot

_MOMENTUM, _RATE, _DAEP_WEIGHT = 0.9, 0.1, 13.75
_LARGEST_DRIFT = 10  # In σ. The noise of the steps alone can wander about half as far.


class Curvature:
    """Each observation's largest eigenvalue of ``Aᵀ Se⁻¹ A``, by a power iteration that goes on."""

    def __init__(self, A: Operator, like: Array) -> None:
        start = np.random.default_rng(0).standard_normal((1, *A.in_shape))
        self._A, self._vector = A, np.repeat(to_device_of(start, like), len(like), axis=0)

    def update(self, noise: GroupedCov, iterations: int) -> Array:
        for _ in range(iterations):
            image = self._A.adjoint(noise.solve_rows(self._A(self._vector)))
            size = np.sqrt(signal_dots(image, image, image.ndim - 1))
            self._vector = image / np.where(size > 0, size, 1)
        return size


def _blind_noise(
    problem: Problem, prior: Prior, family: str, groups: Any
) -> Callable[[Array], GroupedCov]:
    """From residuals to the noise of equations (S7) and (S8)."""
    A, n = problem.A, problem.A.shape[1]
    family, labels = "isotropic" if family == "auto" else family, problem.groupings(groups)[0]
    probes = (
        np.eye(n) * n**0.5 if n <= DENSE_SIZE else np.random.default_rng(0).standard_normal((16, n))
    )
    images = math.sqrt(2) * prior.sigma * A(probes.reshape(-1, *A.in_shape))
    counts = np.bincount(labels)
    smoothing = np.multiply.outer(counts, residual_sums(family, images[None], labels[:1] * 0, 1)[0])

    def estimate(residual: Array) -> GroupedCov:
        sums = residual_sums(family, residual[:, None], labels, len(counts))
        return fitted_noise(family, sums + to_device_of(smoothing, sums), labels, A.out_shape)

    return estimate


def _descend(
    method: str,
    problem: Problem,
    prior: Prior,
    noise: GroupedCov | Callable[[Array], GroupedCov],
    steps: int,
    rng: Any,
    start: Any,
    report: Progress,
) -> Result:
    A, y, key, sigma = problem.A, problem.Y.rows(), random_key(rng), prior.sigma
    if start is None:
        pilot = linear_pilot(problem, prior, noise if isinstance(noise, GroupedCov) else "auto")
    x = first_estimate(A, pilot, y, 0) if start is None else problem.start(start)
    weight = (_DAEP_WEIGHT if method == "daep" else 1) / sigma**2
    velocity, curvature, checkpoint = np.zeros_like(x), Curvature(A, y), x
    for step in range(steps):
        residual = A(x) - y
        current = noise if isinstance(noise, GroupedCov) else noise(residual)
        if step == 0 or current is not noise:
            rate = (_RATE / (curvature.update(current, 1 if step else 30) + weight)).astype(x.dtype)
        noisy = x + sigma * philox_normals(x, key, step)
        shift = x - prior.denoise_rows(noisy, sigma)
        if method == "daep":
            shift -= prior.vjp_rows(noisy, shift)
        velocity = _MOMENTUM * velocity - rate * (
            A.adjoint(current.solve_rows(residual)) + weight * shift
        )
        checkpoint = x if step == steps * 9 // 10 else checkpoint
        x = x + velocity
        if not np.isfinite(x).all():
            raise LinAlgError(
                f"{method} diverged at step {step}. Check that the denoiser suits the data."
            )
        report.step()
    drift = float(np.sqrt(np.mean(((x - checkpoint) / sigma) ** 2)))
    if drift > _LARGEST_DRIFT:
        warn_unconverged(f"{method} still moved by {drift:.1f} σ over its last steps. Raise steps.")
    estimate = returned_like(x.reshape(problem.Y.batch_shape + A.in_shape), problem.Y.original)
    return Result(estimate, current.public(), method, drift <= _LARGEST_DRIFT, {"drift": drift})


def _denoiser(problem: Problem, prior: Any) -> Prior:
    model = problem.prior(prior)
    if not hasattr(model, "sigma"):
        raise TypeError(f"A {type(model).__name__} has no denoiser, which this method needs.")
    return model


def dmsp(
    A: Any,
    Y: ArrayLike,
    prior: Any,
    noise: Any = "auto",
    groups: Any = None,
    rng: Any = 0,
    *,
    steps: int = 300,
    start: ArrayLike | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Deep mean-shift priors (Bigdeli and others, 2017): a point estimate.

    Given a family for `noise`, it is estimated at each step, and comes out too high by design.
    "auto" is isotropic noise, which all observations share unless `groups` says otherwise.
    """
    problem = Problem.of(A, Y)
    model, given = _denoiser(problem, prior), problem.noise(noise)
    source = _blind_noise(problem, model, given, groups) if isinstance(given, str) else given
    with Progress("dmsp", require_integer(steps, "steps"), progress, callback) as report:
        return _descend("dmsp", problem, model, source, steps, rng, start, report)


def daep(
    A: Any,
    Y: ArrayLike,
    prior: Any,
    noise: Any = "auto",
    groups: Any = None,
    rng: Any = 0,
    *,
    steps: int = 300,
    start: ArrayLike | None = None,
    progress: bool = False,
    callback: Callback | None = None,
) -> Result:
    """Denoising autoencoder priors (Bigdeli and Zwicker, 2018): a point estimate.

    Given a family for `noise`, it takes `dmsp`'s estimate, which the paper calls "+NE".
    """
    problem = Problem.of(A, Y)
    model, given = _denoiser(problem, prior), problem.noise(noise)
    if isinstance(given, str):
        given = problem.known(dmsp(problem.A, Y, model, given, groups, rng).noise)
    with Progress("daep", require_integer(steps, "steps"), progress, callback) as report:
        return _descend("daep", problem, model, given, steps, rng, start, report)
