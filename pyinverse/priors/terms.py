"""Penalties ``g(K x)``, as splitting methods see them.

Per-row values are host float64 arrays of shape (rows, 1, ...), or (1, 1, ...) if all rows share
one, so that they broadcast against (rows, *shape) signals.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, Constant, Shape
from ..backends.arithmetic import clip
from ..backends.contract import Shifted
from ..backends.fusion import Formula
from ..covariances import group_rows
from ..covariances.spectra import outer_sum

# proximal(v, penalty) is the z that minimises g(z) + penalty ‖z − v‖² / 2.
type Proximal = Callable[[Array, Array], Array]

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


_add_gap = Formula(lambda total, weight, x, copy: total + weight * (x - copy))
_add_reflection = Formula(lambda copy, point, total, weight: total + weight * (2 * copy - point))
_soft_threshold = Formula(
    lambda v, centre, limit: centre + ((v - centre) - np.clip(v - centre, -limit, limit))
)


@Formula
def _add_difference(
    total: Array, weight: float, x: Array, following: Array, inside: Array, copy: Array
) -> Array:
    return total + weight * (inside * (following - x) - copy)


@Formula
def _add_divergence(
    copy: Array,
    point: Array,
    inside: Array,
    copy_before: Array,
    point_before: Array,
    inside_before: Array,
    total: Array,
    weight: Array,
) -> Array:
    before = inside_before * (2 * copy_before - point_before)
    return total + weight * (before - inside * (2 * copy - point))


class Transform:
    """The linear map K of a term. This one is the identity.

    Each direction comes with the sums around it in ADMM, so that those need no pass of their own.
    """

    def add_forward(self, total: Array, weight: float, x: Array, copy: Array) -> None:
        """``total += weight (K x − copy)``."""
        _add_gap(total, weight, x, copy, out=total)

    def add_adjoint(
        self, total: Array | float, weight: Array | float, copy: Array, point: Array, out: Array
    ) -> Array:
        """``total + weight Kᵀ (2 copy − point)``, in `out` unless that is None."""
        return _add_reflection(copy, point, total, weight, out=out)

    def forward(self, x: Array) -> Array:
        return x

    def adjoint(self, v: Array) -> Array:
        return self.add_adjoint(0.0, 1.0, v, v, None)

    def power_gain(self, frequencies: Sequence[Array]) -> Array:
        return np.ones_like(frequencies[0][:1]).reshape((1,) * len(frequencies))


class Differences(Transform):
    """From (rows, *shape) to (axes, rows, *shape). The difference past an edge is zero, unless
    the signals wrap."""

    def __init__(self, wraps: bool = False) -> None:
        self._wraps = wraps

    def _inside(self, x: Array, axis: int, edge: int) -> Array | float:
        """Zero at the `edge` of this axis, if the signals end there."""
        if self._wraps:
            return 1.0
        inside = np.ones_like(x, shape=x.shape[axis])
        inside[edge] = 0
        return inside.reshape(-1, *[1] * (x.ndim - 1 - axis))

    def add_forward(self, total: Array, weight: float, x: Array, copy: Array) -> None:
        for axis, (plane, own) in enumerate(zip(total, copy, strict=True), 1):
            inside = self._inside(x, axis, -1)
            _add_difference(plane, weight, x, Shifted(x, axis, 1), inside, own, out=plane)

    def add_adjoint(
        self, total: Array | float, weight: Array | float, copy: Array, point: Array, out: Array
    ) -> Array:
        for axis, planes in enumerate(zip(copy, point, strict=True), 1):
            before = [Shifted(plane, axis, -1) for plane in planes]
            inside = self._inside(planes[0], axis, -1)
            inside_before = self._inside(planes[0], axis, 0)
            total = out = _add_divergence(
                *planes, inside, *before, inside_before, total, weight, out=out
            )
        return total

    def forward(self, x: Array) -> Array:
        planes = np.zeros((x.ndim - 1, *x.shape), x.dtype, like=x)
        self.add_forward(planes, 1.0, x, planes)
        return planes

    def power_gain(self, frequencies: Sequence[Array]) -> Array:
        return outer_sum([4 * np.sin(np.pi * axis) ** 2 for axis in frequencies])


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
    gap_weight: float = 1.0  # How much the squared gap between x and its copy delays stopping.

    def with_penalty_share(self, share: float) -> "Term":
        """The same ``g``, at another pace. A lighter penalty leaves a wider gap, to no harm."""
        return replace(self, penalty=share * self.penalty, gap_weight=share**3 * self.gap_weight)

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


def soft_threshold(v: Array, threshold: Array | float, centre: Array | float = 0.0) -> Array:
    return _soft_threshold(v, centre, threshold)


def absolute_term(weight: Array | float, scale: Scale, centre: Array | float = 0.0) -> Term:
    """``weight × Σ |x − centre|``."""
    origin = Constant(np.asarray(centre, np.float64))

    def proximal(v: Array, penalty: Array) -> Array:
        return soft_threshold(v, weight / penalty, origin.like(v))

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

    def clipped(self, x: Array, out: Array = None) -> Array:
        low, high = self._limits
        return clip(x, low.like(x), high.like(x), out=out)

    def term(self, penalty: Array, overrelaxation: float = CONVEX_OVERRELAXATION) -> Term:
        return Term(
            proximal=lambda v, _: self.clipped(v),
            penalty=penalty,
            overrelaxation=overrelaxation,
            is_constraint=True,
        )

    def added_to(self, terms: list[Term], scale: Scale) -> list[Term]:
        """A limit pushes back as hard as the data pull, however light the first term. So its
        penalty lies between that term's and the data's precision."""
        first = terms[0]
        if not (first.is_separable and first.acts_on_signal):
            penalty = np.maximum(first.penalty, np.sqrt(first.penalty) * np.sqrt(scale.precision))
            return [*terms, self.term(penalty, first.overrelaxation)]
        # Clipping its proximal map gives that of the sum.
        both = replace(
            first,
            proximal=lambda v, penalty: self.clipped(first.proximal(v, penalty)),
            penalty=np.sqrt(first.penalty * _LIMIT_PENALTY * scale.precision),
        )
        return [both, *terms[1:]]
