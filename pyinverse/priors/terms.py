"""Penalties ``g(K x)``, as splitting methods see them.

Per-row values are host float64 arrays of shape (rows, 1, ...), or (1, 1, ...) if all rows share
one, so that they broadcast against (rows, *shape) signals.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..arrays import Array, Constant, Shape, to_device_of
from ..covariances import group_rows

# proximal(v, penalty) is the z that minimises g(z) + penalty ‖z − v‖² / 2.
Proximal: TypeAlias = Callable[[Array, Array], Array]

# Over-relaxation speeds ADMM up, and any value under 2 is safe for a convex term.
CONVEX_OVERRELAXATION = 1.7
# A soft threshold's penalty, over its weight times the root of the data's precision. It sets only
# the pace.
_THRESHOLD_PENALTY = 0.3
_LIMIT_PENALTY = 3.0  # The same for a hard limit, over the data's precision.


@dataclass(frozen=True)
class Scale:
    """What the data say of each row's size, from which a prior sets its weights and its pace."""

    # The data's precision for one sample: the diagonal of Aᵀ Se⁻¹ A, on average.
    precision: Array
    # Of neighbouring samples, under the pilot. It is there for any prior that `needs_pilot`.
    rms_difference: Array | None = None
    seen_share: float = 1.0  # Of the frequencies, at which the signal stands above the noise.
    wraps: bool = False  # Whether the signals lie on a periodic grid.


class Transform:
    """The linear map K of a term. This one is the identity."""

    def forward(self, x: Array) -> Array:
        return x

    def adjoint(self, v: Array) -> Array:
        return v

    def power_gain(self, frequencies: Sequence[Array]) -> Array:
        return np.ones((1,) * len(frequencies))


class Differences(Transform):
    """From (rows, *shape) to (axes, rows, *shape). The difference past an edge is zero, unless
    the signals wrap."""

    def __init__(self, wraps: bool = False) -> None:
        self._wraps = wraps

    def forward(self, x: Array) -> Array:
        planes = np.empty((x.ndim - 1, *x.shape), x.dtype, like=x)
        for axis, plane in enumerate(planes, 1):
            line = x.swapaxes(0, axis)
            target = plane.swapaxes(0, axis)
            np.subtract(line[1:], line[:-1], out=target[:-1])
            target[-1] = line[0] - line[-1] if self._wraps else 0
        return planes

    def adjoint(self, v: Array) -> Array:
        result = np.zeros_like(v[0])
        for axis, plane in enumerate(v, 1):
            line = plane.swapaxes(0, axis)
            target = result.swapaxes(0, axis)
            target[1:] += line[:-1]
            target[:-1] -= line[:-1]
            if self._wraps:
                target[0] += line[-1]
                target[-1] -= line[-1]
        return result

    def power_gain(self, frequencies: Sequence[Array]) -> Array:
        by_axis = (4 * np.sin(np.pi * np.ravel(axis)) ** 2 for axis in frequencies)
        return sum(np.ix_(*by_axis), np.zeros(()))


IDENTITY = Transform()


def cosine_frequencies(shape: Shape) -> list[Array]:
    """Of a cosine transform along each axis, in turns a sample."""
    return [np.arange(n) / (2 * n) for n in shape]


@dataclass(frozen=True)
class Term:
    """One penalty ``g(K x)``, with the settings at which ADMM solves it fastest."""

    proximal: Proximal
    penalty: Array  # For each row.
    overrelaxation: float = 1.0
    transform: Transform = IDENTITY
    # ADMM's x only approaches exact zeros and hard limits, so these ask for a last step.
    is_separable: bool = False  # g acts on each sample alone. Its last proximal map is the answer.
    is_constraint: bool = False  # The answer is projected by the proximal map.

    def forward(self, x: Array) -> Array:
        """``K x``."""
        return self.transform.forward(x)

    def adjoint(self, v: Array) -> Array:
        """``Kᵀ v``."""
        return self.transform.adjoint(v)

    def power_gain(self, frequencies: Sequence[Array]) -> Array:
        """``|K|²``, to broadcast over the grid of each axis's `frequencies`, in turns a sample."""
        return self.transform.power_gain(frequencies)

    @property
    def acts_on_signal(self) -> bool:
        return self.transform is IDENTITY


def per_row(values: Array | float, ndim: int) -> Array:
    """One value, or one for each row, to broadcast against rows of `ndim`-dimensional signals."""
    return np.asarray(values, np.float64).reshape(-1, *[1] * ndim)


def denoise_at(denoise: Callable[[Array, float], Array], v: Array, levels: Array) -> Array:
    """Each row at its own noise level."""
    distinct, labels = np.unique(levels.ravel(), return_inverse=True)
    if len(distinct) == 1:
        return denoise(v, float(distinct[0]))
    result = np.empty_like(v)
    for group, rows in group_rows(labels):
        result[rows] = denoise(v[rows], float(distinct[group]))
    return result


def soft_threshold(v: Array, threshold: Array | float) -> Array:
    limit = to_device_of(threshold, v, v.dtype)
    return v - np.clip(v, -limit, limit)


def absolute_term(weight: Array | float, scale: Scale, centre: Array | float = 0.0) -> Term:
    """``weight × Σ |x − centre|``."""
    origin = Constant(np.asarray(centre, np.float64))

    def proximal(v: Array, penalty: Array) -> Array:
        return origin.like(v) + soft_threshold(v - origin.like(v), weight / penalty)

    return Term(
        proximal=proximal,
        penalty=_THRESHOLD_PENALTY * weight * np.sqrt(scale.precision),
        overrelaxation=CONVEX_OVERRELAXATION,
        is_separable=True,
    )


@dataclass(frozen=True)
class Bounds:
    """Hard limits on each sample. Both broadcast against a signal."""

    low: Array
    high: Array

    @cached_property
    def _limits(self) -> tuple[Constant, Constant]:
        return Constant(self.low.astype(np.float64)), Constant(self.high.astype(np.float64))

    def clipped(self, x: Array) -> Array:
        low, high = self._limits
        return np.clip(x, low.like(x), high.like(x))

    def term(self, penalty: Array, overrelaxation: float = CONVEX_OVERRELAXATION) -> Term:
        return Term(
            proximal=lambda v, _: self.clipped(v),
            penalty=penalty,
            overrelaxation=overrelaxation,
            is_constraint=True,
        )

    def added_to(self, terms: list[Term], scale: Scale) -> list[Term]:
        """Limits have no scale of their own, so they go at the pace of the first term."""
        first = terms[0]
        if not (first.is_separable and first.acts_on_signal):
            return [*terms, self.term(first.penalty, first.overrelaxation)]
        # Clipping its proximal map gives that of the sum. A limit pushes back as hard as the data
        # pull, however light the term, so the penalty moves towards their precision.
        both = replace(
            first,
            proximal=lambda v, penalty: self.clipped(first.proximal(v, penalty)),
            penalty=np.sqrt(first.penalty * _LIMIT_PENALTY * scale.precision),
        )
        return [both, *terms[1:]]
