"""A complex convolution under a stationary signal and noise, seen frequency by frequency."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array, Shape
from ..covariances import Covariance
from ..covariances.circular import (
    CircularCov,
    complex_filter,
    grid_about,
    is_stationary,
    two_sided_spectrum,
)
from ..covariances.spectra import RowMap, wrapped
from ..operators import Operator
from ..operators.real_form import convolution_behind
from . import tuning


@dataclass(frozen=True)
class CircularModel:
    """Its spectra lie on a periodic grid that is a little larger than an observation."""

    observed: Array
    noise: Array
    signal: Array

    @classmethod
    def of(
        cls, A: Operator, prior: Covariance, noise: Covariance, grid: Shape | None = None
    ) -> Self | None:
        from scipy.fft import fftn

        blur = convolution_behind(A)
        if blur is None or not all(is_stationary(c, blur.kernel.ndim) for c in (prior, noise)):
            return None
        grid = grid or grid_about(blur.out_shape)
        gain = abs(fftn(wrapped(blur.kernel, grid, blur.origin))) ** 2
        signal = (
            prior.with_level(grid)
            if isinstance(prior, CircularCov)
            else two_sided_spectrum(prior, grid)
        )
        floor = two_sided_spectrum(noise, grid)
        total = signal * gain + floor
        return cls(np.maximum(total, tuning.QUIETEST * total.max() or 1), floor, signal)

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
        return complex_filter(1 / self.observed)
