"""A complex convolution under a stationary signal and noise, seen frequency by frequency."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array, Constant, Shape, contiguous
from ..backends import backend_for
from ..backends.config import workers
from ..covariances import Covariance, IsotropicCov
from ..covariances.circular import (
    CircularCov,
    complex_filter,
    grid_about,
    is_stationary,
    two_sided_spectrum,
)
from ..covariances.spectra import RowMap, fast_shape, wrapped
from ..operators import Convolution, Operator
from ..operators.real_form import SampledComplexBlur, convolution_behind
from . import tuning


def two_sided_transfer(blur: Convolution, grid: Shape) -> Array:
    """At each frequency of a complex FFT over `grid`, and for each kernel. The last tap is at lag
    zero, so that a window lies in the grid's corner."""
    from scipy.fft import fftn

    last = (0,) * len(blur.bank_shape) + tuple(k - 1 for k in blur.kernel.shape[-len(grid) :])
    taps = wrapped(blur.kernel, blur.bank_shape + grid, last)
    return np.asarray(fftn(taps, axes=range(-len(grid), 0), workers=workers()))


def two_sided_gain(blur: Convolution, grid: Shape) -> Array:
    """Of power."""
    return np.asarray(abs(two_sided_transfer(blur, grid)) ** 2)


def blurred_covariance(A: Operator, prior: Covariance) -> RowMap | None:
    """``A Sx Aᵀ`` as one filter, if A is a window on the prior's periodic signal."""
    blur = convolution_behind(A)
    if blur is None or blur.mode != "valid" or not isinstance(prior, CircularCov):
        return None
    grid = grid_about(blur.in_shape)
    return complex_filter(prior.with_level(grid) * two_sided_gain(blur, grid), grid)


def stationary_noise(sampled: SampledComplexBlur, noise: Covariance) -> tuple[Covariance, Array]:
    """One on the convolution's own grid, and each sample's further variance."""
    if not noise.is_independent:
        return noise.unmasked, np.where(sampled.weights > 0, 0, np.inf)
    each = np.broadcast_to(noise.std**-2.0, sampled.sampling.out_shape)
    precision = sampled.precision_on_grid(each)
    least = 1 / precision.max()
    with np.errstate(divide="ignore"):
        return IsotropicCov(var=least), 1 / precision - least


@dataclass(frozen=True)
class CircularModel:
    """Its spectra lie on a periodic grid that is a little larger than an observation.

    Under a kernel for each row, `observed` has a first axis for those.
    """

    grid: Shape
    observed: Array
    noise: Array
    signal: Array

    @classmethod
    def of(
        cls, A: Operator, prior: Covariance, noise: Covariance, grid: Shape | None = None
    ) -> Self | None:
        blur = convolution_behind(A)
        if blur is None or not all(is_stationary(c, len(blur.in_shape)) for c in (prior, noise)):
            return None
        grid = grid or grid_about(blur.out_shape)
        signal = (
            prior.with_level(grid)
            if isinstance(prior, CircularCov)
            else two_sided_spectrum(prior, grid)
        )
        floor = two_sided_spectrum(noise, grid)
        total = signal * two_sided_gain(blur, grid) + floor
        # A level may be huge, and only its rounding reaches the other frequencies.
        peak = total.reshape(-1, math.prod(grid))[:, 1:].max(initial=tuning.QUIETEST * total.max())
        return cls(grid, np.maximum(total, tuning.QUIETEST * peak or 1), floor, signal)

    @property
    def residual_share(self) -> float:
        """How much of a sample's surprise stays in its residual."""
        return float(np.mean(self.noise / self.observed))

    @property
    def error_spectrum(self) -> Array:
        """Of the Wiener filter."""
        return np.asarray(self.signal * self.noise / self.observed)

    def preconditioner(self) -> RowMap:
        """About ``Cy⁻¹``."""
        return complex_filter(1 / self.observed, self.grid)

    def window_inverse(self, length: int) -> RowMap:
        """``Cy⁻¹`` for so many samples of a line, by solving for the rest of its grid."""
        from scipy.fft import ifft

        precision = self.preconditioner()
        (size,) = self.grid
        lags = ifft(1 / np.atleast_2d(self.observed), workers=workers())[:, : size - length]
        columns = Constant(np.ascontiguousarray(lags.T))

        def apply(parts: Array) -> Array:
            whole = np.zeros((len(parts), 2, size), like=parts)
            whole[..., :length] = parts
            real, imaginary = precision(whole)[..., length:].transpose(1, 2, 0)
            sides = contiguous(real + 1j * imaginary)[None]
            each = contiguous(np.broadcast_to(columns.like(whole), sides.shape[1:]))
            backend_for(sides).levinson(each, sides)
            whole[:, 0, length:] = -sides[0].real.T
            whole[:, 1, length:] = -sides[0].imag.T
            return precision(whole)[..., :length]

        return apply


def circular_preconditioner(A: Operator, prior: Covariance, noise: Covariance) -> RowMap | None:
    """About ``Cy⁻¹``, or None if the model is not a `CircularModel`."""
    blur = convolution_behind(A)
    if blur is not None and blur.mode == "valid" and len(blur.in_shape) == 1:
        grid = fast_shape((blur.in_shape[0] + tuning.BORDER_ROOM[0],))
        (length,) = blur.out_shape
        is_narrow = (grid[0] - length) ** 2 <= tuning.BAND_TO_LINE * length
        model = CircularModel.of(A, prior, noise, grid) if is_narrow else None
        if model and model.observed.max() < tuning.BAND_RANGE * model.observed.min():
            return model.window_inverse(length)
    model = CircularModel.of(A, prior, noise)
    return None if model is None else model.preconditioner()
