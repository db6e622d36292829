"""What samplers and solvers ask of a prior."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Shape,
    as_array,
    contiguous,
    map_rows,
    require_positive,
    row_slices,
)
from ..backends.contract import Layer
from ..backends.deferred import seems_finite
from .forms import Form, GaussianForm
from .terms import Scale, Term, denoise_at

# A denoiser works best for sampling at about this share of the signals' spread.
DEFAULT_SMOOTHING = 0.1


class Prior:
    """The base class of priors. Each declares what it has, and solvers ask for no more than that.

    - A Gaussian or mixture `form` gives an exact posterior.
    - A density (`has_density`, `density_rows`) can be sampled.
    - A denoiser r at noise level `sigma` (`denoise_rows`) can be sampled too: it gives the score
      ``(r(x) − x) / σ²`` of the prior smoothed by σ. It also serves as a proximal map.
    - Convex terms ``g(K x)`` (`has_convex_terms`, `terms`) give a point estimate by splitting.

    The methods that end in `_rows` take unchecked (rows, *shape) arrays.

    Example:
        >>> class StandardNormal(pi.Prior):
        ...     has_density = True
        ...
        ...     def density_rows(self, x):
        ...         return -(x**2).reshape(len(x), -1).sum(axis=1) / 2, -x
        >>> StandardNormal().score([1.0, -2.0])
        array([-1.,  2.])
    """

    name = "given"  # As `prior=` and `result.diagnostics` spell it.
    form: Form | None = None
    has_density = False
    sigma = math.nan  # The noise level that the denoiser works at, if it has one.
    has_fixed_level = False  # Whether the denoiser works at no other level than `sigma`.
    has_convex_terms = False
    multiplicative_steps: int | None = None  # Where the prior is a number of such steps.
    grain = 0.0  # The width of the blobs that those steps add up.
    needs_blur = False  # Whether only the solvers of a convolution can use it.
    needs_positive_kernel = False
    is_open = False  # Whether `variants` has settings to choose from.
    needs_pilot = False  # Whether `terms` reads the scale's `rms_difference`.
    shape: Shape | None = None  # Of one signal, where the prior fixes it.
    ndim = 1
    guide: "Prior | None" = None  # A rough stand-in with a `form`, from which chains can start.
    free_level = False  # Whether each signal has an unknown constant level of its own.
    labels: Array | None = None  # Which of `members` each signal has, where there are several.

    @property
    def has_denoiser(self) -> bool:
        """Whether it has a denoiser with a noise level of its own, `sigma`."""
        return not math.isnan(self.sigma)

    @property
    def has_score(self) -> bool:
        """Whether it can be sampled."""
        return self.has_density or self.has_denoiser

    @property
    def gaussian(self) -> GaussianForm | None:
        """The form, if that is one Gaussian."""
        return self.form if isinstance(self.form, GaussianForm) else None

    @property
    def members(self) -> "list[Prior]":
        """The prior of each group of signals."""
        return [self]

    def for_rows(self, first: int, count: int) -> "Prior":
        """The prior of these rows of the batch."""
        return self

    def variants(self, scale: Scale, shape: Shape) -> "list[Prior]":
        """This prior with its open settings filled in, in order, for the data to choose from."""
        return [self]

    def noise_shape(self, error: Array) -> Array:
        """The spectrum of the noise that `denoise_grid` should assume, for a level of one, given
        that of a linear estimate's `error`."""
        return np.ones((1,) * error.ndim)

    def denoise_grid(self, x: Array, spectrum: Array, used: tuple[slice, ...]) -> Array:
        """Periodic signals, under noise of this `spectrum`. Only the part that is `used` counts."""
        sigma = self.sigma if self.has_fixed_level else math.sqrt(spectrum.mean())
        denoised = x.copy()
        denoised[used] = self.denoise_rows(contiguous(x[used]), sigma)
        return denoised

    def layers(self) -> list[Layer]:
        """The denoiser as a perceptron that the kernels can fuse; empty if it is not one."""
        return []

    def layers_like(self, x: Array) -> list[Layer]:
        """`layers`, in the type and on the device of `x`."""
        return []

    def terms(self, scale: Scale) -> list[Term]:
        """The penalties that splitting minimises. By default, the denoiser as a proximal map."""
        suggested = np.full((1,) * scale.precision.ndim, self.sigma**-2)

        def proximal(v: Array, penalty: Array) -> Array:
            # As a ratio, so that the suggested penalty gives exactly the denoiser's own level.
            return denoise_at(self.denoise_rows, v, self.sigma * np.sqrt(suggested / penalty))

        return [Term(proximal=proximal, penalty=suggested)]

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        """The estimate of each row under white noise of standard deviation `sigma`."""
        raise TypeError(f"{type(self).__name__} has no denoiser, which this method needs.")

    def density_rows(self, x: Array) -> tuple[Array, Array]:
        """The log density, up to a constant, and its gradient."""
        raise TypeError(f"{type(self).__name__} has no density.")

    def require_score(self) -> None:
        """Raises for a prior that cannot be sampled."""
        if not self.has_score:
            raise TypeError(
                f"{type(self).__name__} has neither a density nor a denoiser of a fixed level, "
                "so it cannot be sampled. Use reconstruct, deconvolve or admm."
            )

    def score_rows(self, x: Array) -> Array:
        """The gradient of the log density, from the density or else from the denoiser."""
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
        if not self.has_denoiser:
            return None
        return (DEFAULT_SMOOTHING / self.sigma) ** 2 if self.has_density else self.sigma**-2

    def require_fit(self, shape: Shape) -> None:
        """Raises if the prior cannot describe signals of `shape`."""
        if self.shape is not None and math.prod(self.shape) != math.prod(shape):
            raise ValueError(
                f"The prior is for signals of shape {self.shape}, but these have {shape}. "
                "For a prior trained on patches, use Patchwise(prior)."
            )

    def denoise(self, x: ArrayLike, sigma: float | None = None) -> Array:
        """Remove white noise. For a penalty, this is its proximal map.

        Args:
            x: The noisy signals, with any batch axes in front.
            sigma: The noise's standard deviation. By default it is the prior's own, if it has one.

        Returns:
            The estimates, shaped like `x`.

        Example:
            >>> pi.SparsePrior(weight=1).denoise([3.0, 0.5, -2.0], sigma=1)
            array([ 2.,  0., -1.])
        """
        if sigma is None and not self.has_denoiser:
            raise TypeError(f"{type(self).__name__} has no noise level of its own. Give sigma.")
        level = self.sigma if sigma is None else require_positive(sigma, "sigma")
        return self._mapped(lambda rows: self.denoise_rows(rows, level), x)

    def score(self, x: ArrayLike) -> Array:
        """Find the gradient of the log density. A denoiser gives that of the smoothed prior.

        Args:
            x: The signals, with any batch axes in front.

        Returns:
            The gradient at each signal, shaped like `x`.

        Example:
            >>> pi.GaussianPrior(1, pi.IsotropicCov(std=2)).score([5.0, -1.0])
            array([-1. ,  0.5])
        """
        return self._mapped(self.score_rows, x)

    def _signal_shape(self, x: ArrayLike) -> Shape:
        return self.shape or as_array(x, "x").shape[-self.ndim :] or (1,)

    def _mapped(self, function: Callable[[Array], Array], x: ArrayLike) -> Array:
        shape = self._signal_shape(x)

        def fill(rows: Array, out: Array, members: Array | None) -> bool:
            if not seems_finite(rows):
                return False
            for part in row_slices(rows, 4 * math.prod(shape)):
                out[part] = function(rows[part])
            return seems_finite(out)

        return map_rows(fill, x, "x", shape, shape)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
