"""Preconditioned conjugate gradients, for a batch of right-hand sides."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Shape,
    as_array,
    contiguous,
    on_host,
    require_finite,
    require_integer,
    require_positive,
    returned_like,
    split_batch,
    to_host,
)
from ..arrays.kinds import is_sparse
from ..backends.deferred import deferred_checks
from .errors import LinAlgError, member_name, warn_unconverged
from .foreign import ForeignMatrix, foreign_product, is_foreign
from .vector_steps import signal_dots as signal_dots
from .vector_steps import vectors_for

LinearMap = Callable[[Array], Array]
type MatrixLike = LinearMap | ForeignMatrix | ArrayLike

# Reading whether to stop makes the host wait for a device, so there it is done only this often.
_STEPS_BETWEEN_READS = 4


@dataclass(frozen=True)
class CGResult:
    """What `cg` returns.

    Attributes:
        x: The solutions, with the shape of `b`.
        iterations: How many the slowest signal took.
        residual: ``‖b − A x‖ / ‖b‖`` of each signal, as the recurrence tracked it.
        converged: Whether every signal met the tolerance.

    Example:
        >>> result = pi.linalg.cg(np.eye(3), [1, 2, 3])
        >>> result.iterations, result.converged
        (1, True)
    """

    x: Array
    iterations: int
    residual: Array
    converged: bool


def cg(
    A: MatrixLike,
    b: ArrayLike,
    preconditioner: MatrixLike | None = None,
    *,
    x0: ArrayLike | None = None,
    rtol: float | None = None,
    max_iterations: int | None = None,
    ndim: int | None = None,
) -> CGResult:
    """Solve ``A x = b`` by conjugate gradients. Each signal stops at its own relative residual.

    Args:
        A: A symmetric positive definite matrix, operator or covariance, or a function of a batch.
        b: The right-hand sides, with any batch axes in front.
        preconditioner: Given as `A` is, it approximates A's inverse.
        x0: The first guess. By default it is zero.
        rtol: The relative residual to reach. By default it is 1e-10, or 1e-5 in float32.
        max_iterations: By default 100, plus ten for each sample of a signal.
        ndim: How many last axes a signal has. By default the operator's, or 1.

    Returns:
        The solutions as `x`, and how the iteration ended. If it ran out, it also warns.

    Raises:
        LinAlgError: If `A` or the preconditioner proves not to be definite.

    Example:
        >>> pi.linalg.cg([[4, 2], [2, 2]], [8, 6]).x
        array([1., 2.])
    """
    rhs = contiguous(as_array(b, "b"))
    require_finite(rhs, "b")
    ndim = _signal_ndim(A, rhs.shape) if ndim is None else require_integer(ndim, "ndim")
    if rhs.ndim < ndim:
        raise ValueError(f"b has shape {rhs.shape}, but a signal has {ndim} axes.")
    start = None
    if x0 is not None:
        start = as_array(x0, "x0")
        require_finite(start, "x0")
        split_batch(start, rhs.shape[-ndim:], "x0")
    rtol = (1e-5 if rhs.itemsize == 4 else 1e-10) if rtol is None else rtol
    limit = 100 + 10 * math.prod(rhs.shape[-ndim:]) if max_iterations is None else max_iterations
    result = conjugate_gradients(
        _as_map(A, "A", ndim),
        rhs,
        None if preconditioner is None else _as_map(preconditioner, "preconditioner", ndim),
        ndim,
        require_positive(rtol, "rtol"),
        require_integer(limit, "max_iterations"),
        start,
    )
    if not result.converged:
        worst = int(np.argmax(result.residual))
        warn_unconverged(
            f"Conjugate gradients left {member_name('b', worst, result.residual.shape)} at "
            f"relative residual {result.residual.max():.1e} after {result.iterations} iterations. "
            "Raise max_iterations, or give a preconditioner."
        )
    return CGResult(
        returned_like(result.x, b), result.iterations, result.residual, result.converged
    )


def _signal_ndim(A: object, shape: Shape) -> int:
    """PyLops's operators take their signals either in their own shape or flattened."""
    own = getattr(A, "in_shape", None) or getattr(A, "dims", ())
    return len(own) if own and (hasattr(A, "in_shape") or shape[-len(own) :] == own) else 1


