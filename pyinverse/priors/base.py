"""What samplers and solvers ask of a prior."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Shape,
    all_finite,
    as_array,
    map_rows,
    require_positive,
    row_slices,
)
from ..covariances import Covariance

if TYPE_CHECKING:
    from .mixture import MixturePrior

# A denoiser works best for sampling at about this share of the signals' spread.
DEFAULT_SMOOTHING = 0.1


class Prior:
    """A prior has a density, or a denoiser at noise level `sigma`, or both.

    A denoiser r gives the score ``(r(x) − x) / σ²`` of the prior smoothed by σ. The methods that
    end in `_rows` take unchecked (rows, *shape) arrays.
    """

    has_density = False
    shape: Shape | None = None  # Of one signal, where the prior fixes it.
    guide: "MixturePrior | None" = None  # A rough stand-in from which chains can start.
    ndim = 1
    sigma: float

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        raise TypeError(f"A {type(self).__name__} has no denoiser, which this method needs.")

    def density_rows(self, x: Array) -> tuple[Array, Array]:
        """The log density, up to a constant, and its gradient."""
        raise TypeError(f"A {type(self).__name__} has no density.")

    def require_score(self) -> None:
        """Raises for a penalty that cannot be sampled."""

    def score_rows(self, x: Array) -> Array:
        self.require_score()
        if self.has_density:
            return self.density_rows(x)[1]
        return (self.denoise_rows(x, self.sigma) - x) / self.sigma**2

    def vjp_rows(self, x: Array, v: Array) -> Array:
        """``Jᵀ v`` for the denoiser's Jacobian. An exact denoiser's is symmetric, so a central
        difference along v gives it."""
        axes = tuple(range(1, x.ndim))
        size = np.sqrt((v * v).mean(axes, keepdims=True))
        step = self.sigma * np.finfo(x.dtype).eps ** 0.25 / np.where(size > 0, size, 1)
        ahead, behind = (self.denoise_rows(x + side * step * v, self.sigma) for side in (1, -1))
        return (ahead - behind) / (2 * step)

    def curvature(self) -> Array | float | None:
        """A first guess at the negative Hessian of the log density, for a preconditioner."""
        if not hasattr(self, "sigma"):
            return None
        return (DEFAULT_SMOOTHING / self.sigma) ** 2 if self.has_density else self.sigma**-2

    def require_fit(self, shape: Shape) -> None:
        if self.shape is not None and math.prod(self.shape) != math.prod(shape):
            raise ValueError(
                f"The prior is for signals of shape {self.shape}, but these have {shape}. "
                "For a prior trained on patches, use Patchwise(prior)."
            )

    def denoise(self, x: ArrayLike, sigma: float | None = None) -> Array:
        """The estimate of each signal in `x` under white noise of `sigma`, by default its own."""
        level = self.sigma if sigma is None else require_positive(sigma, "sigma")
        return self._mapped(lambda rows: self.denoise_rows(rows, level), x)

    def score(self, x: ArrayLike) -> Array:
        """The gradient of the log density at each signal in `x`."""
        return self._mapped(self.score_rows, x)

    def _signal_shape(self, x: ArrayLike) -> Shape:
        return self.shape or as_array(x, "x").shape[-self.ndim :] or (1,)

    def _mapped(self, function: Callable[[Array], Array], x: ArrayLike) -> Array:
        shape = self._signal_shape(x)

        def fill(rows: Array, out: Array, members: Array | None) -> bool:
            if not all_finite(rows):
                return False
            for part in row_slices(rows, 4 * math.prod(shape)):
                out[part] = function(rows[part])
            return all_finite(out)

        return map_rows(fill, x, "x", shape, shape)


def as_prior(prior: Any) -> Prior:
    """A covariance stands for the zero-mean Gaussian prior."""
    from .gaussian import GaussianPrior

    if isinstance(prior, Covariance):
        return GaussianPrior(0, prior)
    if not isinstance(prior, Prior):
        advice = " Wrap a denoiser as DenoiserPrior(fn, sigma)." if callable(prior) else ""
        raise TypeError(
            f"prior must be a prior, such as GaussianPrior.fit(X), not {type(prior).__name__}."
            + advice
        )
    return prior
