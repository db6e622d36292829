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


def stationary_lags(cov: Covariance, shape: Shape) -> tuple[Array, bool]:
    """The lags, or those of white noise as strong, and whether they are exact."""
    lags = cov.unmasked.lags(shape)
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
        if blur.mask and noise_lags.size > 1 and noise.unmasked is noise:
            exact_noise = False  # Its lags count kept samples, not places on the grid.
        return cls(
            blur=blur,
            signal_lags=signal_lags,
            noise_lags=noise_lags,
            exact_signal=exact_signal,
            exact_noise=exact_noise,
        )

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
        return signal, gain, np.maximum(noise, 1e-13 * (signal * gain + noise).max() or 1)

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
            noise = max(self.noise_lags.max(), 1e-13 * signal) or 1.0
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
