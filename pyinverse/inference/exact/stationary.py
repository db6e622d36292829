"""A blur, a prior and a noise seen as stationary: exactly so, or for a preconditioner."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...arrays import Array, Shape
from ...covariances import Covariance, MaskedCov
from ...covariances.base import RowMap
from ...covariances.spectra import cosine_filter, cosine_spectrum, fast_shape, spectrum_on
from ...operators import Convolution, Operator
from ...operators.structure import Blur, blur_of, convolved


def stationary_lags(cov: Covariance, shape: Shape) -> tuple[Array, bool]:
    """The lags, or those of white noise as strong, and whether they are exact."""
    lags = (cov.whole if isinstance(cov, MaskedCov) else cov).lags(shape)
    if lags is None:
        return np.full((1,) * len(shape), np.mean(cov.std**2)), False
    return lags, True


def lag_sum(a: Array, b: Array) -> Array:
    size = np.maximum(a.shape, b.shape)
    return sum(np.pad(x, ((size - x.shape) // 2)[:, None].repeat(2, axis=1)) for x in (a, b))


@dataclass(frozen=True)
class StationaryModel:
    blur: Blur
    signal_lags: Array
    noise_lags: Array
    exact_signal: bool
    exact_noise: bool

    @classmethod
    def of(cls, A: Operator, prior: Covariance, noise: Covariance) -> Self | None:
        blur = blur_of(A)
        if blur is None:
            return None
        signal_lags, exact_signal = stationary_lags(prior, A.in_shape)
        noise_lags, exact_noise = stationary_lags(noise, blur.grid)
        if blur.mask and noise_lags.size > 1 and not isinstance(noise, MaskedCov):
            exact_noise = False  # Its lags count kept samples, not places on the grid.
        return cls(blur, signal_lags, noise_lags, exact_signal, exact_noise)

    @cached_property
    def blurred_lags(self) -> Array:
        return convolved(self.signal_lags, self.blur.autocorrelation)

    @cached_property
    def observed_lags(self) -> Array:
        return lag_sum(self.blurred_lags, self.noise_lags)

    def spectra(self, grid: Shape) -> tuple[Array, Array, Array]:
        """Of the signal, the blur's power gain and the noise."""
        signal, gain, noise = (
            spectrum_on(lags, grid).clip(0)
            for lags in (self.signal_lags, self.blur.autocorrelation, self.noise_lags)
        )
        return signal, gain, np.maximum(noise, 1e-13 * (signal * gain + noise).max() or 1)

    def preconditioner(self) -> RowMap:
        import os
        kind = os.environ.get("PRE", "dct")
        grid, mask = self.blur.grid, self.blur.mask
        if kind == "dct":
            power = cosine_spectrum(self.observed_lags, grid)
            inverse = cosine_filter(1 / np.maximum(power, 1e-13 * power.max()))
        else:
            from scipy.fft import irfftn
            from ...covariances.spectra import outer_product
            mult = float(os.environ.get("MULT", 2))
            reach = [min(n - 1, int(mult * k) + 16) for n, k in zip(grid, self.blur.convolution.kernel.shape)]
            size = fast_shape(tuple(4 * r + 2 for r in reach))
            signal, gain, noise = self.spectra(size)
            taps = irfftn((signal * gain + noise) ** -0.5, size)[np.ix_(*(np.arange(-r, r + 1) for r in reach))]
            taps *= outer_product([np.hanning(2 * r + 3)[1:-1] ** 0.5 for r in reach]) if "t" in kind[4:] else 1
            B = Convolution(taps, grid, "same", "zero" if "z" in kind else "reflect")
            inverse = (lambda r: B(B.adjoint(r))) if "a" in kind else (lambda r: B.adjoint(B(r)))
        if mask is None:
            return inverse
        return lambda r: mask(inverse(mask.adjoint(r)))
