"""The exact posterior of a window under a fitted spectrum, by one filter and a border."""

import math
from functools import cached_property

import numpy as np

from ....arrays import Array, row_slices, to_device_of
from ....backends.fourier import filtered
from ....backends.random import philox_normals
from ....linalg.errors import warn_unconverged
from ... import tuning
from ...frame import Frame
from ..periodic.grid import PeriodicBlur, beside, border_widths
from ..periodic.wiener import LocalWiener, WholeWiener, short_filter
from .structured import StructuredSolver


class PeriodicSolver(StructuredSolver):
    """It computes in the data's own type."""

    @cached_property
    def _frame(self) -> Frame:
        assert self.choice.blur is not None
        return Frame(self.choice.blur)

    def _blur(self, like: Array) -> PeriodicBlur:
        frame = self._frame
        widths = border_widths(frame.kernel, frame.shape, self.prior.cov, self.noise.unmasked)
        return PeriodicBlur.around(frame.kernel, frame.shape, widths, like)

    def _whole(self, like: Array) -> WholeWiener:
        blur = self._blur(like)
        noise, weights = self._frame.stationary_noise(self.noise)
        power = blur.spectrum(noise)
        extra = None
        if weights is not None:
            with np.errstate(divide="ignore"):
                excess = np.where(weights > 0, float(power.mean()) * (1 / weights - 1), np.inf)
            extra = to_device_of(np.nan_to_num(excess, posinf=np.inf)[None], like)
        return WholeWiener(blur, blur.spectrum(self.prior.cov), power, like, extra)

    def _make_filter(self, like: Array) -> WholeWiener | LocalWiener:
        frame = self._frame
        noise, weights = frame.stationary_noise(self.noise)
        taps = None
        if weights is None:
            taps = short_filter(frame.kernel, frame.shape, self.prior.cov, noise)
        if taps is None:
            return self._whole(like)
        return LocalWiener(frame.kernel, frame.shape, self.prior.cov, noise, taps, like)

    def _apply(self, y: Array) -> Array:
        """To rows that are on the frame's grid."""
        wiener = self.cache.get_or_make((y.dtype, str(y.device)), lambda: self._make_filter(y))
        x = wiener(y)
        if self.converged and not wiener.converged:
            self.converged = False
            warn_unconverged('The unseen samples had not settled. Try method="cg".')
        return x

    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        return self._apply(self._frame.gridded(y))

    def mean(self, y: Array) -> Array:
        if self.prior.mean.any():
            return super().mean(y)
        parts = [self.estimate(y[part]) for part in row_slices(y, math.prod(self._frame.shape))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def errors(self, seeds: list[list[int]], like: Array, rough: bool = False) -> Array:
        """From draws of the periodic signal and noise."""
        blur = self._blur(like)
        noise, weights = self._frame.stationary_noise(self.noise)
        template = np.empty((2, math.prod(blur.grid)), like=like)
        keys = [int(np.random.default_rng(seed).integers(1 << 62)) for seed in seeds]
        white = np.stack([philox_normals(template, key, 0) for key in keys], axis=1)
        x, e = (
            filtered(own.reshape(-1, *blur.grid), beside(np.sqrt(blur.spectrum(cov)), own))
            for own, cov in zip(white, (self.prior.cov, noise), strict=True)
        )
        e = e[blur.seen]
        if weights is not None:
            e = e / to_device_of(
                np.sqrt(np.maximum(weights, tuning.NEGLIGIBLE_EXTRA) + (weights == 0)), e
            )
        y = filtered(x, beside(blur.transfer, x))[blur.seen] + e
        return x[blur.reaching] - self._apply(y)