def _as_map(given: Any, name: str, ndim: int) -> LinearMap:
    if (is_foreign(given) and not hasattr(given, "in_shape")) or is_sparse(given):
        return lambda x: foreign_product(given, x.reshape(-1, math.prod(x.shape[-ndim:]))).reshape(
            x.shape
        )
    if callable(given):
        return given  # type: ignore[no-any-return]
    matrix = as_array(given, name)
    require_finite(matrix, name)
    if matrix.ndim == 2:
        transposed = matrix.T
        return lambda x: x.dot(transposed) if x.ndim == 1 else x @ transposed
    return lambda x: (matrix @ x[..., None])[..., 0]


def _where(condition: Array, chosen: Array, other: float) -> Array:
    if type(condition) is bool:
        return chosen if condition else other
    return np.where(condition, chosen, other)


def _any(flags: Array) -> Array:
    return flags if type(flags) is bool else flags.any()


@deferred_checks()
def conjugate_gradients(
    apply: LinearMap,
    b: Array,
    precondition: LinearMap | None,
    ndim: int,
    rtol: float,
    max_iterations: int,
    start: Array | None = None,
    may_stall: bool = False,
) -> CGResult:
    """`cg` without its checks or its warning.

    If it `may_stall`, a system that rounding has made indefinite stays at its last step.
    """
    vectors = vectors_for(b, ndim)
    scale = vectors.scales(b)  # Squares of tiny or huge data would leave float32's range.
    residual = contiguous(b / scale)
    remaining = initial = vectors.dots(residual, residual)
    x = np.zeros(b.shape, residual.dtype, like=b)
    if start is not None:
        x += np.where(initial > 0, start / scale, 0)
        residual -= apply(x)
        remaining = vectors.dots(residual, residual)
    direction = np.zeros(b.shape, x.dtype, like=b)
    stalled = initial < 0
    taken = _where(stalled, initial, 0)
    previous = taken + 1
    goal = float(rtol) ** 2 * initial
    spacing = 1 if on_host(b) else _STEPS_BETWEEN_READS
    next_read = 0
    for iteration in itertools.count():
        active = ((remaining <= goal) | stalled) ^ True  # "Not", for arrays and for bools.
        if iteration == max_iterations:
            break
        if iteration == next_read:
            # Unless it may stall, one signal that breaks down stops them all.
            if not (_any(active) if may_stall else _any(active) > _any(stalled)):
                break
            # Early reads stay close together, since a good preconditioner needs few steps.
            next_read += min(spacing, 1 + iteration // 2)
        taken += active
        step = residual if precondition is None else contiguous(precondition(residual), x.dtype)
        alignment = remaining if precondition is None else vectors.dots(residual, step)
        vectors.turn(direction, step, _where(active, alignment, 0) / previous)
        del step
        image = contiguous(apply(direction), x.dtype)
        curvature = vectors.dots(direction, image)
        moving = active & (curvature > 0) & (alignment > 0)
        stalled |= active ^ moving
        previous = _where(moving, alignment, 1)
        length = previous / _where(moving, curvature, np.inf)
        remaining = vectors.move(x, residual, direction, image, length)
    x *= scale
    relative = np.sqrt(remaining / _where(initial > 0, initial, 1))
    figures = [relative, taken, active | stalled, stalled]
    report = (
        np.array(figures, x.dtype) if on_host(b) else to_host(np.concatenate(figures))
    )  # One download.
    relative, taken, unfinished, stalled = report.reshape(4, *b.shape[: b.ndim - ndim])
    if not may_stall:
        _require_definite(stalled)
    iterations = int(taken.max(initial=0) if taken.ndim else taken)
    return CGResult(x, iterations, np.asarray(relative), not np.count_nonzero(unfinished))


def _require_definite(failed: Array) -> None:
    if np.count_nonzero(failed):
        raise LinAlgError(
            "A or its preconditioner is not positive definite: conjugate gradients broke down on "
            f"{member_name('b', int(np.argmax(failed)), failed.shape)}. Use a general solver."
        )
