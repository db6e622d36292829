"""The unseen samples of a periodic observation: its border, its gaps and its extra noise.

With these at their conditional mean, the posterior mean is one filter. They minimise
``rᵀ Cy⁻¹ r + Σ (r − observed)² / extra``, where `extra` is a sample's variance beyond the
stationary noise: zero for most, and infinite for a missing one.
"""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from ....arrays import Array, new_array, to_host
from ....backends.arithmetic import add, converted, multiply
from ....backends.fourier import filtered, inverse_transform
from ....covariances.spectra import RowMap
from ... import tuning
from .bands import Band, toeplitz_product
from .grid import PeriodicBlur, beside
from .unseen import UnseenSamples, settled


class Border:
    """For one `precision` spectrum. Only `axes` have their bands solved; by default all.

    `extra` is None or (1 or rows, *shape), beside the data `like`.
    """

    def __init__(
        self,
        blur: PeriodicBlur,
        precision: Array,
        like: Array,
        extra: Array | None = None,
        axes: tuple[int, ...] | None = None,
    ) -> None:
        self.blur = blur
        self.converged = True
        self._unit = float(precision.sum()) / precision.size
        self._precision = precision
        axes_of_row = tuple(range(-len(blur.grid), 0))
        ranges = precision.max(axes_of_row) / precision.min(axes_of_row)
        rounding = float(np.finfo(like.dtype).eps) * float(ranges.max() if ranges.ndim else ranges)
        dtype = like.dtype if rounding < tuning.BORDER_ROUNDING else np.dtype(np.float64)
        self._lags_dtype = dtype if rounding < tuning.LAG_ROUNDING else np.dtype(np.float64)
        self._like = np.empty(0, dtype, like=like)
        self._extra = extra
        widths = [size - n for size, n in zip(blur.grid, blur.shape, strict=True)]
        is_bank_of_lines = blur.is_bank and len(widths) == 1
        widest = tuning.WIDEST_BANKED_BAND if is_bank_of_lines else tuning.WIDEST_EXACT_BAND
        self._has_exact_bands = max(widths) <= widest
        self._axes = [a for a in (range(len(widths)) if axes is None else axes) if widths[a]]
        self._widths = widths

    def _relative(self, dtype: np.dtype[Any]) -> Array:
        """The precision over its mean."""
        relative = new_array(self._precision.shape, dtype, self._precision)
        return multiply(self._precision, 1 / self._unit, out=relative)

    @cached_property
    def _gains(self) -> Array:
        return self._relative(self._like.dtype)

    @cached_property
    def _lags(self) -> Array:
        """(1 or rows, *grid). A line's are on the host, for Durbin's recursion."""
        is_shared = self._lags_dtype == self._like.dtype
        lags = self._lags_of(self._gains if is_shared else self._relative(self._lags_dtype))
        return to_host(lags) if lags.ndim == 2 else lags

    def _lags_of(self, power: Array) -> Array:
        return inverse_transform(power if self.blur.is_bank else power[None], self.blur.grid)

    @cached_property
    def _bands(self) -> list[Band]:
        axes = self._axes if self._has_exact_bands else []
        return [Band(self._lags, axis, self._widths[axis], self._like) for axis in axes]

    def _line_step(self, r: Array, iterations: int | None) -> Array:
        """What takes the band of a line with no gaps to its conditional mean."""
        (width,) = self._widths
        pull = -filtered(r, self._gains)[:, -width:]
        if self._has_exact_bands:
            return self._bands[0].solve(pull)
        step, converged = settled(*self._band_products, pull, width, self._unit, iterations)
        self.converged &= converged
        return step

    @cached_property
    def _band_products(self) -> tuple[RowMap, RowMap]:
        """With a line's precision in its band, and with Cy there, which is close to the inverse."""
        (width,) = self._widths
        covariance = self._lags_of(self._unit / self._precision)
        return (
            toeplitz_product(self._lags[:, :width], self._like),
            toeplitz_product(covariance[:, :width], self._like),
        )

    def fill(
        self,
        r: Array,
        observed: Array | None = None,
        iterations: int | None = None,
        is_draw: bool = False,
    ) -> Array:
        """(rows, *grid) `r`, which it may overwrite, with its unseen samples solved for.

        They start from r's. Samples with extra noise need what was `observed`, if r has moved
        from it. Given `iterations`, a rough answer will do. For a draw, the corners may be rough.
        """
        dtype = r.dtype
        r = converted(r, self._like.dtype)
        if self._extra is None and r.ndim == 2 and self._axes:
            r[:, -self._widths[0] :] += self._line_step(r, iterations)
        elif self._extra is None and self._has_exact_bands:
            self._sweep(r, iterations, is_draw)
        else:
            correction, converged = self._unseen.correction(r, observed, iterations)
            self.converged &= converged
            add(r, correction, out=r)
        return converted(r, dtype)

    def _sweep(self, r: Array, iterations: int | None, is_draw: bool) -> None:
        """Bands overlap only in the corners, so a few turns settle them."""
        shares = sorted(np.divide(self._widths, self.blur.shape))
        if len(self._bands) == 1 or iterations:
            turns = 1
        elif not is_draw and math.prod(shares[-2:]) > tuning.LARGE_CORNER:
            turns = tuning.LARGE_CORNER_SWEEPS
        else:
            turns = tuning.BORDER_SWEEPS
        is_rough = iterations is not None and iterations <= tuning.REFILL_ITERATIONS
        pull = filtered(r, self._gains)
        for turn, band in enumerate(self._bands * turns):
            if turn and not is_rough:
                filtered(r, self._gains, out=pull)
            band.of(r)[...] -= band.solve(band.of(pull))
            band.of(pull)[...] = 0  # As it now is there. Elsewhere it has changed little.

    @cached_property
    def _unseen(self) -> UnseenSamples:
        like = self._like
        extra = np.zeros((1, *self.blur.shape), like=like) if self._extra is None else self._extra
        covariance = None
        if not self._has_exact_bands:
            covariance = partial(filtered, gains=beside(self._unit / self._precision, like))
        precision = partial(filtered, gains=self._gains)
        return UnseenSamples(
            precision, self._unit, extra, self.blur.grid, like.dtype, self._bands, covariance
        )
