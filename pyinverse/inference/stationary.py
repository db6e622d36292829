"""A blur, a prior and a noise seen as stationary: exactly so, or for a preconditioner."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Array, Shape
from ..covariances import Covariance
from ..covariances.spectra import bohman_taper, fast_shape, outer_product, spectrum_on
from ..operators import Convolution, Diagonal, Operator
from ..operators.gaps import GapFiller
from ..operators.structure import Blur, blur_of, convolved
from . import tuning


def stationary_lags(cov: Covariance, shape: Shape) -> Array:
    """The lags, or those of white noise as strong."""
    lags = cov.unmasked.lags(shape)
    return np.full((1,) * len(shape), np.mean(cov.std**2)) if lags is None else lags


def _is_stationary(cov: Covariance, shape: Shape) -> bool:
    return cov.unmasked.has_spectrum or cov.unmasked.lags(shape) is not None


def lag_sum(a: Array, b: Array) -> Array:
    size = np.maximum(a.shape, b.shape)
    return sum(np.pad(x, ((size - x.shape) // 2)[:, None].repeat(2, axis=1)) for x in (a, b))


@dataclass(frozen=True)
class StationaryModel:
    blur: Blur
    in_shape: Shape
    signal: Covariance
    noise: Covariance

    @classmethod
    def of(cls, A: Operator, prior: Covariance, noise: Covariance) -> Self | None:
        blur = blur_of(A)
        return None if blur is None else cls(blur, A.in_shape, prior, noise)

    @cached_property
    def signal_lags(self) -> Array:
        return stationary_lags(self.signal, self.in_shape)

    @cached_property
    def noise_lags(self) -> Array:
        return stationary_lags(self.noise, self.blur.grid)

    @cached_property
    def exact_signal(self) -> bool:
        return _is_stationary(self.signal, self.in_shape)

    @cached_property
    def exact_noise(self) -> bool:
        if self.blur.mask and self.noise.unmasked is self.noise and self.noise_lags.size > 1:
            return False  # Its lags count kept samples, not places on the grid.
        return _is_stationary(self.noise, self.blur.grid)

    @property
    def is_exact(self) -> bool:
        """Whether nothing but the edges is left out."""
        return self.exact_signal and self.exact_noise and self.blur.is_uniform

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
        return signal, gain, np.maximum(noise, tuning.QUIETEST * (signal * gain + noise).max() or 1)

    def error_spectrum(self, grid: Shape) -> Array:
        """Of the Wiener filter. Unlike `spectra`, it needs no lags of a given spectrum."""
        signal, noise = self.signal.spectrum(grid), self.noise.unmasked.spectrum(grid)
        total = signal * spectrum_on(self.blur.autocorrelation, grid).clip(0) + noise
        least = tuning.QUIETEST * total.max() or 1
        return np.asarray(signal * np.maximum(noise, least) / (total + least))

    def preconditioner(self) -> Operator:
        """About ``Cy⁻¹``: a short whitening filter on the reflected observation, and its transpose.

        Unlike a cosine transform it keeps the kernel's orientation, and on camera shake takes a
        third of the iterations.
        """
        whiten = self._root_filter(self.blur.grid, lambda s, g, n: 1 / (s * g + n), "reflect")
        if self.blur.mask is not None:
            whiten = whiten @ GapFiller(self.blur.mask)
        if self.blur.gain is not None:
            # This brings each sample to the variance that it would have at the typical gain.
            signal = self.blurred_lags.max()
            noise = max(self.noise_lags.max(), tuning.QUIETEST * signal) or 1.0
            whiten = whiten @ Diagonal(
                np.sqrt((signal + noise) / (self.blur.gain**2 * signal + noise))
            )
        return whiten.T @ whiten

    def signal_preconditioner(self) -> Operator:
        """About the posterior covariance."""
        shape = self.blur.convolution.in_shape
        colour = self._root_filter(shape, lambda s, g, n: s * n / (s * g + n), "zero")
        return colour.T @ colour

    def _root_filter(self, shape: Shape, power: Callable[..., Array], boundary: str) -> Operator:
        from scipy.fft import irfftn

        kernel = self.blur.convolution.kernel.shape
        least = (512, 16, 6)[len(shape) - 1]
        reach = [min(n - 1, 2 * k + least) for n, k in zip(shape, kernel, strict=True)]
        size = fast_shape(tuple(4 * r + 2 for r in reach))
        taps = irfftn(np.sqrt(power(*self.spectra(size))), size)
        taps = taps[np.ix_(*(np.arange(-r, r + 1) for r in reach))]
        # This taper's spectrum is positive, so the filter's stays so.
        taps *= outer_product([bohman_taper(r) for r in reach])
        return Convolution(taps, shape, "same", boundary)

    def is_invertible(self) -> bool:
        """Whether the prior's and the noise's covariances are well enough conditioned to invert."""
        for lags in (self.signal_lags, self.noise_lags):
            power = spectrum_on(lags, fast_shape(tuple(2 * size for size in lags.shape)))
            if not power.min() > 1e-11 * power.max():
                return False
        return True
